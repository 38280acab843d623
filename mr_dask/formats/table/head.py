"""The start of a table: its separator, its titles and its header.

Every task reads the same first lines of its file, so all of them come to the same conclusion.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from mr_dask.formats.blocks import Block
from mr_dask.formats.quoting import Dialect
from mr_dask.formats.rows import whole_rows
from mr_dask.formats.table import titles
from mr_dask.formats.table.options import SEPARATORS, Options
from mr_dask.parse.numeric import is_ambiguous, number_or_nan

_MOST_TITLES = 20
_has_digit = re.compile(r"\d").search
_has_separator = re.compile("[,;，]").search


class Unclear(Exception):
    """The file can be read in more ways than one, or in none. `line` counts from 0."""

    def __init__(self, line: int, reason: str) -> None:
        self.line, self.reason = line, reason


def is_number(cell: str) -> bool:
    return bool(_has_digit(cell)) and (not math.isnan(number_or_nan(cell)) or is_ambiguous(cell))


@dataclass(frozen=True)
class Row:
    """A row that is not empty. `count` includes the empty cells at its end, and `cells` do not."""

    line: int
    offset: int
    text: str
    cells: list[str]
    count: int

    @cached_property
    def numbers(self) -> list[int]:
        """The places of the cells that are numbers."""
        return [place for place, cell in enumerate(self.cells) if is_number(cell)]

    @property
    def is_triples(self) -> bool:
        """Whether it is a key, a word and a number, twice or more."""
        count = len(self.cells)
        if count < 6 or count % 3:
            return False
        return [place for place in self.numbers if place % 3] == list(range(2, count, 3))

    @property
    def is_one_cell(self) -> bool:
        return sum(map(bool, self.cells)) == 1


@dataclass(frozen=True)
class Head:
    """The first rows, as one separator cuts them."""

    dialect: Dialect
    titles: list[Row]
    header: Row | None
    body: list[Row]

    @cached_property
    def records(self) -> list[Row]:
        """The rows that look like records."""
        rows = [row for row in self.body if row.numbers and not row.is_one_cell]
        if not self.dialect.by_blanks:
            return rows
        return [row for row in rows if not _holds_other_separators(row)]

    @cached_property
    def fit(self) -> tuple[int, int]:
        """How many rows agree on their number of cells, and how many have several cells."""
        filled = Counter(3 if row.is_triples else len(row.cells) for row in self.records)
        counts = Counter(row.count for row in self.records)
        agreeing = max([0, *filled.values(), *counts.values()])
        return agreeing + bool(self.header), sum(not row.is_one_cell for row in self.body)


def _holds_other_separators(row: Row) -> bool:
    if not _has_separator(row.text) or '"' in row.text:
        return False
    return any(_has_separator(cell) and not is_number(cell) for cell in row.cells)


def read_head(lines: Sequence[Block], options: Options) -> Head:
    """The lines as cut by the separator that makes the most of them into records."""
    text = b"".join(b.lines.data[b.lines.starts[0] : b.lines.ends[-1]].tobytes() for b in lines)
    present = [it for it in SEPARATORS if it == " " or it.encode() in text]
    heads = {it: _cut(lines, it, options) for it in options.separator or present}
    best = max(heads.values(), key=lambda head: head.fit)
    if len(heads) > 1 and not best.header:
        return _second_thoughts(best, heads)
    return best


def _second_thoughts(best: Head, heads: dict[str, Head]) -> Head:
    """Without a header, spaces and another separator may both make sense of every row."""
    spaces, rows = heads[" "], best.records
    mark = best.dialect.separator
    if mark in ",，" and spaces.records and spaces.fit[0] == best.fit[0]:
        first = spaces.records[0]
        if len(first.cells) == 3 and len({row.cells[0] for row in spaces.records}) > 1:
            return spaces
        raise Unclear(
            first.line,
            "the comma could be the separator or the decimal mark. Use --separator "
            f"{SEPARATORS[mark]} or --separator space",
        )
    if best is spaces and (tabs := heads.get("\t")) and len(tabs.records) > 1:
        strays = [row for row in tabs.titles if row.line in {it.line for it in rows}]
        if tabs.fit[0] == len(tabs.body) and strays:
            raise Unclear(
                strays[0].line,
                "the lines below have tabs, so this one could be a title or a record. Use "
                "--separator tab for a title, or --separator space for a record",
            )
    return best


def _cut(lines: Sequence[Block], separator: str, options: Options) -> Head:
    dialect = Dialect(separator, padded=True)
    rows = []
    if found := whole_rows(lines, dialect):
        records = found.records
        places = zip(records.numbers.tolist(), records.offsets.tolist(), strict=True)
        facts = zip(places, found.texts(0, len(found)), found.filled.tolist(), strict=True)
        for number, ((line, offset), cells, filled) in enumerate(facts):
            if filled:
                text = records.lines.bytes_at(number).decode()
                rows.append(Row(line, offset, text, cells[:filled], len(cells)))
    if options.header is not False and (at := _header_place(rows, options)) is not None:
        return Head(dialect, rows[:at], rows[at], rows[at + 1 :])
    leading = enumerate(rows[: _MOST_TITLES + 1])
    at = next((i for i, row in leading if not row.is_one_cell or _is_stray(row, rows)), 0)
    return Head(dialect, rows[:at], None, rows[at:])


def _is_stray(row: Row, rows: list[Row]) -> bool:
    """Whether a line of one cell is a record with no value or another separator.

    It is if its words come again in the records, or are as many as theirs and have no spaces.
    """
    if any(other.cells[0] == row.cells[0] != "" for other in rows if not other.is_one_cell):
        return True
    *words, last = re.split(r"[\s,;，]+", row.text.strip())
    if not is_number(last):
        return False
    others = [other for other in rows if len(other.cells) == len(words) + 1 > 1]
    if others and " " not in row.text:
        return True
    return any(a == b for other in others for a, b in zip(words, other.cells, strict=False))


def _recurs(row: Row, place: int, rows: list[Row]) -> bool:
    """Whether records have the same word in this column, as in `Ann,student,absent`."""
    return any(it.numbers and it.cells[place : place + 1] == [row.cells[place]] for it in rows)


def _header_place(rows: list[Row], options: Options) -> int | None:
    widths = Counter(len(row.cells) for row in rows if row.numbers and not row.is_one_cell)
    width = max(widths, key=widths.__getitem__, default=2)
    named = [options.key_column, *(options.value_columns or ())]
    asked = {titles.folded(it) for it in named if isinstance(it, str) and not it.isdecimal()}
    ranks: dict[int, tuple[bool, int]] = {}
    for place, row in enumerate(rows[: _MOST_TITLES + 1]):
        if row.is_one_cell:
            continue
        if asked and asked <= set(map(titles.folded, row.cells)):
            return place
        if row.numbers and ranks:
            break
        if not row.numbers:
            has_value = any(titles.mentions(cell, options.value_words) for cell in row.cells)
            has_key = titles.mentions if has_value else titles.says
            keys = [at for at, cell in enumerate(row.cells) if has_key(cell, options.key_words)]
            if keys and (has_value or not _recurs(row, keys[0], rows)):
                # A title such as "Student scores" looks like a header too.
                ranks[place] = len(row.cells) >= width, place if has_value else -place - 1
    if not options.header:
        return max(ranks, key=ranks.__getitem__, default=None)
    # The flag is for headers that are not known by their words.
    wide = (i for i, row in enumerate(rows) if not row.is_one_cell and row.count >= width)
    return max(ranks, key=ranks.__getitem__, default=next(wide, None))
