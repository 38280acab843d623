"""Fields at fixed places in a line."""

import re

import numpy as np

from mr_dask.errors import BadRecord, brief
from mr_dask.parse.text import Text, spans_of
from mr_dask.records import Array, Numbers, Spans, from_python, to_arrow, to_python
from mr_dask.records.arrays import text_array, windows


class FixedWidth:
    """Lines whose fields are at the character positions `[start:stop]`, from 0.

    A line that ends before a field does is a `BadRecord`.

    >>> import pyarrow as pa
    >>> lines = FixedWidth(pa.array(["1950+0022 A", "1951-0011 B"]))
    >>> lines.text(0, 4).to_pylist(), lines.integers(4, 9).tolist(), lines.is_one_of(10, "AC")
    (['1950', '1951'], [22, -11], array([ True, False]))
    """

    def __init__(self, text: Text) -> None:
        self._lines = lines = spans_of(text)
        self._lengths = lines.lengths
        self._decoded: list[str] | None = None
        if (
            len(lines)
            and lines.decoded
            and lines.data[lines.starts[0] : lines.ends[-1]].max(initial=0) > 127
        ):
            # Bytes and characters part ways, so each character outside ASCII becomes one "?".
            self._decoded = to_python(lines.to_arrow())
            self._lengths = np.array(list(map(len, self._decoded)))
            data = np.frombuffer("".join(self._decoded).encode("ascii", "replace"), np.uint8)
            ends = np.cumsum(self._lengths)
            self._lines = Spans(data, ends - self._lengths, ends)

    def _bytes(self, start: int, stop: int) -> Numbers:
        """A row of bytes for each line."""
        if not 0 <= start < stop:
            raise ValueError(f"[{start}:{stop}] is no field")
        if not len(self._lines):
            return np.empty((0, stop - start), np.uint8)
        if self._lengths.min() < stop:
            row = int((self._lengths < stop).argmax())
            length = self._lengths[row]
            raise BadRecord(f"the line has {length} characters, too few for [{start}:{stop}]", row)
        cells: Numbers = windows(self._lines.data, f"V{stop - start}")[self._lines.starts + start]
        return cells.view(np.uint8).reshape(-1, stop - start)

    def text(self, start: int, stop: int, where: Numbers | None = None) -> Array:
        """The field as an Arrow array: of all lines, or of those that `where` is true for."""
        cells = self._bytes(start, stop)
        if self._decoded is not None:
            fields = from_python([line[start:stop] for line in self._decoded])
            return fields if where is None else fields.filter(to_arrow(where))
        cells = cells if where is None else cells.compress(where, axis=0)
        offsets = np.arange(0, cells.size + 1, stop - start)
        return text_array(cells.ravel(), offsets, self._lines.decoded)

    def integers(self, start: int, stop: int) -> Numbers:
        """The field as a NumPy array. It is digits, after a sign or none, and may have padding."""
        places = np.ascontiguousarray(self._bytes(start, stop).T)
        digits = places - np.uint8(ord("0"))
        negative = places[0] == ord("-")
        if len(places) > 1:
            digits[0][negative | (places[0] == ord("+"))] = 0
        numbers = np.zeros(len(self._lines), np.int64)
        for place in digits:
            numbers *= 10
            numbers += place
        np.negative(numbers, out=numbers, where=negative)
        for row in np.flatnonzero((digits > 9).any(axis=0) | (len(places) > 18)).tolist():
            field = places[:, row].tobytes()
            if not re.fullmatch(rb" *[+-]?0*\d{1,18} *", field):
                shown = brief(self.text(start, stop)[row].as_py())
                raise BadRecord(f"{shown} at [{start}:{stop}] is not a whole number", row)
            numbers[row] = int(field)
        return numbers

    def is_one_of(self, position: int, characters: str) -> Numbers:
        """Whether each line has one of these characters at the position."""
        found = self._bytes(position, position + 1).ravel()
        if self._decoded is not None:
            return np.array([line[position] in characters for line in self._decoded])
        wanted = np.zeros(256, bool)
        wanted[list(characters.encode("ascii", "ignore"))] = True
        return wanted.take(found)
