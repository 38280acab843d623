"""Random number generators that travel with a job.

Each task unpickles them in the same state, and would draw the same numbers. So after `setup` each
is seeded anew, from its state and the task's name. A seeded job stays repeatable, and what tasks
draw in `setup`, such as the parameters of a hash, agrees.

The generators behind `random.random()` and `np.random.rand()` belong to a process, and libraries
draw from them too. They are seeded for a task that has its process to itself.
"""

import hashlib
import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from mr_dask.scoping import scoped

#: A `random.Random`, or one of NumPy's `RandomState`, `BitGenerator` and `SeedSequence`.
Generator: TypeAlias = Any


def is_generator(thing: object) -> bool:
    """NumPy's `Generator` is none itself: all its state is in the `BitGenerator` that it holds."""
    numpys = sys.modules.get("numpy.random")  # It is slow to import, and most jobs never do.
    names = ("RandomState", "BitGenerator", "SeedSequence") if numpys else ()
    kinds = (random.Random, *(getattr(numpys, name) for name in names))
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
    elif isinstance(generator, np.random.SeedSequence):
        generator.__init__(**state)  # type: ignore[misc]
    else:
        generator.state = state


def _is_legacy(generator: Generator) -> bool:
    return isinstance(generator, np.random.RandomState)


def _seed(stream: str, *draws: object) -> int:
    return int.from_bytes(hashlib.sha256(repr((stream, draws)).encode()).digest())


def _reseed(generator: Generator, stream: str) -> None:
    seed = partial(_seed, stream)
    if isinstance(generator, random.Random):
        generator.seed(seed(generator.random(), generator.random()))
    elif _is_legacy(generator):
        # This also drops the spare normal variate that it may hold.
        bits = type(generator._bit_generator)(seed(generator.random(), generator.random()))
        generator.set_state(bits.state)
    elif isinstance(generator, np.random.SeedSequence):
        generator.__init__(seed(generator.state))  # type: ignore[misc]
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


def is_process_wide(generator: Generator) -> bool:
    """Whether it is the one behind `random.random()` or `np.random.rand()`."""
    if isinstance(generator, random.Random):
        return generator is getattr(random.getstate, "__self__", None)
    return generator is getattr(np.random.get_state, "__self__", None)


def draw_seeds() -> tuple[int, bytes]:
    """A draw from each of those two, so that a seeded script gives each job seeds of its own."""
    return random.getrandbits(128), np.random.bytes(16)


@contextmanager
def process_wide_seeded(seeds: tuple[int, bytes], stream: str) -> Iterator[None]:
    """Give those two a task's streams for a while. No other task may run in this process."""
    before = random.getstate(), np.random.get_state(legacy=False)
    random.seed(_seed(stream, seeds[0]))
    np.random.seed(np.frombuffer(_seed(stream, seeds[1]).to_bytes(32), np.uint32))
    try:
        yield
    finally:
        random.setstate(before[0])
        np.random.set_state(before[1])
