"""The steps of a job."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from mr_dask.api.context import Context
from mr_dask.config import BATCH_BYTES, OBJECT_ROWS
from mr_dask.errors import BadRecord
from mr_dask.records import Array, Batch, Numbers, Sorted, columns, from_python, take, to_python
from mr_dask.records.pairs import cuts


class Step:
    """Each task gets its own copy of a step, so state on `self` is private to the task."""

    def setup(self, context: Context) -> Any:
        """Called before the first record. It may write."""

    def cleanup(self, context: Context) -> Any:
        """Called after the last record. It may write."""


class Mapper(Step):
    """Override one of the three `map` methods. As it is, it passes its input through.

    >>> from mr_dask.testing import run_mapper
    >>> class Tokenize(Mapper):
    ...     def map(self, key, value, context):
    ...         for word in value.split():
    ...             context.write(word, 1)
    >>> run_mapper(Tokenize, ["to be"])
    [('to', 1), ('be', 1)]
    """

    def map(self, key: Any, value: Any, context: Context) -> Any:
        """Map one record, with `context.write` or `yield`."""
        context.write(key, value)

    def map_batch(self, batch: Batch, context: Context) -> None:
        """Map the Arrow arrays `batch.keys` and `batch.values`, with `context.write_batch`."""
        context.write_pairs(batch.pairs())

    def map_stream(self, batches: Iterator[Batch], context: Context) -> None:
        """Map a task's whole input, as Hadoop's `run` does. A failure here names no line."""
        raise NotImplementedError


class Reducer(Step):
    """Override one of the two `reduce` methods. As it is, it passes its input through, sorted.

    >>> from mr_dask.testing import run_reducer
    >>> class Longest(Reducer):
    ...     def reduce(self, key, values, context):
    ...         yield key, max(values, key=len)
    >>> run_reducer(Longest, [("t", "to"), ("b", "be"), ("t", "that")])
    [('b', 'be'), ('t', 'that')]
    """

    def reduce(self, key: Any, values: Iterable[Any], context: Context) -> Any:
        """Reduce one key. `values` come in input order, and can be read once."""
        for value in values:
            context.write(key, value)

    def reduce_stream(self, chunks: Iterator[Sorted], context: Context) -> None:
        """Reduce a task's whole input, which comes as sorted Arrow arrays."""
        for chunk in chunks:
            step = chunk.unsorted.rows_in(BATCH_BYTES)
            for start in range(0, len(chunk), step):
                context.write_pairs(chunk.unsorted.take(chunk.order[start : start + step]))


class Combiner(Reducer):
    """A reducer for the map side. It may run any number of times, or not at all."""


def _reset_fast_path(cls: type, base: type, fast: str, plain: list[str]) -> None:
    """Give `cls` the general method `fast` of `base`, if one of the `plain` ones is newer.

    A method that a subclass or its mixin writes must not be passed over for an inherited shortcut.
    """
    newest = next(vars(owner) for owner in cls.__mro__ if vars(owner).keys() & {fast, *plain})
    if fast not in newest:
        setattr(cls, fast, getattr(base, fast))


class Partitioner:
    """Picks the reducer for a key. It must give the same answer each time that it is asked."""

    def __init_subclass__(cls) -> None:
        _reset_fast_path(cls, Partitioner, "partition_batch", ["partition"])

    def partition(self, key: Any, reducers: int) -> int:
        """A number from 0 to `reducers - 1`."""
        raise NotImplementedError

    def partition_batch(self, keys: Array, reducers: int) -> Any:
        """The same for an Arrow array of keys."""
        return each(lambda key: self.partition(key, reducers), to_python(keys))


class TotalOrder(Partitioner):
    """Gives each reducer a range of keys, so that the parts, end to end, are in order.

    The ranges come from the mapper's output for a sample of the input, the same on every run.
    """


@dataclass(frozen=True)
class Groups:
    """Row `i` of a column belongs to group `codes[i]`. As a rule no group is empty."""

    codes: Numbers
    count: int

    @property
    def sizes(self) -> Numbers:
        return np.bincount(self.codes, minlength=self.count)

    def applied(self, function: Callable[[list[Any]], Any], column: Array, to: Numbers) -> Array:
        """What `function` gives for the rows of each group that is true in `to`."""
        chosen, rows = np.flatnonzero(to), np.flatnonzero(to[self.codes])
        rows, sizes = rows[np.argsort(self.codes[rows], kind="stable")], self.sizes[chosen]
        edges, results = np.append(0, np.cumsum(sizes)), [from_python([])]
        # As Python objects, rows and results take many times the room.
        for low, high in cuts(sizes, OBJECT_ROWS):
            items = to_python(take(column, rows[edges[low] : edges[high]]))
            bounds = pairwise((edges[low : high + 1] - edges[low]).tolist())
            try:
                results.append(from_python(each(function, (items[a:b] for a, b in bounds))))
            except BadRecord as error:
                error.row = int(chosen[low + (error.row or 0)])
                raise
        return columns.concat(results[1:] or results)


