"""CSV and TSV with a header."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from mr_dask.config import parse_size
from mr_dask.errors import brief
from mr_dask.formats.base import Piece, Reading
from mr_dask.formats.cells import MISQUOTED, Rows
from mr_dask.formats.lines import Lines
from mr_dask.formats.quoting import LONGEST_QUOTED, Dialect, check_separator
from mr_dask.formats.rows import read_rows
from mr_dask.formats.top import Top
from mr_dask.records import Batch
from mr_dask.records.columns import is_tuple


@dataclass(frozen=True)
class _Header:
    offset: int
    width: int
    columns: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class Csv(Lines):
    """The key is a record's byte offset, the value a dict of its cells, as text, by title.

    `columns` picks titles. Without `quotes`, a quote is text like any other. `longest` limits a
    record that has line breaks in it.
    """

    columns: Sequence[str] | None = None
    separator: str | None = None
    quotes: bool = True
    longest: int | str = LONGEST_QUOTED
    usual_separator: ClassVar[str] = ","

    def __post_init__(self) -> None:
        check_separator(self.separator)
        object.__setattr__(self, "longest", parse_size(self.longest))
        if self.columns is not None and (isinstance(self.columns, str) or not len(self.columns)):
            raise TypeError(f"columns is a list of titles, not {self.columns!r}")
        if not self.decode:
            raise ValueError("CSV and TSV are always decoded: use encoding='latin-1' for any bytes")

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        separator = self.separator or self.usual_separator
        dialect = Dialect(separator, quotes=self.quotes, longest=int(self.longest))
        header = self._header(piece, dialect, reading.encoding)
        for rows in read_rows(piece, reading, dialect):
            if header:
                yield _batch(rows, header, reading)

    def _header(self, piece: Piece, dialect: Dialect, encoding: str) -> _Header | None:
        """The file's first record, if it has one."""
        top = Top(piece, encoding)
        for some, reading in top.tries():
            with closing(read_rows(some, reading, dialect)) as found:
                if rows := next((it for it in found if it.records.lines.lengths.any()), None):
                    break
        else:
            top.check_above(reading.lines)
            return None
        row = int((rows.records.lines.lengths > 0).argmax())
        line = int(rows.records.numbers[row])
        top.check_above(line)
        (titles,) = rows.texts(row, row + 1)
        if problem := MISQUOTED if row in rows.misquoted else self._problem(titles):
            raise top.failure(line, problem)
        places = {title: place for place, title in enumerate(titles)}
        columns = {title: places[title] for title in self.columns or titles}
        return _Header(int(rows.records.offsets[row]), len(titles), columns)

    def _problem(self, titles: list[str]) -> str | None:
        if len(titles) == 1 and not self.separator:
            for other in ",\t;，|".replace(self.usual_separator, ""):
                if other in titles[0]:
                    return (
                        f"the header {brief(titles[0])} has no {self.usual_separator!r} in it. "
                        f"Name the separator, as in Input(..., separator={other!r})"
                    )
        counts = Counter(titles)
        for title in self.columns or titles:
            if not counts[title]:
                return f"the header has no column {brief(title)}, only {brief(titles)}"
            if counts[title] > 1:
                return (
                    f"the header {brief(titles)} has the title {brief(title)} more than once. "
                    "Rename one, or pick the others with columns="
                )
        return None


@dataclass(frozen=True, kw_only=True)
class Tsv(Csv):
    """As `Csv`, with tabs."""

    usual_separator: ClassVar[str] = "\t"


def _batch(rows: Rows, header: _Header, reading: Reading) -> Batch:
    records = rows.records
    wanted = (records.offsets > header.offset) & (records.lines.lengths > 0)
    bad = rows.counts != header.width
    bad[rows.misquoted] = True
    misquoted = set(rows.misquoted.tolist())
    for row in np.flatnonzero(wanted & bad).tolist():
        ragged = f"the header has {header.width} cells, and this record has {rows.counts[row]}"
        reason = MISQUOTED if row in misquoted else ragged
        reading.reject(int(records.numbers[row]), records.lines.bytes_at(row), reason)
    firsts = None
    if not (good := wanted & ~bad).all():
        records, firsts = records[good], rows.firsts[good]
    cells = [rows.column(place, firsts).to_arrow() for place in header.columns.values()]
    values = pa.StructArray.from_arrays(cells, list(header.columns))
    if is_tuple(values.type):  # The titles are 0, 1 and so on, as pandas may write them.
        values = values.to_pylist()
    return Batch(records.offsets, values, records.numbers, records.lines)
