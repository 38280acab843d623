"""The built-in aggregates: NumPy for plain numbers, Python for all else."""

from decimal import Decimal
from numbers import Number
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from mr_dask.api.steps import Aggregate, Groups
from mr_dask.errors import BadRecord, brief
from mr_dask.records import Array, Numbers, columns, to_arrow, to_numpy, to_python


def _numbers(column: Array) -> Numbers | None:
    return to_numpy(column) if column.type in (pa.int64(), pa.float64()) else None


def _magnitude(numbers: Numbers) -> int:
    return max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))


def _equals_itself(value: Any) -> bool:
    try:
        return bool(value == value)
    except (TypeError, ValueError):  # pandas.NA, or an array.
        return False


class _Numeric(Aggregate):
    takes: ClassVar[Any] = Number | Decimal | np.bool_

    def check(self, values: Array) -> None:
        if values.null_count or (numbers := _numbers(values)) is None:
            for row, value in enumerate(to_python(values)):
                if value is None or not isinstance(value, self.takes) or not _equals_itself(value):
                    raise BadRecord(f"{type(self).__name__} cannot take {brief(value)}", row)
        elif numbers.dtype.kind == "f" and (nans := np.isnan(numbers)).any():
            raise BadRecord(f"{type(self).__name__} cannot take nan", int(nans.argmax()))


class _OwnCombiner(_Numeric):
    """An aggregate whose partial results are values like any other."""

    def merge(self, partials: list[Any]) -> Any:
        return self.partial(partials)

    def merge_batch(self, groups: Groups, partials: Array) -> Array:
        return self.partial_batch(groups, partials)


class Sum(_OwnCombiner):
    """The sum. Integers never wrap.

    >>> from mr_dask.testing import run_reducer
    >>> run_reducer(Sum(), [("a", 2**62), ("a", 2**62)])
    [('a', 9223372036854775808)]
    """

    def partial(self, values: list[Any]) -> Any:
        # NumPy's own integers would wrap.
        return sum(v.item() if isinstance(v, np.generic) else v for v in values)

    def partial_batch(self, groups: Groups, values: Array) -> Array:
        totals = _totals(groups, values)
        return super().partial_batch(groups, values) if totals is None else totals

    def partials_with(self, partials: Array, groups: Groups, values: Array) -> Array:
        totals = _totals(groups, values, partials)
        return super().partials_with(partials, groups, values) if totals is None else totals


def _totals(groups: Groups, values: Array, earlier: Array = ()) -> Array | None:
    """Each group's sum, on top of the `earlier` ones, or None where NumPy's would be wrong."""
    values = values.cast(pa.int64()) if values.type == pa.bool_() else values
    if (numbers := _numbers(values)) is None or (len(earlier) and earlier.type != values.type):
        return None
    totals = np.zeros(groups.count, numbers.dtype)
    if len(earlier):
        totals[: len(earlier)] = to_numpy(earlier)
    whole = totals.dtype.kind == "i"
    if whole and _magnitude(totals) + _magnitude(numbers) * len(numbers) >= 2**63:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        np.add.at(totals, groups.codes, numbers)
    return to_arrow(totals)


def _counts(groups: Groups, earlier: Array = ()) -> Array:
    counts = groups.sizes
    if len(earlier):
        counts[: len(earlier)] += to_numpy(earlier)
    return to_arrow(counts)


_SUM = Sum()


class _Extreme(_OwnCombiner):
    takes = object
    pick: ClassVar[Any]
    ufunc: ClassVar[np.ufunc]

    def partial(self, values: list[Any]) -> Any:
        return type(self).pick(values)

    def partial_batch(self, groups: Groups, values: Array) -> Array:
        if (numbers := _numbers(values)) is None:
            return super().partial_batch(groups, values)
        best = np.empty(groups.count, numbers.dtype)
        best[groups.codes] = numbers
        self.ufunc.at(best, groups.codes, numbers)
        if numbers.dtype.kind == "f" and not best.all():
            # Of 0.0 and -0.0 Python keeps the first, and NumPy the one that the processor likes.
            zeros = np.flatnonzero((numbers == 0) & (best[groups.codes] == 0))
            codes, first = np.unique(groups.codes[zeros], return_index=True)
            best[codes] = numbers[zeros[first]]
        return to_arrow(best)


class Max(_Extreme):
    """The greatest value: of numbers, text, tuples or whatever else Python compares."""

    pick = max
    ufunc = np.maximum


class Min(_Extreme):
    """The least value."""

    pick = min
    ufunc = np.minimum


class Count(Aggregate):
    """The number of values, `None` included."""

    no_combiner_because = "the reducer would count the counts"

    def partial(self, values: list[Any]) -> Any:
        return len(values)

    def merge(self, partials: list[Any]) -> Any:
        return sum(partials)

    def partial_batch(self, groups: Groups, values: Array) -> Array:
        return _counts(groups)

    def partials_with(self, partials: Array, groups: Groups, values: Array) -> Array:
        return _counts(groups, partials)

    def merge_batch(self, groups: Groups, partials: Array) -> Array:
        return _SUM.merge_batch(groups, partials)


class Mean(_Numeric):
    """The sum divided by the count.

    >>> from mr_dask.testing import run_reducer
    >>> run_reducer(Mean(), [("a", 70), ("a", 75), ("a", 85)])
    [('a', 76.66666666666667)]
    """

    no_combiner_because = "a mean of means is not the mean"

    def partial(self, values: list[Any]) -> Any:
        return _SUM.partial(values), len(values)

    def merge(self, partials: list[Any]) -> Any:
        return tuple(_SUM.merge(list(field)) for field in zip(*partials, strict=True))

    def partial_batch(self, groups: Groups, values: Array) -> Array:
        return columns.tuples([_SUM.partial_batch(groups, values), _counts(groups)])

    def partials_with(self, partials: Array, groups: Groups, values: Array) -> Array:
        totals, counts = partials.flatten() if len(partials) else (partials, partials)
        return columns.tuples([_SUM.partials_with(totals, groups, values), _counts(groups, counts)])

    def merge_batch(self, groups: Groups, partials: Array) -> Array:
        return columns.tuples([_SUM.merge_batch(groups, field) for field in partials.flatten()])

    def finish(self, partial: Any) -> Any:
        return partial[0] / partial[1]

    def finish_batch(self, partials: Array) -> Array:
        totals, counts = map(_numbers, partials.flatten())
        if totals is None or (totals.dtype.kind == "i" and _magnitude(totals) > 2**53):
            return super().finish_batch(partials)
        return to_arrow(totals / counts)
