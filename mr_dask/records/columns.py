"""Python objects as Arrow columns, without loss.

Text, bytes, numbers, booleans and dates become their Arrow types, and tuples of one length a
struct with the fields "0", "1" and so on. Anything else, or any mix, is pickled into an `OBJECT`
column, unless `write` has taken it apart as `forms` describes.
"""

import pickle
import struct
from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np
import pyarrow as pa

from mr_dask.records.arrays import Array, Spans, is_text, take, text_array, to_arrow, to_numpy
from mr_dask.records.forms import Form, is_marked
from mr_dask.records.pickling import dumps

OBJECT = pa.large_binary()
_FEW = 256
_NUMBERS = (pa.int64(), pa.float64())
ATOMS: frozenset[type] = frozenset({str, bytes, int, float, bool, NoneType, date, datetime})


class Pickled(bytes):
    """An object as it was when it was written."""


def snapshot(value: Any) -> Any:
    """The value itself if nothing can change it, else its pickle."""
    kind = type(value)
    if kind in ATOMS:
        return value
    if kind is tuple:
        return value if ATOMS.issuperset(map(type, value)) else tuple(map(snapshot, value))
    return Pickled(dumps(value))


def thawed(value: Any) -> Any:
    """The inverse of `snapshot`."""
    if type(value) is tuple:
        return tuple(map(thawed, value))
    return pickle.loads(value) if type(value) is Pickled else value


def from_python(items: Sequence[Any], kinds: Collection[type] = ()) -> Array:
    """A column of `items`, which may be snapshots. `kinds` holds their type, if it is known.

    >>> to_python(from_python([("a", 1), ("b", 2.5), ("c", 2**70)]))
    [('a', 1), ('b', 2.5), ('c', 1180591620717411303424)]
    """
    kinds = set(kinds) if len(kinds) == 1 else set(map(type, items))
    if kinds <= {NoneType}:
        return pa.nulls(len(items))
    try:
        if len(kinds) == 1 and (column := _of_one_kind(items, *kinds)) is not None:
            return column
        if len(kinds) == 2 and NoneType in kinds and kinds <= ATOMS:
            valid = np.frombuffer(bytes([item is not None for item in items]), bool)
            present = from_python([item for item in items if item is not None], kinds - {NoneType})
            if present.type != OBJECT:
                rows = to_arrow(np.cumsum(valid) - 1).buffers()[1]
                buffers = [to_arrow(valid).buffers()[1], rows]
                return present.take(pa.Array.from_buffers(pa.int64(), len(items), buffers))
    except (struct.error, UnicodeEncodeError):
        pass  # An integer past 64 bits, or text with a lone surrogate.
    return _objects(items)


def _of_one_kind(items: Sequence[Any], kind: type) -> Array | None:
    if kind is str:
        return _text(items)
    if kind is bytes:
        return _bytes(items)
    if code := {int: "q", float: "d", bool: "?"}.get(kind):
        return to_arrow(np.frombuffer(struct.pack(f"{len(items)}{code}", *items), code))
    if kind is date:
        days = np.fromiter(map(date.toordinal, items), np.int32, len(items))
        return to_arrow(days - date(1970, 1, 1).toordinal()).view(pa.date32())
    if kind is datetime and not any(moment.tzinfo or moment.fold for moment in items):
        return pa.array(items, pa.timestamp("us"))
    if kind is tuple and items[0] and len(set(map(len, items))) == 1:
        fields = (list(map(itemgetter(i), items)) for i in range(len(items[0])))
        return tuples([from_python(field) for field in fields])
    return None


def _text(items: Sequence[str]) -> Array:
    if len(items) > _FEW:
        # One `encode` is faster than one for each string, where a line end can tell them apart.
        data = np.frombuffer("\n".join(items).encode(), np.uint8)
        if len(breaks := np.flatnonzero(data == 10)) == len(items) - 1:
            return Spans(data, np.append(0, breaks + 1), np.append(breaks, len(data))).to_arrow()
    return _bytes([item.encode() for item in items]).view(pa.string())


def _bytes(items: Sequence[bytes]) -> Array:
    offsets = np.zeros(len(items) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, items), np.int64, len(items)), out=offsets[1:])
    return text_array(np.frombuffer(b"".join(items), np.uint8), offsets, decoded=False)


def _objects(items: Sequence[Any]) -> Array:
    return _bytes([x if type(x) is Pickled else dumps(thawed(x)) for x in items]).cast(OBJECT)


