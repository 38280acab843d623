"""Text parts: `key TAB value NEWLINE`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mr_dask.config import BATCH_BYTES
from mr_dask.errors import BadRecord, brief
from mr_dask.formats.compression import compressor
from mr_dask.records import (
    Array,
    Pairs,
    columns,
    from_python,
    to_arrow,
    to_numpy,
)
from mr_dask.records.arrays import is_text, text_buffers

_READABLE = (
    pa.string(),
    pa.binary(),
    pa.int64(),
    pa.float64(),
    pa.bool_(),
    pa.null(),
    pa.date32(),
    pa.timestamp("us"),
)
# Every byte that can occur in the text of a number, a boolean, a date or a time.
_SCALAR_BYTES = b"0123456789+-.: inf nan True False"
USE_PARQUET = "Use output_format='parquet' (--format parquet)"


#: Keys of this type are whole lines, each with its LF, and are written as they are.
FINISHED_LINES = pa.struct([("line", pa.binary())])


def _constant(data: bytes) -> Any:
    return from_python([data])[0]


def joined(fields: Sequence[Array | bytes]) -> Array:
    """`binary` columns and constants, end to end in each row. A null counts as empty."""
    pieces = [_constant(f) if isinstance(f, bytes) else f for f in [*fields, b""]]
    return pc.binary_join_element_wise(*pieces, null_handling="replace", null_replacement="")


def as_text(column: Array, separator: bytes = b"\t") -> Array:
    """A column as `binary`, as `str` would give it. Nulls stay.

    `separator` stands between the fields of a tuple.
    """
    kind = column.type
    if is_text(kind) or kind == pa.null():
        return column.cast(pa.binary())
    if kind in (pa.int64(), pa.date32()):
        return column.cast(pa.string()).view(pa.binary())
    if kind == pa.float64() and not column.null_count:
        return _floats(column)
    if columns.is_tuple(kind) and not column.null_count:
        fields = (as_text(field, separator) for field in column.flatten())
        return joined([piece for field in fields for piece in (separator, field)][1:])
    texts = []
    for row, value in enumerate(columns.to_python(column)):
        try:
            texts.append(None if value is None else _field(value, separator))
        except UnicodeEncodeError:
            raise BadRecord(f"{brief(value)} is not Unicode text", row) from None
        except BadRecord as error:
            raise BadRecord(str(error), row) from None
    return from_python(texts).cast(pa.binary())


def _field(value: Any, separator: bytes) -> bytes:
    if isinstance(value, tuple):
        return separator.join(b"" if field is None else _field(field, separator) for field in value)
    return bytes(value) if isinstance(value, bytes) else _whole(value, str).encode()


def _whole(value: Any, show: Callable[[Any], str] = repr) -> str:
    """As Python prints it, but with nothing left out, and the same in every process."""
    kind = type(value)
    if kind in columns.ATOMS:
        return show(value)
    if isinstance(value, np.generic):
        return show(value.item()) if isinstance(value, np.character) else str(value)
    if hasattr(value, "tolist"):
        return _whole(value.tolist())
    if kind is list:
        return f"[{', '.join(map(_whole, value))}]"
    if kind is tuple:
        return f"({', '.join(map(_whole, value))}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_whole(k)}: {_whole(v)}" for k, v in value.items()) + "}"
    if isinstance(value, set | frozenset) and value:
        return "{" + ", ".join(sorted(map(_whole, value))) + "}"
    text = show(value)
    if hasattr(value, "shape") or re.search(r" at 0x[0-9a-fA-F]+>", text):
        raise BadRecord(
            f"a {kind.__name__} has no whole text: write its fields, or give it __str__"
        )
    return text


def _floats(column: Array) -> Array:
    """Arrow's digits are those of `repr`, but it drops ".0" and turns to exponents elsewhere."""
    numbers = to_numpy(column)
    text = column.cast(pa.string()).view(pa.binary())
    text = pc.if_else(to_arrow(numbers == np.trunc(numbers)), joined([text, b".0"]), text)
    odd = ~((abs(numbers) >= 1e-4) & (abs(numbers) < 1e9)) & (numbers != 0)
    if odd.any():
        exact = from_python([repr(number).encode() for number in numbers[odd].tolist()])
        text = pc.replace_with_mask(text, to_arrow(odd), exact)
    return text


