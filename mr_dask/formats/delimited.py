"""CSV and TSV with a header."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pyarrow as pa

from mr_dask.config import parse_size
from mr_dask.errors import brief
from mr_dask.formats.base import Piece, Reading
from mr_dask.formats.blocks import read_blocks
from mr_dask.formats.cells import MISQUOTED, Rows
from mr_dask.formats.lines import Lines
from mr_dask.formats.quoting import LONGEST_QUOTED, Dialect, check_separator
from mr_dask.formats.rows import read_rows
from mr_dask.formats.top import Top
from mr_dask.records import Batch, Numbers
from mr_dask.records.nested import row_values


@dataclass(frozen=True)
class _Header:
    dialect: Dialect
    line: int
    offset: int
    titles: list[str]
    is_misquoted: bool

    @property
    def is_cut(self) -> bool:
        return len(self.titles) > 1 and not self.is_misquoted

    @property
    def named(self) -> list[str]:
        """The titles, less the empty ones that a spreadsheet leaves at the end."""
        count = max((at + 1 for at, title in enumerate(self.titles) if title), default=1)
        return self.titles[:count]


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
        top = Top(piece, reading.encoding)
        if (header := self._header(top)) is None:
            deque(read_blocks(piece, reading), 0)  # The lines are empty, but must be counted.
            return
        if problem := self._problem(header):
            raise top.failure(header.line, problem)
        places = {title: place for place, title in enumerate(header.named)}
        columns = {title: places[title] for title in self.columns or places}
        for rows in read_rows(piece, reading, header.dialect):
            yield _batch(rows, header, columns, reading, picked=bool(self.columns))

    def _header(self, top: Top) -> _Header | None:
        """The header also shows if the file has another separator, or a space after each."""
        separator = self.separator or self.usual_separator
        dialect = Dialect(separator, quotes=self.quotes, longest=int(self.longest))
        if (header := _first_record(top, dialect)) is None:
            return None
        above = -1
        if hint := re.fullmatch(r'sep=([^"\r\n])', separator.join(header.titles)):  # For Excel.
            above, dialect = header.line, replace(dialect, separator=self.separator or hint[1])
            if (header := _first_record(top, dialect, above)) is None:
                return None
        elif not header.is_cut and not self.separator:
            others = (it for it in ",\t;，|" if it in "".join(header.titles))
            tries = (_first_record(top, replace(dialect, separator=it)) for it in others)
            header = next((it for it in tries if it and it.is_cut), header)
        if header.titles[1:] and all(title.startswith(" ") for title in header.titles[1:]):
            return _first_record(top, replace(header.dialect, padded=True), above)
        return header

    def _problem(self, header: _Header) -> str | None:
        if header.is_misquoted:
            return MISQUOTED
        counts, shown = Counter(header.named), brief(header.titles)
        for title in self.columns or counts:
            if not counts[title]:
                return f"the header has no column {brief(title)}, only {shown}"
            if counts[title] > 1:
                return (
                    f"the first record, {shown}, is the header, but has the title {brief(title)} "
                    "more than once. Change it, or pick the other titles with columns="
                )
        return None


@dataclass(frozen=True, kw_only=True)
class Tsv(Csv):
    """As `Csv`, with tabs."""

    usual_separator: ClassVar[str] = "\t"


def _first_record(top: Top, dialect: Dialect, above: int = -1) -> _Header | None:
    """The first record that is not empty, below the line `above`."""
    for some, reading in top.tries():
        with closing(read_rows(some, reading, dialect)) as found:
            for rows in found:
                if not (wanted := _has_text(rows, dialect) & (rows.records.numbers > above)).any():
                    continue
                row = int(wanted.argmax())
                line, offset = int(rows.records.numbers[row]), int(rows.records.offsets[row])
                top.check_above(line)
                (titles,) = rows.texts(row, row + 1)
                return _Header(dialect, line, offset, titles, row in rows.misquoted)
    top.check_above(reading.lines)
    return None


def _has_text(rows: Rows, dialect: Dialect) -> Numbers:
    """Which records are more than separators, as a spreadsheet's empty rows are not."""
    found: Numbers = rows.records.lines.lengths > (rows.counts - 1) * len(
        dialect.separator.encode()
    )
    return found


def _batch(
    rows: Rows, header: _Header, columns: dict[str, int], reading: Reading, picked: bool
) -> Batch:
    records, width = rows.records, len(header.titles)
    wanted = (records.offsets > header.offset) & _has_text(rows, header.dialect)
    bad = rows.counts != width
    if len(header.named) < width and not picked:
        bad |= rows.filled > len(header.named)
    bad[rows.misquoted] = True
    misquoted = set(rows.misquoted.tolist())
    for row in np.flatnonzero(wanted & bad).tolist():
        if (text := records.lines.bytes_at(row)).strip():
            reason = (
                f"this record has {rows.counts[row]} cell(s), but the header in line "
                f"{header.line + 1} has {width}"
            )
            if rows.counts[row] == width:
                reason = (
                    f"column {rows.filled[row]} is filled, but has no title in the header. Give it "
                    "one, or pick the others with columns="
                )
            reading.reject(
                int(records.numbers[row]), text, MISQUOTED if row in misquoted else reason
            )
    firsts = None
    if not (good := wanted & ~bad).all():
        records, firsts = records[good], rows.firsts[good]
    cells = [rows.column(place, firsts).to_arrow() for place in columns.values()]
    values = row_values(pa.StructArray.from_arrays(cells, list(columns)))
    return Batch(records.offsets, values, records.numbers, records.lines)
