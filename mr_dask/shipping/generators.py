"""Random number generators that travel with a job.

Each task unpickles them in the same state, and would draw the same numbers. So after `setup` each
is seeded anew, from its state and the task's name. A seeded job stays repeatable, and what tasks
draw in `setup`, such as the parameters of a hash, agrees.
"""

import hashlib
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from mr_dask.scoping import scoped

#: A `random.Random`, or one of NumPy's `RandomState` and `BitGenerator`.
Generator: TypeAlias = Any


def is_generator(thing: object) -> bool:
    """NumPy's `Generator` is none itself: all its state is in the `BitGenerator` that it holds."""
    numpys = sys.modules.get("numpy.random")  # It is slow to import, and most jobs never do.
    kinds = (random.Random, numpys.RandomState, numpys.BitGenerator) if numpys else random.Random
    return issubclass(type(thing), kinds) and type(thing) is not random.SystemRandom


def _state_of(generator: Generator) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    return generator.get_state(legacy=False) if _is_legacy(generator) else generator.state


def _restore(generator: Generator, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif _is_legacy(generator):
        generator.set_state(state)
    else:
        generator.state = state


def _is_legacy(generator: Generator) -> bool:
    return isinstance(generator, np.random.RandomState)


def _reseed(generator: Generator, stream: str) -> None:
    def seed(*draws: float) -> int:
        return int.from_bytes(hashlib.sha256(repr((stream, draws)).encode()).digest())

    if isinstance(generator, random.Random):
        generator.seed(seed(generator.random(), generator.random()))
    elif _is_legacy(generator):
        # This also drops the spare normal variate that it may hold.
        bits = type(generator._bit_generator)(seed(generator.random(), generator.random()))
        generator.set_state(bits.state)
    else:
        generator.__init__(seed(*generator.random_raw(4).tolist()))


class TaskGenerators:
    """One task's copies of a job's generators. `stream` names the task."""

    def __init__(self, generators: Iterable[Generator] = (), stream: str = "") -> None:
        self._sent = [(generator, _state_of(generator)) for generator in generators]
        self._stream, self._diverged = stream, False

    def in_use(self) -> AbstractContextManager[None]:
        return scoped(_current, self)

    @contextmanager
    def around_setup(self, of_main_step: bool) -> Iterator[None]:
        """Every `setup` finds the generators as they were sent.

        The task's own streams start after its mapper's or reducer's, and go on after a combiner's.
        """
        own = [(generator, _state_of(generator)) for generator, _ in self._sent]
        for generator, state in self._sent:
            _restore(generator, state)
        yield
        if of_main_step and not self._diverged:
            self._diverged = True
            for generator, _ in self._sent:
                _reseed(generator, self._stream)
        else:
            for generator, state in own:
                _restore(generator, state)

    def adopt(self, variables: Iterable[Any]) -> None:
        """Take in the generators among the variables of a module that the task has imported."""
        numpys = sys.modules.get("numpy.random")
        for found in variables:
            found = found.bit_generator if numpys and type(found) is numpys.Generator else found
            if is_generator(found) and id(found) not in self.memo():
                self._sent.append((found, _state_of(found)))
                if self._diverged:
                    _reseed(found, self._stream)

    def memo(self) -> dict[int, Generator]:
        """For `copy.deepcopy`, so that a step's copy goes on with the task's streams."""
        return {id(generator): generator for generator, _ in self._sent}


_current: ContextVar[TaskGenerators] = ContextVar("generators")


def current() -> TaskGenerators:
    return _current.get(None) or TaskGenerators()


#: The modules whose functions draw from one generator that the whole process shares.
SHARING_MODULES = ("random", "numpy.random", "numpy")


def shared_generator(module: str) -> Generator:
    functions: Any = random if module == "random" else np.random
    return functions.random.__self__


def advance_shared(sent: list[Generator]) -> None:
    """Move on those of the process's own that were sent, so that the next job draws anew."""
    for module in ("random", "numpy.random"):
        if module in sys.modules and any(it is shared_generator(module) for it in sent):
            shared_generator(module).random()


def module_drawing_from(name: str, generator: Generator) -> ModuleType:
    """A copy of one of the `SHARING_MODULES`, whose functions draw from a task's own generator."""
    real = {"random": random, "numpy": np}.get(name) or np.random
    copy = ModuleType(name)
    vars(copy).update(vars(real))
    if name == "numpy":
        vars(copy)["random"] = module_drawing_from("numpy.random", generator)
        return copy

    def seed(*args: Any, **options: Any) -> None:
        generator.seed(*args, **options)
        real.seed(*args, **options)  # Installed libraries draw from the process's own.

    methods = {name: getattr(generator, name) for name in real.__all__ if hasattr(generator, name)}
    vars(copy).update(methods, seed=seed)
    return copy
