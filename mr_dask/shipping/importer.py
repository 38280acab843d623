"""Lets a task import the user's modules that came with its job.

A process has one table of modules. Tasks with the same sources share it, and others take turns.
"""

import importlib.abc
import importlib.util
import pickle
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec
from types import ModuleType

from mr_dask.api import Task
from mr_dask.shipping import generators
from mr_dask.shipping.sources import Sources, pickled_variables

#: A variable in each namespace that a task has unpickled.
COPY_MARK = "__shipped__"


@dataclass
class ShippedModules:
    """What one task may import.

    `copies` are the modules that the job also holds by value. An import gives that very copy, so
    that a class or a variable is one object however it is reached. `missing` has, for each of
    them, the names that could not be pickled. Only `missing` is known before the job is unpickled.
    """

    sources: Sources
    missing: dict[str, list[str]]
    copies: dict[str, ModuleType] = field(default_factory=dict)

    @property
    def is_exclusive(self) -> bool:
        """Whether some modules belong to one task, which then needs the table to itself."""
        return bool(self.missing)


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """The finder and loader of the modules of the tasks whose turn it is."""

    def __init__(self) -> None:
        self._turn = threading.Condition()
        self._tasks: dict[threading.Thread, Task] = {}
        self._modules = ShippedModules({}, {})
        self._before: dict[str, ModuleType] = {}
        self._in_client = False

    @contextmanager
    def serving(self, modules: ShippedModules, task: Task, in_client: bool) -> Iterator[None]:
        thread = threading.current_thread()
        if not modules.sources or thread in self._tasks or (self._tasks and _in_shipped_code()):
            # A job that a task runs has the modules of that task, whose turn it cannot wait for.
            yield
            return
        with self._turn:
            # A task that was told to stop may hang for ever, and is not waited for.
            while not self._shares(modules) and not self._all_stopping():
                task.beat()
                self._turn.wait(0.1)
            if not self._shares(modules):
                self._withdraw()
                self._install(modules, in_client)
            self._tasks[thread] = task
        try:
            yield
        finally:
            with self._turn:
                del self._tasks[thread]
                if self._all_stopping():
                    self._withdraw()
                self._turn.notify_all()

    def _shares(self, modules: ShippedModules) -> bool:
        exclusive = modules.is_exclusive or self._modules.is_exclusive
        return not exclusive and modules.sources == self._modules.sources

    def _all_stopping(self) -> bool:
        return all(task.stopping.is_set() for task in self._tasks.values())

    def _install(self, modules: ShippedModules, in_client: bool) -> None:
        self._modules, self._in_client = modules, in_client
        self._before = {name: sys.modules[name] for name in modules.sources if name in sys.modules}
        for name in () if in_client and not modules.is_exclusive else self._before:
            del sys.modules[name]
        sys.meta_path.insert(0, self)

    def _withdraw(self) -> None:
        if self._modules.sources:
            sys.meta_path.remove(self)
            for name in self._modules.sources.keys() - self._before.keys():
                module = sys.modules.pop(name, None)
                # A package that stays would hand its old module to `from package import module`.
                package, _, own = name.rpartition(".")
                if module and getattr(self._before.get(package), own, None) is module:
                    delattr(self._before[package], own)
            sys.modules.update(self._before)
            self._modules, self._before = ShippedModules({}, {}), {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self._modules.sources:
            return None
        return importlib.util.spec_from_file_location(name, self.get_filename(name), loader=self)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._modules.copies.get(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self._modules.copies:
            self._make_missing()
            return
        clients = self._modules.sources[module.__name__].variables
        super().exec_module(module)
        own = pickled_variables(module) if clients else {}
        for name, value in clients.items():
            # What is alike stays, since the module may know it by its identity.
            if own.get(name) != value:
                setattr(module, name, pickle.loads(value))
        generators.current().adopt(vars(module).values())

    def _make_missing(self) -> None:
        """Give each copy what could not be pickled: the client's own, or what its source makes."""
        for name, missing in self._modules.missing.items():
            wanted, missing[:] = missing.copy(), []  # The source may import another copy.
            if wanted and self._in_client and name in self._before:
                own = vars(self._before[name])
                vars(self._modules.copies[name]).update({k: own[k] for k in wanted if k in own})
            elif wanted:
                copy = importlib.import_module(name)
                fresh = ModuleType(name)
                vars(fresh).update({k: v for k, v in vars(copy).items() if k.startswith("__")})
                super().exec_module(fresh)
                vars(copy).update({k: v for k, v in vars(fresh).items() if k in wanted})
                vars(fresh).update(vars(copy))  # For the functions among those that were taken.

    def get_filename(self, name: str) -> str:
        return self._modules.sources[name].file

    def get_data(self, path: str) -> bytes:
        for source in self._modules.sources.values():
            if source.file == path:
                return source.text
        with open(path, "rb") as stream:
            return stream.read()


def _in_shipped_code() -> bool:
    """Whether a task's code has called this, in whatever thread."""
    return any(COPY_MARK in frame.f_globals for frame, _ in traceback.walk_stack(None))


serving = _Importer().serving