@dataclass(frozen=True)
class Layout:
    """The types of a part's keys and values, and why it cannot be read back, if so."""

    types: frozenset[tuple[Any, Any]]
    flaw: str | None


class TextWriter:
    def __init__(self, stream: IO[bytes], separator: str, codec: str | None) -> None:
        self._stream, self._compressor = stream, compressor(codec)
        self._separator = separator.encode(errors="surrogateescape")
        self._types: set[tuple[Any, Any]] = set()
        self._flaw: str | None = None

    def write(self, pairs: Pairs) -> None:
        self._types.add((pairs.keys.type, pairs.values.type))
        if pairs.keys.type == FINISHED_LINES:
            self._flaw = "it holds a command's lines"
            lines = text_buffers(pairs.keys.field(0))[0]
            self._stream.write(self._compressor.compress(lines.data))
            return
        # Pieces that fit the processor's cache are joined, checked and copied faster.
        step = pairs.rows_in(BATCH_BYTES)
        for start in range(0, len(pairs), step):
            try:
                self._write(pairs.slice(start, start + step))
            except BadRecord as error:
                raise BadRecord(str(error), start + (error.row or 0)) from None

    def _write(self, pairs: Pairs) -> None:
        keys, values = (as_text(side, self._separator) for side in (pairs.keys, pairs.values))
        separator: Any = self._separator
        if keys.null_count or values.null_count:
            both = pc.and_(keys.is_valid(), values.is_valid())
            separator = pc.if_else(both, _constant(separator), _constant(b""))
        data, offsets = text_buffers(joined([keys, separator, values, b"\n"]))
        if np.count_nonzero(data == 10) != len(pairs) or (data == 13).any():
            breaks = np.setdiff1d(np.flatnonzero((data == 10) | (data == 13)), offsets[1:] - 1)
            row = int(np.searchsorted(offsets, breaks[0], side="right")) - 1
            (pair,) = pairs.slice(row, row + 1)
            raise BadRecord(
                f"{brief(pair)} holds a line end, which text cannot. {USE_PARQUET}", row
            )
        self._flaw = self._flaw or _flaw(pairs, self._separator)
        self._stream.write(self._compressor.compress(data.data))

    def finish(self) -> Layout:
        self._stream.write(self._compressor.flush())
        return Layout(frozenset(self._types), self._flaw)


def _flaw(pairs: Pairs, separator: bytes) -> str | None:
    keys, values = _present(pairs.keys), _present(pairs.values)
    fields = keys + values
    if not all(field.type in _READABLE or _mixed_numbers(field) for field in fields):
        return "it holds mixed types, or more than text, numbers, dates and tuples of them"
    # Only a whole value may be missing, as its separator is then missing too.
    lone_value = keys and len(values) == 1 and not columns.is_tuple(pairs.values.type)
    checked = keys if lone_value else fields
    if any(field.null_count and field.type != pa.null() for field in checked):
        return "it holds None beside other values"
    if fields[1:] and not separator:
        return "its separator is empty"
    if any(_is_cut_short(field, separator) for field in (keys if lone_value else fields[:-1])):
        return "a field holds the separator"
    return None


def _is_cut_short(field: Array, separator: bytes) -> bool:
    """Whether a reader would find the separator before the end of one of these fields."""
    if not is_text(field.type) and separator[0] not in _SCALAR_BYTES:
        return False
    text = as_text(field)
    if not (text_buffers(text)[0] == separator[0]).any():
        return False
    # The separator is appended because a match may begin in the field: "a:" before "::".
    found = pc.find_substring(joined([text, separator]), separator)
    return bool(pc.any(pc.less(found, pc.binary_length(text))).as_py())


def _present(column: Array) -> list[Array]:
    return [] if column.type == pa.null() else columns.leaves(column)


def _mixed_numbers(column: Array) -> bool:
    """Integers of any size among floats, which their text tells apart."""
    return column.type == columns.OBJECT and set(map(type, columns.to_python(column))) <= {
        int,
        float,
    }
