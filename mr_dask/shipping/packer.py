"""The pickler that sends the user's functions, classes and modules by value."""

import functools
import io
import marshal
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, get_origin

import cloudpickle

from mr_dask.records.pickling import token_of
from mr_dask.shipping import generators
from mr_dask.shipping.importer import COPY_MARK
from mr_dask.shipping.installed import is_users
from mr_dask.shipping.sources import NEW_LOCKS, Sources, imported_names, read_sources

_CACHED = type(functools.cache(len))
_SET_BY_IMPORT = ("__builtins__", "__cached__", "__loader__", "__spec__")
_SAME_IF_EQUAL = (str, bytes, ModuleType, BuiltinFunctionType)
_registry_lock = threading.Lock()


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


@dataclass(eq=False)
class _Copy:
    """Unpickles as a new module, which gains those of the `variables` that the job uses.

    Its functions have its namespace as their globals, where cloudpickle would give them another.
    """

    variables: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.variables.get("__name__", ""))

    def __reduce__(self) -> tuple[Any, ...]:
        names = self.variables.keys() & {"__package__", "__path__", "__file__"}
        return ModuleType, (self.name,), {COPY_MARK: True, **{n: self.variables[n] for n in names}}


@dataclass
class _Call:
    """Unpickles as the result of a call."""

    function: Any
    args: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.args


class Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """A pickler of one job, which notes the classes, generators and imports that it meets.

    It is used within `own_modules_by_value`. The modules `sent_whole` follow with all their
    variables, so a function of theirs need not bring its globals.
    """

    def __init__(self, stream: io.BytesIO, sent_whole: Collection[str] = ()) -> None:
        super().__init__(stream)
        self.classes: dict[str, type] = {}
        self.generators: list[generators.Generator] = []
        #: The copies that an import must give, by module name.
        self.importable: dict[str, Any] = {}
        self._sent_whole = sent_whole
        self._by_value = cloudpickle.list_registry_pickle_by_value()
        self._by_name: set[int] = set()
        self._imports: set[str] = set()
        self._copies: dict[int, _Copy] = {}
        self._modules: set[str] = set()
        self._names_random = False

    def reducer_override(self, obj: Any) -> Any:
        if type(obj) is CodeType:  # cloudpickle would drop the name of its file.
            return marshal.loads, (marshal.dumps(obj),)
        if type(obj) is ModuleType:
            self._modules.add(obj.__name__)
            if obj.__name__ in self._by_value:
                return self._reduced_module(obj)
        if self._sent_whole and type(obj) in NEW_LOCKS:
            return NEW_LOCKS[type(obj)](obj)
        code = type(obj) is _CACHED and getattr(obj.__wrapped__, "__code__", None)
        if code and is_users(code.co_filename):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if generators.is_generator(obj):
            self.generators.append(obj)
        reduced = super().reducer_override(obj)
        if isinstance(obj, type | FunctionType) and reduced is NotImplemented:
            self._by_name.add(id(obj))
        if isinstance(obj, FunctionType) and reduced is not NotImplemented:
            return self._reduced_function(obj, *reduced)
        if isinstance(obj, type):
            self.classes[token_of(obj)] = obj
            if reduced is not NotImplemented and "skeleton" in reduced[0].__name__:
                return _reduced_class(obj, *reduced)
        return reduced

    def _copy_of(self, variables: dict[str, Any]) -> _Copy:
        return self._copies.setdefault(id(variables), _Copy(variables))

    def _reduced_module(self, module: ModuleType) -> tuple[Any, ...]:
        whole = module.__name__ in self._sent_whole
        variables = {k: v for k, v in vars(module).items() if k != "__builtins__" and not whole}
        return _itself, (self._copy_of(vars(module)),), variables

    def _reduced_function(
        self, function: FunctionType, make: Any, args: tuple[Any, ...], state: Any, *rest: Any
    ) -> tuple[Any, ...]:
        code, copy, slots = function.__code__, self._copy_of(function.__globals__), state[1]
        self._imports.update(imported_names(code, copy.variables.get("__package__") or ""))
        self._names_random |= _names_random(code)
        if copy.name in self._sent_whole and _is_loaded(copy):
            slots.update(__globals__={}, _cloudpickle_submodules=[])
        return make, (args[0], _Call(vars, (copy,)), *args[2:]), state, *rest

    def complete_importable(self) -> tuple[Sources, dict[str, list[str]]]:
        """Dump all variables of each module that the job both holds by value and may import.

        There is one dump for each such module. Gives the sources that the job may import, and the
        names in each such module that cannot be pickled.
        """
        missing: dict[str, list[str]] = {}
        sources: Sources = {}
        read: set[str] = set()
        while True:
            sources |= read_sources(self._imports - read)
            read |= self._imports
            self._sent_whole = sources.keys()
            if not (new := [name for name in self._held(sources) if name not in missing]):
                return sources, missing
            for copy in (self._copy_of(vars(sys.modules[name])) for name in new):
                variables = {k: v for k, v in copy.variables.items() if k not in _SET_BY_IMPORT}
                sent = {k: v for k, v in variables.items() if self._can_dump(v)}
                self.dump(_Call(_update, (copy, sent)))
                self.importable[copy.name] = copy
                missing[copy.name] = sorted(variables.keys() - sent.keys())

    def _held(self, names: Collection[str]) -> Iterator[str]:
        """Those of these modules of which a function, a class or another object has been dumped."""
        loaded = [name for name in names if name in sys.modules]
        dumped = self.memo.copy().keys() - self._by_name if loaded else ()
        for name in loaded:
            variables = vars(sys.modules[name])
            objects = (v for v in variables.values() if not isinstance(v, _SAME_IF_EQUAL))
            if id(variables) in self._copies or any(id(v) in dumped for v in objects):
                yield name

    def _can_dump(self, value: object) -> bool:
        try:
            Packer(io.BytesIO(), self._sent_whole).dump(value)
        except Exception:
            return False
        return True

    @property
    def draws_process_wide(self) -> bool:
        """Whether the code seems to use the generators behind `random` or `np.random`."""
        modules = self._modules | self._imports
        by_name = {"random", "numpy.random"} & modules or (
            "numpy" in modules and self._names_random
        )
        return bool(by_name) or any(map(generators.is_process_wide, self.generators))


def _is_loaded(copy: _Copy) -> bool:
    return getattr(sys.modules.get(copy.name), "__dict__", None) is copy.variables


def _names_random(code: CodeType) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return bool({"random", "numpy.random"} & {*code.co_names}) or any(map(_names_random, inner))


def _reduced_class(cls: type, make: Any, args: tuple[Any, ...], *state: Any) -> tuple[Any, ...]:
    """With its tracking id, loading a class would overwrite the methods of any copy in the process.

    That would be another task's, or the user's own, and leave it with stale globals.
    """
    *arguments, _, extra = args
    if _has_plain_slots(cls):
        # Set only afterwards, they would leave the copy with a `__dict__`.
        arguments[-1] = {**arguments[-1], "__slots__": vars(cls)["__slots__"]}
    return make, (*arguments, None, extra), *state


def _has_plain_slots(cls: type) -> bool:
    """A base such as `NamedTuple`, which is no class, sees to the slots itself."""
    bases = (get_origin(base) or base for base in vars(cls).get("__orig_bases__", ()))
    slotted = "__slots__" in vars(cls) and not cls.__dictoffset__
    return slotted and all(isinstance(base, type) for base in bases)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _itself(module: ModuleType) -> ModuleType:
    return module


def _update(module: ModuleType, variables: dict[str, Any]) -> None:
    vars(module).update(variables)
