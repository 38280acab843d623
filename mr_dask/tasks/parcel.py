"""The user's code as bytes that only a worker opens."""

import functools
import io
import os
import pickle
import site
import sys
import sysconfig
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle

from mr_dask import errors
from mr_dask.errors import JobRefused
from mr_dask.records.pickling import Classes, token_of

OUR_FOLDER = os.path.join(os.path.dirname(errors.__file__), "")
_INSTALLED = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
)
_CACHED = type(functools.cache(len))
_registry_lock = threading.Lock()


def is_users(file: str) -> bool:
    """Whether a source file is the user's own, not part of Python or of an installed package."""
    installed = file.startswith((OUR_FOLDER, "<frozen", *_INSTALLED)) or "site-packages" in file
    return not installed and not file.endswith((".pyx", ".pxi", ".so", ".pyd"))


@contextmanager
def own_modules_by_value() -> Iterator[None]:
    """Make cloudpickle send the code of the user's modules, where it would send their names."""
    with _registry_lock:
        known = cloudpickle.list_registry_pickle_by_value()
        own = [
            module
            for name, module in sys.modules.copy().items()
            if type(module) is type(sys)
            and name not in known
            and vars(module).get("__name__") == name
            if (file := vars(module).get("__file__")) and is_users(file)
        ]
        for module in own:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in own:
                cloudpickle.unregister_pickle_by_value(module)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.classes: dict[str, type] = {}

    def reducer_override(self, obj: Any) -> Any:
        code = type(obj) is _CACHED and getattr(obj.__wrapped__, "__code__", None)
        if code and is_users(code.co_filename):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        reduced = super().reducer_override(obj)
        if isinstance(obj, type):
            self.classes[token_of(obj)] = obj
            if reduced is not NotImplemented and "skeleton" in reduced[0].__name__:
                # With its tracking id, loading a class would overwrite the methods of any copy
                # in the process: another task's, or the user's own, with stale globals.
                make, (*arguments, _, extra), *state = reduced
                return make, (*arguments, None, extra), *state
        return reduced


def pack(contents: Any) -> tuple[bytes, Classes]:
    """A parcel, and the client's classes for reading what its tasks write."""
    stream = io.BytesIO()
    packer = _Packer(stream)
    try:
        with own_modules_by_value():
            packer.dump(contents)
            packer.dump(dict(packer.classes))
    except Exception as error:
        raise JobRefused(
            f"The job cannot be sent to its workers: {error}. Open files, connections and locks "
            "in `setup`, not in `__init__` or at the top of a module."
        ) from None
    return stream.getvalue(), Classes(packer.classes)


def unpack(parcel: bytes) -> tuple[Any, Classes]:
    """A fresh copy of the contents, with classes and globals that no other task shares."""
    unpickler = pickle.Unpickler(io.BytesIO(parcel))
    return unpickler.load(), Classes(unpickler.load())
