"""CSV and TSV with a header."""

import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pyarrow as pa

from mr_dask.config import parse_size
from mr_dask.errors import JobFailed, brief
from mr_dask.formats.base import Piece, Reading
from mr_dask.formats.blocks import read_blocks
from mr_dask.formats.cells import MISQUOTED, Rows
from mr_dask.formats.lines import Lines
from mr_dask.formats.quoting import LONGEST_QUOTED, Dialect, StrayQuotes, check_separator
from mr_dask.formats.rows import read_rows
from mr_dask.formats.top import Top
from mr_dask.records import Batch, Numbers
from mr_dask.records.nested import row_values

_SEPARATORS = ",\t;，|"
_SAMPLE_RECORDS = 256
# Each column is an Arrow array in every batch, and costs some 2 KB even if it is empty.
MOST_COLUMNS = 100_000
_SAY_QUOTES = (
    'Use Input(path, format="tsv", quotes=False) if quotes are plain text, or quotes=True if they '
    "enclose cells"
)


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

    `columns` picks titles. With `quotes=False` a quote is text like any other, and with True it
    may enclose a cell. So it may by default, unless that would join lines that look like rows, in
    text that tabs or `|` separate. `longest` limits a record that has line breaks in it.
    """

    columns: Sequence[str] | None = None
    separator: str | None = None
    quotes: bool | None = None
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
        if self.quotes is None and header.dialect.separator in "\t|":
            stray_quotes = StrayQuotes(len(header.titles), _SAY_QUOTES)
            header = replace(header, dialect=replace(header.dialect, stray_quotes=stray_quotes))
        for rows in read_rows(piece, reading, header.dialect):
            yield _batch(rows, header, columns, reading, picked=bool(self.columns))

    def _header(self, top: Top) -> _Header | None:
        """The header also shows if the file has another separator, or a space after each."""
        separator = self.separator or self.usual_separator
        dialect = Dialect(separator, quotes=self.quotes is not False, longest=int(self.longest))
        if (header := _first_record(top, dialect)) is None:
            return None
        above = -1
        if hint := re.fullmatch(r'sep=([^"\r\n])', separator.join(header.titles)):  # For Excel.
            above, dialect = header.line, replace(dialect, separator=self.separator or hint[1])
            if (header := _first_record(top, dialect, above)) is None:
                return None
        elif not self.separator and not (separator == "\t" and header.is_cut):
            header = _best_separated(top, header)
        if header.titles[1:] and all(title.startswith(" ") for title in header.titles[1:]):
            return _first_record(top, replace(header.dialect, padded=True), above)
        return header

    def _problem(self, header: _Header) -> str | None:
        if header.is_misquoted:
            return MISQUOTED
        if len(self.columns or header.named) > MOST_COLUMNS:
            return (
                f"the header is over the limit of {MOST_COLUMNS:,} titles. Pick some with columns="
            )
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


def _best_separated(top: Top, usual: _Header) -> _Header:
    """The header as cut by the separator that fits the first records. A rival is an error."""
    headers, text = [usual], "".join(usual.titles)
    for separator in _SEPARATORS:
        if separator != usual.dialect.separator and separator in text:
            with suppress(JobFailed):  # With the wrong separator, a quote may never close.
                headers += filter(
                    None, [_first_record(top, replace(usual.dialect, separator=separator))]
                )
    headers = [header for header in headers if header.is_cut] or [usual]
    if len(headers) == 1:
        return headers[0]
    fits = [_fitting_records(top, header) for header in headers]
    # A few ragged records must not decide between two separators that both fit the others.
    most = max(fits)
    rivals = [it for it, fit in zip(headers, fits, strict=True) if 2 * fit > most or not most]
    # A quote that is left in a title shows that the separator has cut a quoted title in two.
    quotes = ["".join(header.titles).count('"') for header in rivals]
    best = [header for header, count in zip(rivals, quotes, strict=True) if count == min(quotes)]
    if best[1:] and most:
        first, second = (header.dialect.separator for header in best[:2])
        raise top.failure(
            usual.line,
            f"the separator could be {first!r} or {second!r}, which give the titles "
            f"{brief(best[0].titles)} or {brief(best[1].titles)}. Say which, as in "
            f'Input(path, format="csv", separator={second!r}), or put the line "sep={second}" '
            "at the top of the file",
        )
    return best[0]


def _fitting_records(top: Top, header: _Header) -> int:
    """How many of the first records have as many cells as the header."""
    fits: list[bool] = []
    some, reading = next(top.tries())
    with suppress(JobFailed), closing(read_rows(some, reading, header.dialect)) as found:
        for rows in found:
            is_sound = rows.counts == len(header.titles)
            is_sound[rows.misquoted] = False
            below = (rows.records.offsets > header.offset) & _has_text(rows, header.dialect)
            fits += is_sound[below][:_SAMPLE_RECORDS].tolist()
            if len(fits) >= _SAMPLE_RECORDS:
                break
    return sum(fits[:_SAMPLE_RECORDS])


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
            if len(header.named) == 1:
                reason += f". If line {header.line + 1} is a title above the header, remove it"
            if row in misquoted:
                reason = header.dialect.with_remedy(MISQUOTED)
            reading.reject(int(records.numbers[row]), text, reason)
    firsts = None
    if not (good := wanted & ~bad).all():
        records, firsts = records[good], rows.firsts[good]
    cells = [rows.column(place, firsts).to_arrow() for place in columns.values()]
    values = row_values(pa.StructArray.from_arrays(cells, list(columns)))
    return Batch(records.offsets, values, records.numbers, records.lines)
