"""The user's code as bytes that only a worker opens.

What the job refers to goes by value. Modules that it imports only while it runs go as source.
A parcel is a row of pickles: a label that any version can read, the modules that may be imported
and the job's seeds, and then, sharing their objects, the contents and all that belongs to them.
"""

import decimal
import io
import os
import pickle
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from mr_dask.api import Task
from mr_dask.config import VERSION
from mr_dask.errors import JobFailed, JobRefused
from mr_dask.records.pickling import Classes
from mr_dask.shipping import generators, importer
from mr_dask.shipping.importer import ShippedModules
from mr_dask.shipping.packer import Packer, own_modules_by_value
from mr_dask.shipping.sources import with_variables
from mr_dask.tasks.blame import reason_of

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_PROCESS_TOKEN = secrets.token_hex(8)


@dataclass(frozen=True)
class _Belongings:
    """What a task needs to know of its contents, and the script's settings for arithmetic."""

    classes: dict[str, type]
    generators: list[generators.Generator]
    modules: dict[str, ModuleType]
    decimal_context: decimal.Context
    numpy_errors: dict[str, Any]


def process_identity() -> str:
    return f"{_PROCESS_TOKEN}-{os.getpid()}"


def misfit(python: str, version: str) -> str | None:
    """Why this process cannot run the code of a client with these versions."""
    if python != PYTHON:
        return f"runs Python {PYTHON}, and the client {python}. Start it with Python {python}."
    if version != VERSION:
        return f"has mr-dask {VERSION}, and the client {version}. Install {version} there."
    return None


def pack(contents: Any) -> tuple[bytes, Classes]:
    """A parcel, and the client's classes for reading what its tasks write."""
    stream = io.BytesIO()
    try:
        with own_modules_by_value():
            packer = Packer(stream)
            packer.dump(contents)
            sources, missing = packer.complete_importable()
            belongings = _Belongings(
                dict(packer.classes),
                list(packer.generators),
                dict(packer.importable),
                decimal.getcontext(),
                {**np.geterr(), "call": np.geterrcall()},
            )
            packer.dump(belongings)
    except JobRefused:
        raise
    except Exception as error:
        raise JobRefused(
            f"The job cannot be sent to its workers: {error}. Open files, connections and locks "
            "in `setup`, not in `__init__` or at the top of a module."
        ) from None
    seeds = generators.draw_seeds() if packer.draws_process_wide else None
    label = pickle.dumps((PYTHON, VERSION, process_identity()))
    modules = ShippedModules(with_variables(sources, missing), missing)
    return label + pickle.dumps((modules, seeds)) + stream.getvalue(), Classes(packer.classes)


def wants_process(parcel: bytes) -> bool:
    """Whether a task is best alone in a process: it swaps modules, or draws from `random`."""
    _, modules, seeds = _head(io.BytesIO(parcel))
    return modules.is_exclusive or seeds is not None


def unpack(parcel: bytes) -> tuple[Any, Classes]:
    """A fresh copy of the contents, with classes and globals that no task shares."""
    stream = io.BytesIO(parcel)
    _head(stream)
    contents, belongings = _body(stream)
    return contents, Classes(belongings.classes)


@contextmanager
def opened(parcel: bytes, task: Task, random_stream: str, is_alone: bool) -> Iterator[Any]:
    """A task's own copy of the contents. Within the block, its world is like the script's.

    `is_alone` says that no other task runs in this process.
    """
    stream = io.BytesIO(parcel)
    client, modules, seeds = _head(stream)
    with importer.serving(modules, task, in_client=client == process_identity()):
        contents, belongings = _body(stream)
        modules.copies = belongings.modules
        seeding: AbstractContextManager[None] = nullcontext()
        if seeds and is_alone:
            seeding = generators.process_wide_seeded(seeds, random_stream)
        with (
            Classes(belongings.classes).in_use(),
            generators.TaskGenerators(belongings.generators, random_stream).in_use(),
            seeding,
            decimal.localcontext(belongings.decimal_context),
            np.errstate(**belongings.numpy_errors),
        ):
            yield contents


def _head(stream: io.BytesIO) -> tuple[str, ShippedModules, tuple[int, bytes] | None]:
    python, version, client = pickle.load(stream)
    if lack := misfit(python, version):
        raise JobRefused(f"A worker on {socket.gethostname()} {lack}")
    return client, *pickle.load(stream)


def _body(stream: io.BytesIO) -> tuple[Any, _Belongings]:
    unpickler = pickle.Unpickler(stream)
    try:
        contents = unpickler.load()
        while not isinstance(last := unpickler.load(), _Belongings):
            pass  # Loading these fills the copies of modules.
    except Exception as error:
        raise JobFailed(
            f"A worker cannot load the job's code: {reason_of(error)}. Install on the workers the "
            "packages that the job imports."
        ) from None
    return contents, last