def to_python(column: Array) -> list[Any]:
    if column.type == OBJECT:
        return list(map(pickle.loads, column.to_pylist()))
    if is_marked(column.type):
        return Form.of(column.type).put_together(map(to_python, column.flatten()[1:]))
    if is_tuple(column.type):
        rows = zip(*map(to_python, column.flatten()), strict=True)
        if column.null_count:
            valid = column.is_valid().to_pylist()
            return [row if there else None for row, there in zip(rows, valid, strict=True)]
        return list(rows)
    if column.type in _NUMBERS and not column.null_count:
        numbers: list[Any] = to_numpy(column).tolist()
        return numbers
    has_map = pa.types.is_nested(column.type) and "map<" in str(column.type)
    items: list[Any] = column.to_pylist(maps_as_pydicts="strict" if has_map else None)
    return items


def item(column: Array, row: int) -> Any:
    return column[row].as_py() if is_text(column.type) else to_python(column.slice(row, 1))[0]


def tuples(fields: Sequence[Array]) -> Array:
    return pa.StructArray.from_arrays(fields, [str(i) for i in range(len(fields))])


def is_tuple(kind: Any) -> bool:
    return bool(
        pa.types.is_struct(kind)
        and kind.num_fields
        and all(field.name == str(i) for i, field in enumerate(kind))
    )


def holds_objects(kind: Any) -> bool:
    """Whether a column means something only to `to_python`."""
    return bool(kind == OBJECT or is_marked(kind))


def holds_pickles(kind: Any) -> bool:
    """Whether `to_python` may unpickle a part of such a column, which must then be trusted."""
    is_struct = pa.types.is_struct(kind)
    return any(holds_pickles(field.type) for field in kind) if is_struct else bool(kind == OBJECT)


def leaves(column: Array) -> list[Array]:
    """A column with its tuples flattened, at any depth."""
    if not is_tuple(column.type):
        return [column]
    return [leaf for field in column.flatten() for leaf in leaves(field)]


def leaf_types(kind: Any) -> list[Any]:
    return [leaf for f in kind for leaf in leaf_types(f.type)] if is_tuple(kind) else [kind]


def is_fixed_width(kind: Any) -> bool:
    """Whether a type holds only numbers, dates and the like, alone or in tuples."""
    return all(map(pa.types.is_primitive, leaf_types(kind)))


def from_leaves(kind: Any, rest: Iterator[Array]) -> Array:
    """The inverse of `leaves`, for tuples that nest as those of `kind` do."""
    return tuples([from_leaves(f.type, rest) for f in kind]) if is_tuple(kind) else next(rest)


def concat(columns: Sequence[Array]) -> Array:
    """Join columns, of whatever types, with no value changed."""
    if len(columns) == 1:
        return columns[0]
    kinds = {column.type for column in columns}
    if len(kinds) == 1:
        return pa.concat_arrays(columns)
    if len(typed := kinds - {pa.null()}) == 1 and not pa.types.is_nested(*typed):
        if (kind := typed.pop()) != OBJECT:
            return pa.concat_arrays([column.cast(kind) for column in columns])
    elif all((is_tuple(c.type) or is_marked(c.type)) and not c.null_count for c in columns):
        names = {tuple(field.name for field in kind) for kind in kinds}
        if len(names) == 1:
            fields = zip(*(column.flatten() for column in columns), strict=True)
            return pa.StructArray.from_arrays(list(map(concat, fields)), *names)
    return pa.concat_arrays([c if c.type == OBJECT else _objects(to_python(c)) for c in columns])


def repeated(value: Any, count: int) -> Array:
    if type(value) is int and -(2**63) <= value < 2**63:
        return to_arrow(np.full(count, value))
    return take(from_python([value]), np.zeros(count, np.int32))


def from_arrow(array: Array) -> Array:
    """Any Arrow array as a column: one width for each kind of value, and no encodings."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    kind = array.type
    if pa.types.is_dictionary(kind):
        return from_arrow(array.dictionary_decode())
    # A user's dicts, which only look like one of our forms: see `nested.data_struct`.
    if is_marked(kind) or (is_tuple(kind) and kind[0].metadata):
        return from_python(array.to_pylist(maps_as_pydicts="strict"))
    if is_tuple(kind):
        column = tuples([from_arrow(field) for field in array.flatten()])
        if not array.null_count:
            return column
        return from_python(to_python(column.take(_rows_or_null(array))))
    if pa.types.is_integer(kind):
        try:
            return array.cast(pa.int64())
        except pa.ArrowInvalid:
            return from_python(array.to_pylist())
    if pa.types.is_floating(kind):
        return array.cast(pa.float64())
    if kind in (pa.large_string(), pa.string_view()):
        return array.cast(pa.string())
    if kind in (pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind):
        return array.cast(pa.binary())
    return array


def _rows_or_null(array: Array) -> Array:
    return pa.array(np.arange(len(array)), mask=to_numpy(array.is_null()))
