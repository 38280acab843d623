"""Drive a reducer, a combiner or an aggregate over sorted pairs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, repeat
from operator import getitem
from typing import Any, NoReturn

import numpy as np

from mr_dask.api import Aggregate, Context, Task
from mr_dask.api.context import Skip
from mr_dask.api.steps import Groups, entry_point, is_ours
from mr_dask.config import OBJECT_ROWS
from mr_dask.errors import BadRecord, brief
from mr_dask.records import Array, Pairs, Sorted, columns, to_python
from mr_dask.records.inference import plain
from mr_dask.tasks import blame
from mr_dask.tasks.driver import Driver


class Values:
    """One key's values. They stream past, so they can be read once."""

    __slots__ = ("rest",)
    rest: Iterator[Any] | None

    def __iter__(self) -> Iterator[Any]:
        rest = self.rest or _refuse_second_pass()
        self.rest = None
        return rest

    def __next__(self) -> Any:
        return next(self.rest or _refuse_second_pass())

    def __reduce__(self) -> NoReturn:
        raise TypeError("`values` cannot be written as it is: write list(values)")


def _refuse_second_pass() -> NoReturn:
    raise RuntimeError(
        "`values` can be read only once, and only during its call. Use values = list(values)"
    )


@contextmanager
def blaming_keys(role: str, keys: Callable[[], Array]) -> Iterator[None]:
    """For a step that works on many keys at once. A `BadRecord`'s row is that of its key."""
    try:
        yield
    except Exception as error:
        row = error.row if isinstance(error, BadRecord) else None
        key = "" if row is None else f" on the key {brief(columns.item(keys(), row))}"
        raise blame.failure(f"The {role} failed{key}", error) from None


def aggregate_hooks(aggregate: Aggregate, task: Task, conf: Mapping[str, Any], role: str) -> Driver:
    """What calls an aggregate's `setup` and `cleanup`, in each task that uses the aggregate."""

    def refuse(_: object) -> NoReturn:
        raise BadRecord("an aggregate's setup and cleanup run in every task, so cannot write")

    return Driver(aggregate, Context(task, conf, refuse, refuse), role)


def merged_partials(aggregate: Aggregate, chunk: Sorted) -> Pairs:
    """One partial result for each group."""
    if len(chunk.starts) == len(chunk):
        return Pairs(chunk.first_keys, chunk.values)
    groups = Groups(np.repeat(np.arange(len(chunk.starts)), chunk.sizes), len(chunk.starts))
    with blaming_keys("aggregate", lambda: chunk.first_keys):
        return Pairs(chunk.first_keys, aggregate.merge_batch(groups, chunk.values))


