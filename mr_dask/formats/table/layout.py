"""Which columns of a table hold the keys and the values."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from mr_dask.errors import brief
from mr_dask.formats.quoting import Dialect, StrayQuotes
from mr_dask.formats.table import titles
from mr_dask.formats.table.head import Head, Row, Unclear
from mr_dask.formats.table.options import Options
from mr_dask.parse.numeric import DecimalMark, is_ambiguous

_is_year = re.compile(r"(19|20)\d\d").fullmatch


@dataclass(frozen=True)
class Layout:
    """Columns count from 0. A record has `least` cells or more, and nothing past `width`.

    Records start at the offset `start`. A number in one of the columns `wordy` would have changed
    the choice of `values`. With `point_is_doubtful`, `1.234` stands among decimal commas.
    """

    dialect: Dialect
    start: int
    header: list[str] | None
    key: int
    values: tuple[int, ...]
    least: int
    width: int
    wordy: tuple[int, ...]
    decimal: DecimalMark
    point_is_doubtful: bool
    notes: tuple[tuple[int, str], ...]
    #: A sentence for the job's summary.
    columns_used: str

    @property
    def takes_triples(self) -> bool:
        return (self.width, self.key, self.values) == (3, 0, (2,))


def find_layout(head: Head, options: Options) -> Layout:
    columns = _Columns(head, options)
    key = columns.key()
    values, guessed = columns.values(key)
    if key in values:
        raise Unclear(
            columns.line,
            f"column {key + 1} cannot hold both the {options.key} and the {options.value}. Use "
            f"{options.key_flag} and {options.value_flag}",
        )
    columns.check_first_rows(key, values)
    last, width, header = max(key, *values), columns.width, head.header
    # Had a short row lost a cell in its middle, a later number would pass for the value.
    least = columns.filled if max(columns.numeric, default=0) > last else last + 1
    untitled = range(len(header.cells) if header else width, width)
    others = range(0 if header else key, width) if guessed else untitled
    wordy = tuple(place for place in others if place != key and place not in values)
    cells = [row.cells[at] for row in columns.rows for at in values if at < len(row.cells)]
    commas = any(re.fullmatch(r"[+-]?\d*,\d+", it) and not is_ambiguous(it) for it in cells)
    notes = [(row.line, f"skipped the title {brief(row.text)}") for row in head.titles]
    dialect = head.dialect
    if dialect.separator == "\t":
        remedy = "Remove a stray quote, or the line breaks from a quoted cell"
        dialect = replace(dialect, stray_quotes=StrayQuotes(width, remedy))
    start = header.offset + 1 if header else head.body[0].offset
    return Layout(
        dialect=dialect,
        start=start,
        header=header.cells if header else None,
        key=key,
        values=values,
        least=max(least, last + 1),
        width=width,
        wordy=wordy,
        decimal=options.decimal or "either",
        point_is_doubtful=commas and not options.decimal,
        notes=tuple(notes),
        columns_used=(
            f"Took {columns.shown([key])} for the {options.key}, and {columns.shown(values)} for "
            f"the {options.value}."
        ),
    )


def _commonest(counts: Iterable[int]) -> int:
    return Counter(counts).most_common(1)[0][0]


class _Columns:
    def __init__(self, head: Head, options: Options) -> None:
        self._head, self._options = head, options
        header = head.header
        self._titles = header.cells if header else []
        self.line = (header or head.body[0]).line
        rows = head.records or head.body
        triples = not options.value_columns and any(row.is_triples for row in rows)
        if triples := triples and len(self._titles) in (0, 3):
            rows = [replace(r, cells=r.cells[:3], count=3) if r.is_triples else r for r in rows]
        self.filled = len(self._titles) or _commonest(len(row.cells) for row in rows)
        self.width = header.count if header else _commonest(row.count for row in rows)
        self.width = 3 if triples and self.filled == 3 else max(self.width, self.filled, 2)
        self.rows = [r for r in rows if len(r.cells) == self.filled or r.count == self.width]
        #: The columns that hold a number, each with the first row in which it does.
        self.numeric = {at: row for row in reversed(self.rows) for at in row.numbers}
        self._used = sorted({at for row in self.rows for at, cell in enumerate(row.cells) if cell})

    def shown(self, places: Sequence[int]) -> str:
        titled = len(self._titles)
        names = [
            f"{at + 1} ({brief(self._titles[at])})" if at < titled else at + 1 for at in places
        ]
        more = ", ..." * (len(names) > 12)
        return f"column{'s' * (len(names) > 1)} {', '.join(map(str, names[:12]))}{more}"

    def _titled(self, test: Callable[..., bool], words: Sequence[str]) -> list[int]:
        return [at for at, title in enumerate(self._titles) if test(title, words)]

    def _named(self, column: int | str, flag: str) -> int:
        name = titles.folded(str(column))
        if name.isdecimal() and 1 <= int(name) <= self.width:
            return int(name) - 1
        places = [at for at, title in enumerate(self._titles) if titles.folded(title) == name]
        if len(places) == 1:
            return places[0]
        there = self.shown(range(max(self.filled, 1))) + ", and no header" * (not self._titles)
        problem = "more than one column" if places else "no column"
        raise Unclear(self.line, f"{flag} {brief(column)} names {problem}. The file has {there}")

    def key(self) -> int:
        options = self._options
        if options.key_column is not None:
            return self._named(options.key_column, options.key_flag)
        first = self._used[0] if self._used else 0
        if not self._titles:
            if first and len(self._used) == 2:
                raise Unclear(
                    self.line,
                    f"column 1 is empty. If the {options.key}s are in column {first + 1}, use "
                    f"{options.key_flag} {first + 1}",
                )
            return first
        texts = [at for at in self._used if at not in self.numeric]
        places = self._titled(titles.says, options.key_words)
        if not places:
            places = self._titled(titles.mentions, options.key_words)
            # "Course name" is no student's name. It must be the only column that could be.
            places = (texts or places) if places else [first]
            if first in self.numeric and places == [first] and texts:
                places += texts
        if len(places) > 1:
            raise Unclear(
                self.line,
                f"the {options.key} could be in any of {self.shown(places)}. Say which, as in "
                f"{options.key_flag} {places[-1 if places[0] in self.numeric else 0] + 1}",
            )
        return places[0]

    def values(self, key: int) -> tuple[tuple[int, ...], bool]:
        """The columns, and whether they were picked only because no other holds a number."""
        options = self._options
        if options.value_columns:
            named = [self._named(it, options.value_flag) for it in options.value_columns]
            return tuple(dict.fromkeys(named)), False
        places = self._titled(titles.says, options.value_words)
        if len(places) > 1:  # A column of letter grades is no rival.
            places = [at for at in places if self._has_digits(at)] or places
        if len(places) == 1:
            if rivals := self._rivals(places[0], key):
                raise self._ask_for_values(sorted([*places, *rivals]), example=rivals[-1:])
            return (places[0],), False
        fitting = places
        if not places:
            hinted = set(self._titled(titles.mentions, options.value_words)) - {key}
            after = {at for at in self.numeric if at > key or (self._titles and at < key)}
            places = sorted(hinted | after)
            if len(hinted) == 1 and all(self._is_label(at) for at in after - hinted):
                return tuple(hinted), False
        if len(places) > 1 or any(map(self._is_label, places)):
            # Of several titles that fit, one is likelier to be wanted than their mixture.
            raise self._ask_for_values(places, example=fitting[-1:])
        return (places[0] if places else max(self.filled - 1, 1),), True

    def _rivals(self, place: int, key: int) -> list[int]:
        """Other columns of numbers that could be meant, although the title of `place` fits."""
        options = self._options
        others = set(self.numeric) - {place, key}
        if not titles.says(self._titles[place], options.vague_words):
            others &= set(self._titled(titles.mentions, options.value_words))
        return [at for at in sorted(others) if not self._is_label(at)]

    def _has_digits(self, place: int) -> bool:
        return any(re.search(r"\d", "".join(row.cells[place : place + 1])) for row in self.rows)

    def _is_label(self, place: int) -> bool:
        return place < len(self._titles) and titles.is_label(self._titles[place])

    def _ask_for_values(self, places: list[int], example: Sequence[int] = ()) -> Unclear:
        options, line = self._options, self.line
        likely = example or [at for at in places if not self._is_label(at)] or places
        if not self._titles:
            line = max(self.numeric[at].line for at in places)
        return Unclear(
            line,
            f"{self.shown(places)} could hold {options.value}s or other numbers, such as ids. "
            f"Say which are {options.value}s, as in "
            f"{options.value_flag} {','.join(str(at + 1) for at in likely)}",
        )

    def check_first_rows(self, key: int, values: Sequence[int]) -> None:
        """No record may pass for a title, and no header for a record."""
        head, options = self._head, self._options
        if head.header:
            for row in head.titles:
                if self._is_record(row, values):
                    raise Unclear(
                        row.line,
                        f"this line is above the header in line {self.line + 1}, but looks like "
                        "a record. Remove it, or move the header to the top",
                    )
        elif options.header is None:
            first = head.body[0]
            named = any(titles.says(cell, options.key_words) for cell in first.cells[key : key + 1])
            if named and (len(values) > 1 or any(map(_is_year, first.cells))):
                raise Unclear(
                    first.line,
                    "this could be a record, or a header with numbers for titles. Use --header "
                    "or --no-header",
                )

    def _is_record(self, row: Row, values: Sequence[int]) -> bool:
        fits = len(row.cells) <= self.width or row.is_triples
        return fits and not row.is_one_cell and set(values) <= set(row.numbers)
