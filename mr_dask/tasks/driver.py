"""What driving a mapper and driving a reducer have in common."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import GeneratorType
from typing import Any, TypeVar

from mr_dask.api import Context
from mr_dask.api.context import Skip, Stopped
from mr_dask.api.outbox import Outbox
from mr_dask.api.spec import takes_context
from mr_dask.counters import SKIPPED
from mr_dask.errors import BadRecord, JobFailed, brief
from mr_dask.shipping import generators
from mr_dask.tasks import blame
from mr_dask.tasks.attempt import is_interrupt

T = TypeVar("T")
# Made once: a union in the call would be made again for each pair.
_MANY: Any = (list, type({}.items()), Iterator)
_PAIR = (tuple, list)


class Driver:
    """Calls a step, and tells its failures from the engine's.

    The engine also runs inside the user's code: in `write`, and while `values` are read. What it
    raises there is kept, so that the user's `except` can neither lose it nor take the blame.
    """

    def __init__(self, step: Any, context: Context, role: str) -> None:
        self.step, self.context, self.role = step, context, role
        self.task = context.task
        self._failure: BaseException | None = None

    def guarded(self, items: Iterable[T]) -> Iterator[T]:
        try:
            for item in items:
                self.task.beat()
                yield item
        except GeneratorExit:
            raise
        except BaseException as error:
            self._failure = error
            raise

    def check(self, error: BaseException | None = None) -> None:
        """Raise any failure of the engine's. If this returns, `error` is the user's."""
        if self._failure:
            raise self._failure
        for outbox in self.context.outboxes():
            if outbox.failure:
                self._blamed(outbox, outbox.flush)
        if error and (isinstance(error, Stopped | JobFailed) or is_interrupt(error)):
            raise error

    def flush(self) -> None:
        self.check()
        for outbox in self.context.outboxes():
            self._blamed(outbox, outbox.flush)
        self.task.beat()

    def _blamed(self, outbox: Outbox, action: Callable[[], None]) -> None:
        try:
            action()
        except BadRecord as error:
            record = -1 if error.row is None else outbox.record_of(error.row)
            raise self.unwritable(record, error) from None

    def unwritable(self, record: int, error: BadRecord) -> BaseException:
        """What to raise when the pairs of a record, or -1, turn out to be bad."""
        return blame.failure(f"The {self.role}'s output", error)

    def take_back(self) -> None:
        for outbox in self.context.outboxes():
            outbox.take_back()

    def count_skip(self, skip: Skip) -> None:
        self.context.increment(SKIPPED, str(skip))

    @contextmanager
    def calling(self, method: str) -> Iterator[None]:
        """For a call that is about no one record."""
        try:
            yield
        except BaseException as error:
            self.check(error)
            if isinstance(error, Skip):
                raise JobFailed(
                    f"`{method}` has no record to skip.", blame.frames_of(error)
                ) from None
            raise blame.failure(f"The {self.role}'s {method}", error) from None
        self.flush()

    def setup(self) -> None:
        with generators.current().around_setup(of_main_step=self.role in ("mapper", "reducer")):
            self._hook("setup")

    def cleanup(self) -> None:
        self._hook("cleanup")

    def _hook(self, method: str) -> None:
        with self.calling(method):
            self.write_any(getattr(self.step, method)(self.context))

    def write_any(self, pairs: Any) -> None:
        if pairs is not None:
            self.write_all(pairs)

    def per_record(self, method: str) -> tuple[Callable[..., Any], bool]:
        """The step's `map` or `reduce`, and whether the context is its third argument."""
        function, context = getattr(self.step, method), self.context
        way = takes_context(function)
        if way == "name":
            return lambda key, value: function(key, value, context=context), False
        return function, way == "position"

    def write_all(self, pairs: Any) -> None:
        """Write what a step yielded or returned."""
        if type(pairs) is not GeneratorType and not isinstance(pairs, _MANY):
            raise BadRecord(f"the {self.role} returned {brief(pairs)}: use `yield key, value`")
        write = self.context.write
        pair: Any
        for pair in pairs:
            if (type(pair) is not tuple and not isinstance(pair, _PAIR)) or len(pair) != 2:
                error = BadRecord(f"the {self.role} must give (key, value), not {brief(pair)}")
                if hasattr(pairs, "throw"):
                    pairs.throw(error)  # So that the message has the line of the `yield`.
                raise error
            key, value = pair
            write(key, value)