class Reducing(Driver):
    def __init__(self, step: Any, context: Context, role: str) -> None:
        super().__init__(step, context, role)
        self._keys: list[Any] = []

    def run(self, chunks: Iterable[Sorted]) -> None:
        if isinstance(self.step, Aggregate):
            hooks = aggregate_hooks(self.step, self.task, self.context.conf, self.role)
            hooks.setup()
            self._aggregate(chunks)
            hooks.cleanup()
            return
        self.setup()
        if entry_point(self.step) == "reduce":
            self._by_key(self.guarded(_in_slices(chunks)))
        else:
            with self.calling("reduce_stream"):
                given = chunks if is_ours(self.step.reduce_stream) else map(_unpickled, chunks)
                self.write_any(self.step.reduce_stream(self.guarded(given), self.context))
        self._keys = []
        self.cleanup()

    def _aggregate(self, chunks: Iterable[Sorted]) -> None:
        last = Pairs.concat([])
        for chunk in chunks:
            partials = merged_partials(self.step, chunk)
            if chunk.continues:
                both = Pairs.concat([last, partials.slice(0, 1)])
                last = merged_partials(self.step, Sorted(both, np.arange(2), np.zeros(1, int)))
                partials = partials.slice(1, len(partials))
            if len(partials):
                self._finish(last)
                self._finish(partials.slice(0, len(partials) - 1))
                last = partials.slice(len(partials) - 1, len(partials))
        self._finish(last)

    def _finish(self, partials: Pairs) -> None:
        if len(partials):
            with blaming_keys("aggregate", lambda: partials.keys):
                finished = Pairs(partials.keys, self.step.finish_batch(partials.values))
            with self.calling("finish"):
                self.context.write_pairs(finished)

    def _by_key(self, chunks: Iterator[Sorted]) -> None:
        function, with_context = self.per_record("reduce")
        context, write_all = self.context, self.write_all
        marks, written = context.outbox.marks, context.outbox.fields
        following = next(chunks, None)

        def continued() -> Iterator[list[Any]]:
            """The last group's values from later chunks. It leaves the rest in `following`."""
            nonlocal following
            while (following := next(chunks, None)) is not None and following.continues:
                if len(following.starts) == 1:
                    yield to_python(following.values)
                    continue
                end = int(following.starts[1])
                head, following = following.slice(0, end), following.slice(end, len(following))
                yield to_python(head.values)
                return

        while following is not None:
            chunk, later = following, continued()
            over: list[bool] = []
            self._keys = to_python(chunk.first_keys)
            starts = chunk.starts.tolist()
            rest = iter(starts)
            self.task.pending = (starts, rest)
            self.task.beat()
            groups, last = _groups(chunk.values, starts)
            last = chain(last, chain.from_iterable(later), _unless(over))
            for key, _, group in zip(self._keys, rest, chain(groups, [last]), strict=False):
                marks.append(len(written))
                values = Values()
                values.rest = group
                try:
                    pairs = (
                        function(key, values, context) if with_context else function(key, values)
                    )
                    if pairs is not None:
                        write_all(pairs)
                except BaseException as error:
                    self.check(error)
                    if not isinstance(error, Skip):
                        raise self._failure_at(key, error) from None
                    self.count_skip(error)
                    self.take_back()
                values.rest = None
            self.flush()
            over.append(True)
            for _ in later:
                pass

    def _failure_at(self, key: Any, error: BaseException) -> BaseException:
        return blame.failure(f"The {self.role} failed on the key {brief(key)}", error)

    def unwritable(self, record: int, error: BadRecord) -> BaseException:
        if record < 0 or not self._keys:
            return super().unwritable(record, error)
        return self._failure_at(self._keys[record], error)


def _groups(values: Array, starts: list[int]) -> tuple[Iterator[Iterator[Any]], Iterator[Any]]:
    """The values of each group but the last, and the last's."""
    # Tuples that are made only as they are read can all be one, which `zip` fills again.
    apart = (
        columns.is_tuple(values.type) and not values.null_count and len(values) > 4 * len(starts)
    )
    fields = list(map(to_python, values.flatten() if apart else [values]))
    join: Any = zip if apart else iter
    slices = (map(getitem, repeat(field), map(slice, starts, starts[1:])) for field in fields)
    return map(join, *slices), join(*(field[starts[-1] :] for field in fields))


def _unless(over: list[bool]) -> Iterator[Any]:
    """Ends a key's values. If its call is over, the engine has moved on and some are missing."""
    if over:
        _refuse_second_pass()
    yield from ()


def _unpickled(chunk: Sorted) -> Sorted:
    pairs = chunk.unsorted
    return replace(chunk, unsorted=Pairs(plain(pairs.keys), plain(pairs.values)))


def _in_slices(chunks: Iterable[Sorted]) -> Iterator[Sorted]:
    """As Python objects, values take many times the room."""
    for chunk in chunks:
        small = columns.is_fixed_width(chunk.unsorted.values.type)
        step = 4 * OBJECT_ROWS if small and len(chunk) > 4 * len(chunk.starts) else OBJECT_ROWS
        for start in range(0, len(chunk), step):
            yield chunk.slice(start, min(start + step, len(chunk)))
