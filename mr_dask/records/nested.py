"""Nested Arrow arrays that hold a user's data.

The engine gives a meaning of its own to three Arrow types: a struct with the fields "0", "1" is a
tuple, a struct that `is_marked` is an object taken apart, and `large_binary` holds pickles. A file
can have any of them, so its arrays pass through `as_data` and `row_values` on their way in.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mr_dask.records import columns
from mr_dask.records.arrays import Array, to_arrow
from mr_dask.records.forms import is_marked

# The engine's own structs have no field metadata, so this tells a user's struct from them.
_IS_DATA = {b"mr_dask.form": b"dict"}


def resembles_form(kind: pa.DataType) -> bool:
    """Whether the engine would take a struct of this type for a tuple or an object."""
    return columns.is_tuple(kind) or is_marked(kind)


def data_struct(fields: list[pa.Field]) -> pa.DataType:
    """The type of a struct that stands for dicts, whatever its fields are named."""
    if resembles_form(pa.struct(fields)):
        fields = [fields[0].with_metadata(_IS_DATA), *fields[1:]]
    return pa.struct(fields)


def as_data(array: Array) -> Array:
    """The same values, with no `large_binary` and only `data_struct`s, at any depth."""
    kind = array.type
    if kind == columns.OBJECT:
        return array.cast(pa.binary())
    if not _holds_lookalike(kind):
        return array
    # Built anew, since `cast` does not add metadata and `view` breaks fields of the type null.
    children = [as_data(child) for child in _children(array)]
    fields = [f.with_type(c.type) for f, c in zip(child_fields(kind), children, strict=True)]
    if pa.types.is_struct(kind):
        mask = array.is_null() if array.null_count else None
        return pa.StructArray.from_arrays(children, fields=list(data_struct(fields)), mask=mask)
    buffers = array.buffers()[: kind.num_buffers]
    return pa.Array.from_buffers(
        _list_like(kind, *fields), len(array), buffers, offset=array.offset, children=children
    )


def _children(array: Array) -> list[Array]:
    if pa.types.is_struct(array.type):
        return [array.field(place) for place in range(array.type.num_fields)]
    return [array.values]


def _holds_lookalike(kind: pa.DataType) -> bool:
    inner = (_holds_lookalike(field.type) for field in child_fields(kind))
    return kind == columns.OBJECT or resembles_form(kind) or any(inner)


def _list_like(kind: pa.DataType, member: pa.Field) -> pa.DataType:
    """The same kind of list or map, with other members."""
    if pa.types.is_map(kind):
        return pa.map_(*member.type, keys_sorted=kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(member, kind.list_size)
    makers = {
        pa.LargeListType: pa.large_list,
        pa.ListViewType: pa.list_view,
        pa.LargeListViewType: pa.large_list_view,
    }
    return makers.get(type(kind), pa.list_)(member)


def child_fields(kind: pa.DataType) -> list[pa.Field]:
    """A struct's fields, or the one field of a list's members or a map's entries."""
    return [kind.field(place) for place in range(kind.num_fields)]


def data_items(array: Array) -> list[Any]:
    """An array's values in Python, with a dict for every struct and map."""
    offsets = to_arrow(np.array([0, len(array)], np.int32))
    # `to_python` looks for the engine's forms in a column, but not inside a list.
    (items,) = columns.to_python(pa.ListArray.from_arrays(offsets, array))
    return list(items)


def row_values(rows: Array) -> Array | list[Any]:
    """A struct array of a file's rows, as the values of a `Batch`."""
    return data_items(rows) if resembles_form(rows.type) else as_data(rows)


def paired_leaves(first: Array, second: Array) -> Iterator[tuple[Array, Array]]:
    """The flat arrays inside two arrays that nest alike, side by side."""
    if pa.types.is_struct(first.type):
        for field in first.type:
            yield from paired_leaves(first.field(field.name), second.field(field.name))
    elif pa.types.is_nested(first.type):
        yield from paired_leaves(_members(first), _members(second))
    else:
        yield first, second


def _members(lists: Array) -> Array:
    if pa.types.is_map(lists.type):  # Arrow has no `flatten` for maps.
        return lists.values[lists.offsets[0].as_py() : lists.offsets[-1].as_py()]
    return lists.flatten()
