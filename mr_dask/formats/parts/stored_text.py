"""Text parts read back, by the types that the job recorded."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from mr_dask.errors import JobFailed
from mr_dask.formats.base import Piece, Reading
from mr_dask.formats.blocks import raw_blocks
from mr_dask.formats.lines import Lines
from mr_dask.formats.parts.base import Part
from mr_dask.formats.parts.text import USE_PARQUET, Layout
from mr_dask.records import Array, Batch, Numbers, Spans, columns, from_python

# A text part's pickled column holds only numbers, or the part has a flaw.
_NUMBERS = (pa.int64(), pa.float64(), columns.OBJECT)


def _unreadable(flaw: str) -> JobFailed:
    return JobFailed(
        f"This text output cannot be read back as it was written: {flaw}. {USE_PARQUET}, or run "
        "the job with no output."
    )


def _common(first: Any, second: Any) -> Any:
    if first == second:
        return first
    if first in _NUMBERS and second in _NUMBERS:
        return columns.OBJECT
    if columns.is_tuple(first) and columns.is_tuple(second) and len(first) == len(second):
        fields = zip(first, second, strict=True)
        return pa.struct([(a.name, _common(a.type, b.type)) for a, b in fields])
    raise _unreadable("it holds mixed types")


@dataclass(frozen=True, kw_only=True)
class StoredText(Lines):
    key_type: Any
    value_type: Any
    separator: str

    @classmethod
    def of(cls, parts: list[Part], separator: str) -> "StoredText":
        layouts: list[Layout] = [part.detail for part in parts]
        for layout in layouts:
            if layout.flaw:
                raise _unreadable(layout.flaw)
        types = {pair for layout in layouts for pair in layout.types} or {(pa.null(), pa.null())}
        key, values = reduce(_common, {key for key, _ in types}), {value for _, value in types}
        if key != pa.null() and not any(map(columns.is_tuple, values)):
            values = values - {pa.null()} or values  # A line with no separator has no value.
        return cls(key_type=key, value_type=reduce(_common, values), separator=separator)

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        sides = (self.key_type, self.value_type)
        keys, values = ([] if kind == pa.null() else columns.leaf_types(kind) for kind in sides)
        kinds, separator = keys + values, self.separator.encode(errors="surrogateescape")
        for _, block in raw_blocks(piece, "utf-8"):
            lines = rest = Spans.lines(block, decoded=False)
            fields = []
            present: Numbers | None = None
            for number, kind in enumerate(kinds, 1):
                field, valid = rest, present
                if number < len(kinds):
                    field, rest, present = rest.cut(separator)
                fields.append(_parsed(field.to_arrow(valid), kind))
            leaves = iter(fields)
            key, value = (
                pa.nulls(len(lines)) if kind == pa.null() else columns.from_leaves(kind, leaves)
                for kind in sides
            )
            reading.lines += len(lines)
            yield Batch(key, value, np.arange(reading.lines - len(lines), reading.lines), lines)


def _parsed(text: Array, kind: Any) -> Array:
    if kind == pa.null():
        return pa.nulls(len(text))
    if kind == columns.OBJECT:
        return from_python([field and _number(field) for field in text.to_pylist()])
    return text if kind == pa.binary() else text.view(pa.string()).cast(kind)


def _number(text: bytes) -> int | float:
    return int(text) if text.lstrip(b"-").isdigit() else float(text)