class Aggregate(Step):
    """A reducer in three steps, which is its own combiner.

    `setup` and `cleanup` run in each map and reduce task that uses it, and cannot write.

    >>> from mr_dask.testing import run_reducer
    >>> class Distinct(Aggregate):
    ...     def partial(self, values):
    ...         return set(values)
    ...     def merge(self, partials):
    ...         return set().union(*partials)
    ...     def finish(self, partial):
    ...         return len(partial)
    >>> run_reducer(Distinct, [("a", 1), ("a", 2), ("a", 1)])
    [('a', 2)]
    """

    #: Why the finished value cannot stand in for the values, or None if it can.
    no_combiner_because: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        for step in ("partial", "merge", "finish"):
            _reset_fast_path(cls, Aggregate, f"{step}_batch", [step])
        _reset_fast_path(cls, Aggregate, "partials_with", ["partial_batch", "merge_batch"])

    def partial(self, values: list[Any]) -> Any:
        """Sum up some of one key's values."""
        raise NotImplementedError

    def merge(self, partials: list[Any]) -> Any:
        """Sum up partial results, which come in input order. A lone one may be left as it is."""
        raise NotImplementedError

    def finish(self, partial: Any) -> Any:
        """The value to write."""
        return partial

    def check(self, values: Array) -> None:
        """Raise `BadRecord`, with its row, for a value that the mapper must not write."""

    def partial_batch(self, groups: Groups, values: Array) -> Array:
        """`partial` for many keys at once: one row for each group."""
        return groups.applied(self.partial, values, np.ones(groups.count, bool))

    def merge_batch(self, groups: Groups, partials: Array) -> Array:
        """`merge` for many keys at once. A partial result that stands alone is left as it is."""
        several, rows = groups.sizes > 1, np.empty(groups.count, np.intp)
        merged = groups.applied(self.merge, partials, several)
        if several.all():
            return merged
        rows[groups.codes] = np.arange(len(partials))
        rows[several] = len(partials) + np.arange(len(merged))
        return take(columns.concat([partials, merged]) if len(merged) else partials, rows)

    def partials_with(self, partials: Array, groups: Groups, values: Array) -> Array:
        """Add later values to `partials`, which are of the first groups. Those may be empty."""
        if not len(partials):
            return self.partial_batch(groups, values)
        seen = groups.sizes > 0
        present, places = np.flatnonzero(seen), np.cumsum(seen) - 1
        try:
            later = self.partial_batch(Groups(places.take(groups.codes), len(present)), values)
        except BadRecord as error:
            error.row = None if error.row is None else int(present[error.row])
            raise
        both = Groups(np.append(np.arange(len(partials)), present), groups.count)
        return self.merge_batch(both, columns.concat([partials, later]))

    def finish_batch(self, partials: Array) -> Array:
        if getattr(self.finish, "__func__", None) is Aggregate.finish:
            return partials
        return from_python(each(self.finish, to_python(partials)))


def works_by_batch(aggregate: Aggregate) -> bool:
    """Whether it has a way that needs no Python for each key."""
    return type(aggregate).partial_batch is not Aggregate.partial_batch


def each(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Like `map`, but a failure says which item it was."""
    results: list[Any] = []
    try:
        for one in items:
            results.append(function(one))
    except Exception as error:
        raise BadRecord("", len(results)) from error
    return results


def is_ours(thing: Any) -> bool:
    """Whether a class or function is the library's. Only those can be handed pickled columns."""
    return str(getattr(thing, "__module__", "")).startswith("mr_dask.")


def entry_point(step: Any) -> str:
    """Which method a mapper or reducer is driven through: the one defined last."""
    names = ("map_stream", "map_batch", "map") if isinstance(step, Mapper) else _REDUCE_METHODS
    for owner in (step, *type(step).__mro__):
        if owner is Mapper:
            return "map_batch"
        for name in names:
            if name in vars(owner):
                return name
    raise TypeError(f"{step!r} is no mapper or reducer")


_REDUCE_METHODS = ("reduce_stream", "reduce")
