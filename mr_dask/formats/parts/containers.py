"""Which of a Parquet part's structs and lists were tuples when they were written.

Parquet has no tuples. Those of one length are stored as a struct with the fields "0", "1" and so
on, as a dict with those keys is, and those of several lengths as a list.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import pyarrow as pa

from mr_dask.records import Array, columns
from mr_dask.records.forms import Form
from mr_dask.records.nested import as_data, child_fields, data_items, resembles_form

#: A column's name, then a step for each level: a field's name, or None for the members of a list
#: or the values of a map.
Place = tuple[str | None, ...]
#: A place that holds structs or lists, and whether tuples were written there.
Container = tuple[Place, bool]


def containers_of(column: Array, stored: pa.DataType, place: Place) -> Iterator[Container]:
    """The containers in one of the engine's columns, which Parquet holds in the type `stored`."""
    if not pa.types.is_nested(stored) or column.type == pa.null():
        return
    if resembles_form(column.type):
        is_tuple = columns.is_tuple(column.type)
        yield place, is_tuple or issubclass(Form.of(column.type).cls, tuple)
        fields = list(zip(column.type.names, column.flatten(), strict=True))
        for step, child in _nested_children(stored):
            for name, field in fields:
                if step in (name, None):
                    yield from containers_of(field, child, (*place, step))
    elif column.type == columns.OBJECT:
        yield from _in_values(columns.to_python(column), stored, place)
    else:
        yield from _in_type(stored, place)


def _nested_children(kind: pa.DataType) -> list[tuple[str | None, pa.DataType]]:
    """The step to each child of a type that is itself nested, and that child's type."""
    if pa.types.is_map(kind):
        children = [(None, kind.item_type)]
    else:
        named = pa.types.is_struct(kind)
        children = [(field.name if named else None, field.type) for field in child_fields(kind)]
    return [(step, child) for step, child in children if pa.types.is_nested(child)]


def _in_type(kind: pa.DataType, place: Place) -> Iterator[Container]:
    """An Arrow array from a file or from `write_batch` has only dicts and lists inside it."""
    yield place, False
    for step, child in _nested_children(kind):
        yield from _in_type(child, (*place, step))


def _in_values(values: Iterable[Any], kind: pa.DataType, place: Place) -> Iterator[Container]:
    present = [value for value in values if value is not None]
    for cls in set(map(type, present)):
        yield place, issubclass(cls, tuple)
    for step, child in _nested_children(kind):
        inner: Iterable[Any]
        if step is None:
            inner = chain.from_iterable(it.values() if _is_dict(it) else it for it in present)
        else:
            inner = [it.get(step) if _is_dict(it) else it[int(step)] for it in present]
        yield from _in_values(inner, child, (*place, step))


def _is_dict(value: Any) -> bool:
    return not isinstance(value, tuple | list) and isinstance(value, Mapping)


def tuple_places(containers: Iterable[Container]) -> frozenset[Place]:
    """The places of tuples. It raises `ValueError` if one of them holds lists or dicts too."""
    found = set(containers)
    places = frozenset(place for place, is_tuple in found if is_tuple)
    if mixed := sorted(str(place[0]) for place in places if (place, False) in found):
        raise ValueError(
            f"the column {mixed[0]!r} has tuples in some rows where others have lists or dicts, "
            "and Parquet cannot tell them apart"
        )
    return places


def restored(array: Array, tuples: frozenset[Place], place: Place) -> Array:
    """A column of a part as the engine's column that was written."""
    kind = array.type
    if not pa.types.is_nested(kind):
        return columns.from_arrow(array)
    if place in tuples and columns.is_tuple(kind) and not array.null_count:
        fields = zip(kind.names, array.flatten(), strict=True)
        return columns.tuples([restored(field, tuples, (*place, name)) for name, field in fields])
    if resembles_form(kind) or any(other[: len(place)] == place for other in tuples):
        return columns.from_python(_with_tuples(data_items(array), kind, tuples, place))
    return as_data(array)


def _with_tuples(
    values: list[Any], kind: pa.DataType, tuples: frozenset[Place], place: Place
) -> list[Any]:
    """`values` are dicts, lists and None, and are changed on the way."""
    present = [value for value in values if value is not None]
    for step, child in _nested_children(kind):
        slots: list[tuple[Any, Any]]  # Each inner value's container, and its key or index there.
        if step is not None:
            slots = [(value, step) for value in present]
        elif pa.types.is_map(kind):
            slots = [(value, key) for value in present for key in value]
        else:
            slots = [(value, index) for value in present for index in range(len(value))]
        inner = _with_tuples([owner[key] for owner, key in slots], child, tuples, (*place, step))
        for (owner, key), value in zip(slots, inner, strict=True):
            owner[key] = value
    if place not in tuples:
        return values
    if pa.types.is_struct(kind):
        return [value and tuple(value.values()) for value in values]
    return [None if value is None else tuple(value) for value in values]
