"""The source of the user's modules that a job may import while it runs."""

import copyreg
import dis
import importlib.util
import io
import os
import pickle
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.machinery import EXTENSION_SUFFIXES
from types import CodeType, ModuleType
from typing import Any

from mr_dask.config import MB
from mr_dask.errors import JobRefused
from mr_dask.shipping.installed import is_users

_MOST_BYTES = 32 * MB
#: Reducers for the locks among a module's variables, so that what holds one can still be sent.
NEW_LOCKS: dict[type, Callable[[object], tuple[Any, ...]]] = {
    type(threading.Lock()): lambda _: (threading.Lock, ()),
    type(threading.RLock()): lambda _: (threading.RLock, ()),
}


@dataclass(frozen=True)
class ModuleSource:
    """A module's file and text, and the pickles of its variables if the client has loaded it."""

    file: str
    text: bytes
    variables: dict[str, bytes] = field(default_factory=dict)


#: By module name.
Sources = dict[str, ModuleSource]
_first_seen: dict[str, tuple[object, bytes]] = {}


def imported_names(code: CodeType, package: str) -> Iterator[str]:
    """The top-level names that some code may import."""
    if "IMPORT_NAME" in map(dis.opname.__getitem__, code.co_code[::2]):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        # Two steps before an import stands the number of its leading dots.
        for dots, step in zip(steps, steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                yield (package if dots.argval else step.argval).partition(".")[0]
    by_name = not {"import_module", "__import__"}.isdisjoint(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from imported_names(constant, package)
        elif by_name and isinstance(constant, str):
            yield constant.partition(".")[0]


def read_sources(names: set[str]) -> Sources:
    """The user's modules of these names, with their whole packages and all that those import."""
    sources: Sources = {}
    seen, size = {"__main__"}, 0
    while names := names - seen:
        seen.add(top := names.pop())
        for name, file in _files_of(top).items():
            text = b""
            # Code that cannot be read or compiled fails where it is imported, if it ever is.
            with suppress(OSError, SyntaxError, ValueError):
                with open(file, "rb") as stream:
                    text = stream.read()
                names.update(imported_names(compile(text, file, "exec", dont_inherit=True), ""))
            sources[name], size = ModuleSource(file, text), size + len(text)
            if size > _MOST_BYTES:
                raise JobRefused(
                    f"The job imports over {_MOST_BYTES // MB} MB of your own code, with "
                    f"{top}. Install that as a package, here and on the workers."
                )
    return sources


def with_variables(sources: Sources, copied: Collection[str]) -> Sources:
    """Add what the script may have assigned in each module, but for those `copied` whole."""
    return {
        name: source if name in copied else replace(source, variables=_variables(name, source.text))
        for name, source in sources.items()
    }


def _variables(name: str, text: bytes) -> dict[str, bytes]:
    """An edit of the module's file since the last run outdates its variables."""
    if (module := sys.modules.get(name)) is None:
        return {}
    if name not in _first_seen or _first_seen[name][0] is not module.__spec__:
        _first_seen[name] = module.__spec__, text  # Reloading makes a new spec.
    return pickled_variables(module) if _first_seen[name][1] == text else {}


def pickled_variables(module: ModuleType) -> dict[str, bytes]:
    pickles = {}
    for name, value in vars(module).copy().items():
        if not name.startswith("__"):
            pickler = pickle.Pickler(stream := io.BytesIO())
            pickler.dispatch_table = {**copyreg.dispatch_table, **NEW_LOCKS}
            with suppress(Exception):  # A connection is made anew by the module's code.
                pickler.dump(value)
                pickles[name] = stream.getvalue()
    return pickles


def _files_of(top: str) -> dict[str, str]:
    """The files of a module or package that is the user's own, and all Python."""
    try:
        spec = importlib.util.find_spec(top) if top.isidentifier() else None
    except (ImportError, ValueError):
        return {}
    if spec is None:
        return {}
    if spec.submodule_search_locations is None:
        file = spec.origin or ""
        return {top: file} if file.endswith(".py") and is_users(file) else {}
    files: dict[str, str] = {}
    for root in spec.submodule_search_locations:
        for folder, inner, names in os.walk(root) if is_users(os.path.join(root, "")) else ():
            inner[:] = [name for name in inner if name.isidentifier() and name != "__pycache__"]
            package = top + folder.removeprefix(root).replace(os.sep, ".")
            files.setdefault(package, os.path.join(folder, "__init__.py"))
            for name in names:
                if name.endswith(tuple(EXTENSION_SUFFIXES)):
                    return {}
                if name.endswith(".py") and name != "__init__.py":
                    files.setdefault(f"{package}.{name[:-3]}", os.path.join(folder, name))
    return files
