"""Lets a step's own threads write, as those of Hadoop's `MultithreadedMapper` do."""

import contextvars
import functools
import threading
from collections.abc import Callable
from typing import Concatenate, ParamSpec, Protocol, TypeVar


class TaskLock:
    """The lock of one step's output, with the context variables of the thread that made it.

    A write may run the combiner, which needs the task's classes and Decimal context in any thread.
    """

    def __init__(self) -> None:
        self.held = threading.RLock()
        self.thread = threading.get_ident()
        self.variables = contextvars.copy_context()
        #: Whether another thread has been seen to write.
        self.is_shared = False


class _HasLock(Protocol):
    lock: TaskLock


Self = TypeVar("Self", bound=_HasLock)
P = ParamSpec("P")
T = TypeVar("T")


def exclusive(method: Callable[Concatenate[Self, P], T]) -> Callable[Concatenate[Self, P], T]:
    """Run a method under its object's `lock`."""

    @functools.wraps(method)
    def locked(self: Self, /, *args: P.args, **options: P.kwargs) -> T:
        with self.lock.held:
            if threading.get_ident() == self.lock.thread:
                return method(self, *args, **options)
            self.lock.is_shared = True
            return self.lock.variables.copy().run(method, self, *args, **options)

    return locked
