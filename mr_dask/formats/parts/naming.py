"""Pairs as a table with named, typed columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.errors import BadRecord, brief
from mr_dask.records import Array, Pairs, columns, to_python
from mr_dask.records.inference import plain, same
from mr_dask.records.nested import as_data, paired_leaves

Columns = Mapping[str, Any] | None
DEFAULT_COLUMNS = {"key": None, "value": None}


@dataclass(frozen=True)
class Shape:
    """How columns make a pair again: each side's tuple type, or None if it has no column."""

    key: Any
    value: Any

    def pairs(self, arrays: list[Array]) -> Pairs:
        rest = iter(arrays)
        key, value = (
            pa.nulls(len(arrays[0])) if kind is None else columns.from_leaves(kind, rest)
            for kind in (self.key, self.value)
        )
        return Pairs(key, value)


WHOLE = Shape(pa.null(), pa.null())


def named(pairs: Pairs, names: Columns) -> tuple[dict[str, Array], Shape]:
    """One of the engine's columns for each name, in its type if it has one."""
    arrays, shape = fields_of(pairs, names)
    kinds = names or DEFAULT_COLUMNS
    typed = {
        name: array if kind is None else as_data(fitted(array, name, kind))
        for (name, kind), array in zip(kinds.items(), arrays, strict=True)
    }
    return typed, shape


def fields_of(pairs: Pairs, names: Columns) -> tuple[list[Array], Shape]:
    """One column for each name. Tuples are flattened to fit."""
    if names is None:
        return [pairs.keys, pairs.values], WHOLE
    if not len(pairs):
        return [pa.nulls(0)] * len(names), WHOLE
    sides = [_as_tuples(side) for side in (pairs.keys, pairs.values)]
    for kept in (sides, [None if side.type == pa.null() else side for side in sides]):
        leaves = [leaf for side in kept if side is not None for leaf in columns.leaves(side)]
        if len(leaves) == len(names):
            return leaves, Shape(*(None if side is None else _nesting(side.type) for side in kept))
    if len(names) == 2:
        return [pairs.keys, pairs.values], WHOLE
    counts = [sum(len(x) if isinstance(x, tuple) else 1 for x in pair) for pair in pairs]
    row = next((row for row, count in enumerate(counts) if count != len(names)), 0)
    raise BadRecord(
        f"{brief(next(iter(pairs.slice(row, row + 1))))} does not fit the {len(names)} columns "
        f"{list(names)}: write one field for each, with None for any that is missing",
        row,
    )


def _as_tuples(column: Array) -> Array:
    """Named tuples as plain ones."""
    if not columns.holds_objects(column.type):
        return column
    items = to_python(column)
    if all(isinstance(item, tuple) for item in items):
        return columns.from_python(list(map(tuple, items)))
    return column


def _nesting(kind: Any) -> Any:
    if not columns.is_tuple(kind):
        return pa.null()
    return pa.struct([(field.name, _nesting(field.type)) for field in kind])


def fitted(column: Array, name: str, kind: Any) -> Array:
    """A column in the type that the job gave it. A value that does not fit is a `BadRecord`."""
    try:
        return _convert(column, kind)
    except ValueError:
        low, high = 0, len(column) - 1
        while low < high:
            middle = (low + high) // 2
            try:
                _convert(column[low : middle + 1], kind)
                low = middle + 1
            except ValueError:
                high = middle
        value = brief(columns.item(column, low))
        raise BadRecord(f"{value} does not fit the column {name!r} of type {kind}", low) from None


def _convert(column: Array, kind: Any) -> Array:
    """One of the engine's columns in an Arrow type, or `ValueError` if a value would change."""
    try:
        column = _in_kind_of_number(column, kind)
        if not (columns.holds_objects(column.type) and _needs_no_inference(kind)):
            return exact_cast(plain(column), kind)
        items = to_python(column)
        if "map<" in str(kind) and any(_has_empty_entry(item, kind) for item in items):
            raise ValueError("an entry of a map is None")
        result = pa.array(items, kind)
        if not all(map(same, to_python(result), items)):
            raise ValueError(f"a value would change as {kind}")
        return result
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise ValueError(str(error)) from None


def _in_kind_of_number(column: Array, kind: Any) -> Array:
    """A job that gives a column a type has chosen between floats and decimals."""
    to_float, to_decimal = pa.types.is_floating(kind), pa.types.is_decimal(kind)
    other = pa.types.is_decimal if to_float else pa.types.is_floating
    if not (to_float or to_decimal) or not (column.type == columns.OBJECT or other(column.type)):
        return column
    old, new = (Decimal, float) if to_float else (float, Decimal)
    return columns.from_python([new(str(n)) if type(n) is old else n for n in to_python(column)])


def exact_cast(array: Array, kind: Any) -> Array:
    """An Arrow array in another type, or `ValueError` if that would change what a value means."""
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    if not _alike(array.type, kind):
        raise ValueError(f"{array.type} is not {kind}")
    try:
        result = array.cast(kind)
    except pa.ArrowException as error:
        raise ValueError(str(error)) from None
    for before, after in paired_leaves(array, result) if array.type != kind else ():
        if pa.types.is_floating(before.type) and pa.types.is_floating(after.type):
            if not pc.is_inf(after.cast(pa.float64())).equals(pc.is_inf(before)):
                raise ValueError(f"a number is too large for {kind}")
        elif pa.types.is_timestamp(before.type) and not after.cast(before.type).equals(before):
            raise ValueError("a date has no time of day")
    return result


def _has_empty_entry(item: Any, kind: Any) -> bool:
    """Given None as an entry of a map, Arrow ends the process."""
    if not pa.types.is_nested(kind) or not isinstance(item, Collection):
        return False
    if pa.types.is_struct(kind):
        fields = [item.get(field.name) for field in kind] if isinstance(item, dict) else item
        return any(map(_has_empty_entry, fields, (field.type for field in kind)))
    members = item.items() if isinstance(item, dict) else item
    is_map, member = pa.types.is_map(kind), kind.field(0).type
    return any((is_map and one is None) or _has_empty_entry(one, member) for one in members)


def _needs_no_inference(kind: Any) -> bool:
    """Types for what Arrow would not infer: huge integers, and dicts whose keys differ."""
    is_record = pa.types.is_struct(kind) and not columns.is_tuple(kind)
    return bool(is_record or pa.types.is_map(kind) or pa.types.is_decimal(kind))


def _alike(source: Any, target: Any) -> bool:
    """Arrow also casts "007" to 7, True to 1, Decimal to float and a struct to fewer fields."""
    types = pa.types
    if source in (pa.null(), target):
        return True
    if types.is_dictionary(target):
        return _alike(source, target.value_type)
    if types.is_struct(source) and types.is_struct(target):
        named_alike = set(source.names) == set(target.names)
        return named_alike and all(_alike(f.type, target[f.name].type) for f in source)
    if bool(getattr(source, "tz", None)) != bool(getattr(target, "tz", None)):
        return False
    if hasattr(source, "value_type") and hasattr(target, "value_type"):
        return _alike(source.value_type, target.value_type)
    families = (
        (types.is_integer, types.is_floating),
        (types.is_integer, types.is_decimal),
        (types.is_string, types.is_large_string),
        (types.is_binary, types.is_large_binary, types.is_fixed_size_binary),
        (types.is_timestamp, types.is_date),
        (types.is_time,),
        (types.is_duration,),
    )
    return any(
        all(any(is_a(k) for is_a in family) for k in (source, target)) for family in families
    )
