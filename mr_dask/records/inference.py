"""Python objects in Arrow's own types, for Parquet and for steps that work by batch.

`pyarrow.array` would turn True into 1.0, a moment into its date and bytes into text to make them
fit one column. Here integers become floats where that is exact, and any other mix is a `BadRecord`.
"""

from bisect import bisect_left
from collections.abc import Mapping
from itertools import chain
from numbers import Real
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from mr_dask.errors import BadRecord, brief
from mr_dask.records import columns
from mr_dask.records.arrays import Array, to_arrow
from mr_dask.records.nested import data_struct

_MISFITS = (pa.ArrowException, OverflowError, TypeError, UnicodeError)


def plain(column: Array, sparse: bool = False) -> Array:
    """A column with no pickles in it. With `sparse`, a name that a dict lacks becomes a null."""
    if not any(map(columns.holds_objects, columns.leaf_types(column.type))):
        return column
    if columns.is_tuple(column.type):
        return columns.tuples([plain(field, sparse) for field in column.flatten()])
    return infer(columns.to_python(column), sparse)


def infer(items: list[Any], sparse: bool = False) -> Array:
    kinds = set(map(type, items)) - {NoneType}
    if len(kinds) <= 1 and kinds <= columns.ATOMS:
        column = columns.from_python(items)
        if column.type != columns.OBJECT:
            return column
    first = next(item for item in items if item is not None)
    family = _family(type(first))
    if any(_family(kind) is not family for kind in kinds):
        others = (x is not None and _family(type(x)) is not family for x in items)
        raise _misfit(items, list(others).index(True), first)
    missing = to_arrow(np.array([item is None for item in items]))
    if family is Mapping:
        return _records(items, first, missing, sparse)
    if family is not list:
        return _scalars(items)
    present = [item for item in items if item is not None]
    if all(isinstance(item, tuple) and 0 < len(item) == len(first) for item in present):
        fields = [infer([x and x[i] for x in items], sparse) for i in range(len(first))]
        return pa.StructArray.from_arrays(fields, list(map(str, range(len(first)))), mask=missing)
    offsets = np.cumsum([0, *(0 if item is None else len(item) for item in items)], dtype=np.int32)
    try:
        members = infer(list(chain.from_iterable(present)), sparse)
    except BadRecord as error:
        row = int(np.searchsorted(offsets, error.row or 0, side="right")) - 1
        raise BadRecord(str(error), row) from None
    return pa.ListArray.from_arrays(to_arrow(offsets), members, mask=missing)


def _family(kind: type) -> Any:
    if issubclass(kind, list | tuple | np.ndarray):
        return list
    if issubclass(kind, bool | np.bool_):
        return bool
    return next((known for known in (Real, str, bytes, Mapping) if issubclass(kind, known)), kind)


def _misfit(items: list[Any], row: int, other: Any) -> BadRecord:
    return BadRecord(f"{brief(items[row])} and {brief(other)} do not fit one column", row)


def _records(items: list[Any], first: Any, missing: Array, sparse: bool) -> Array:
    names = list(dict.fromkeys(chain.from_iterable(item or () for item in items)))
    for row, item in enumerate(() if sparse else items):
        if item is not None and item.keys() != first.keys():
            raise _misfit(items, row, first)
    if not all(isinstance(name, str) for name in names) or not (names or sparse):
        raise BadRecord(f"the keys of {brief(first)} are no names of fields", items.index(first))
    fields = [infer([None if x is None else x.get(name) for x in items], sparse) for name in names]
    if not fields:
        return pa.array(items, pa.struct([]))
    kind = data_struct([pa.field(name, it.type) for name, it in zip(names, fields, strict=True)])
    return pa.StructArray.from_arrays(fields, fields=list(kind), mask=missing)


def _scalars(items: list[Any]) -> Array:
    def converted(some: list[Any]) -> Array | None:
        try:
            return columns.from_arrow(pa.array(some))
        except _MISFITS:
            return None

    column = converted(items)
    if column is None:
        row = bisect_left(range(len(items)), True, key=lambda n: converted(items[: n + 1]) is None)
    else:
        pairs = zip(columns.to_python(column), items, strict=True)
        row = next((row for row, pair in enumerate(pairs) if not same(*pair)), -1)
        if row < 0:
            return column
    raise BadRecord(f"{brief(items[row])} does not fit its column", row)


def same(stored: Any, given: Any) -> bool:
    """Whether what Arrow gives back means what it was given. A struct may have gained nulls."""
    if isinstance(given, Mapping):
        names = isinstance(stored, dict) and stored.keys() >= given.keys()
        return names and all(same(value, given.get(name)) for name, value in stored.items())
    if _family(type(given)) is list:
        alike = _family(type(stored)) is list and len(stored) == len(given)
        return alike and all(map(same, stored, given))
    if (_family(type(stored)) is bool) != (_family(type(given)) is bool):
        return False
    return bool(stored == given or (stored != stored and given != given))
