"""Keys and values from rows of cells. NumPy finds the bad rows, and Python says why they are."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from mr_dask.errors import brief
from mr_dask.formats.base import Reading
from mr_dask.formats.cells import MISQUOTED, Rows
from mr_dask.formats.table.head import is_number
from mr_dask.formats.table.layout import Layout
from mr_dask.formats.table.options import SEPARATORS, Options
from mr_dask.formats.table.totals import are_totals, is_total
from mr_dask.parse.numeric import DecimalMark, is_ambiguous, number_or_nan, numbers_or_nan
from mr_dask.records import Batch, Numbers, Spans, take

_STARTS_NUMBER = np.zeros(256, bool)
_STARTS_NUMBER[[character.encode()[0] for character in "0123456789+-.,０−"]] = True
_OTHER_SEPARATORS = (",", ";", "，")
_NO_BREAK = "\xa0".encode()
_MARKS: tuple[DecimalMark, ...] = (".", ",")


@dataclass(frozen=True)
class Picker:
    layout: Layout
    options: Options
    reading: Reading

    def batch(self, rows: Rows) -> Batch:
        """A record for each value. A row that is bad anywhere gives none."""
        layout, records = self.layout, rows.records
        owners = firsts = None
        bad = np.zeros(len(rows), bool)
        if rows.width != layout.width or records.offsets[0] < layout.start:
            owners, firsts, bad = self._entries(rows)
        keys = rows.column(layout.key, firsts)
        values = [self._numbers(rows.column(place, firsts)) for place in layout.values]
        wrong = self._bad_keys(keys, rows.text)
        for column in values:
            wrong |= np.isnan(column)
        for place in layout.wordy:
            there = slice(None) if owners is None else np.flatnonzero(rows.counts[owners] > place)
            cells = rows.column(place, None if firsts is None else firsts[there])
            wrong[there] |= _are_numbers(cells)
        bad[wrong if owners is None else owners[wrong]] = True
        bad[rows.misquoted] = True
        if bad.any():
            self._reject(rows, bad)
            good = np.flatnonzero(~(bad if owners is None else bad[owners]))
            owners = good if owners is None else owners[good]
            keys, values = keys[good], [column[good] for column in values]
        records = records if owners is None else records[owners]
        names = keys
        # A no-break space looks like a space, so it must not make one name into two.
        if _NO_BREAK[0] in rows.text and _NO_BREAK in rows.text:
            names = Spans.of(pc.replace_substring(keys.to_arrow(), _NO_BREAK, " "))
        if len(values) == 1:
            return Batch(names, values[0], records.numbers, records.lines)
        each = np.repeat(np.arange(len(keys)), len(values))
        flat, records = np.column_stack(values).ravel(), records[each]
        return Batch(take(names.to_arrow(), each), flat, records.numbers, records.lines)

    def _entries(self, rows: Rows) -> tuple[Numbers, Numbers, Numbers]:
        """The row and the first cell of each entry, and which rows have a wrong count of cells."""
        layout = self.layout
        filled = rows.counts if layout.dialect.by_blanks else rows.filled
        fits = (rows.counts >= layout.least) & (filled <= layout.width)
        wanted = (rows.records.offsets >= layout.start) & (filled > 0)
        if layout.takes_triples and filled.max() > 3:
            times = np.where(filled % 3, fits, filled // 3) * wanted
            owners = np.repeat(np.arange(len(rows)), times)
            within = np.arange(len(owners)) - (np.cumsum(times) - times)[owners]
            return owners, rows.firsts[owners] + 3 * within, wanted & (times == 0)
        owners = np.flatnonzero(wanted & fits)
        return owners, rows.firsts[owners], wanted & ~fits

    def _numbers(self, cells: Spans) -> Numbers:
        found = numbers_or_nan(cells, self.layout.decimal)
        if self.layout.point_is_doubtful:
            point = cells.data.take(cells.ends - 4, mode="clip") == ord(".")
            for row in np.flatnonzero(point).tolist():
                if is_ambiguous(cells.bytes_at(row).decode()):
                    found[row] = np.nan
        return found

    def _bad_keys(self, keys: Spans, text: bytes) -> Numbers:
        """Those that are empty, label totals, or are cut from `Ann, art, 90` at its spaces."""
        bad: Numbers = keys.ends == keys.starts
        if self.options.key_column is None:
            bad |= are_totals(keys)
        if self.layout.dialect.by_blanks and not self.options.separator:
            for mark in (it.encode() for it in _OTHER_SEPARATORS):
                if mark[0] in text:
                    found = keys.data.take(keys.ends - len(mark), mode="clip") == mark[0]
                    for back, byte in enumerate(mark[:0:-1], 1):
                        found &= keys.data.take(keys.ends - back, mode="clip") == byte
                    bad |= found & (keys.lengths >= len(mark))
        return bad

    def _reject(self, rows: Rows, bad: Numbers) -> None:
        layout, records = self.layout, rows.records
        misquoted = set(rows.misquoted.tolist())
        for row in np.flatnonzero(bad & (rows.filled > 0)).tolist():
            (cells,) = rows.texts(row, row + 1)
            count, cells = len(cells), cells[: rows.filled[row]]
            line, offset = int(records.numbers[row]), records.offsets[row]
            # A title may start with a quoted word, but must not swallow the lines below it.
            text = records.lines.bytes_at(row)
            if offset < layout.start and len(text.splitlines()) == 1:
                continue
            if cells == layout.header:  # As in files that were joined with `cat`.
                continue
            reason = MISQUOTED if row in misquoted else self._reason(cells, count)
            if offset == layout.start and not layout.header and not any(map(is_number, cells)):
                reason += ". If this line is a header, use --header"
            self.reading.reject(line, text, reason)

    def _reason(self, cells: list[str], count: int) -> str:
        layout = self.layout
        if layout.takes_triples and len(cells) % 3 == 0:
            entries = [cells[at : at + 3] for at in range(0, len(cells), 3)]
        elif count < layout.least or len(cells) > layout.width:
            return self._ragged(count if count < layout.least else len(cells))
        else:
            entries = [cells + [""] * (layout.width - len(cells))]
        return next(filter(None, map(self._fault, entries)), self._ragged(count))

    def _ragged(self, count: int) -> str:
        layout = self.layout
        separator = layout.dialect.separator
        name = SEPARATORS.get(separator, repr(separator))
        cells = "this line has " + (f"{count} cells" if count > 1 else "one cell")
        if count == 1 and not layout.header and layout.width == 2:
            wanted = f"a record has a {self.options.key} and a {self.options.value}"
        else:
            wanted = f"the {'header has' if layout.header else 'first records have'} {layout.width}"
        advice = "If that is wrong, use --separator"
        if separator == "\t":
            advice = "If tabs and spaces are mixed, use --separator space"
        elif count > layout.width:
            advice = f"Put quotes round a cell that has a {name} in it, or use --separator"
        return f"{cells}, but {wanted}. The separator is taken to be {name}. {advice}"

    def _fault(self, cells: list[str]) -> str | None:
        layout, options = self.layout, self.options
        key = cells[layout.key]
        if is_total(key) and options.key_column is None:
            return (
                f"{brief(key)} looks like a summary of other rows. Remove the row, or skip it with "
                f"--skip-bad-records. If it is a {options.key}, use {options.key_flag} "
                f"{layout.key + 1}"
            )
        for cell in (cells[place] for place in layout.values):
            if is_ambiguous(cell) and not options.decimal:
                if "," in cell or layout.point_is_doubtful:
                    return (
                        f"the {options.value} {brief(cell)} is ambiguous: its mark may be the "
                        "decimal one, or group thousands. Use --decimal comma or --decimal point"
                    )
            elif math.isnan(number_or_nan(cell, layout.decimal)):
                what = f"{brief(cell)} is not a number" if cell else "is empty"
                return f"the {options.value} {what}"
        if not key:
            return f"the {options.key} is empty"
        if (place := next((at for at in layout.wordy if is_number(cells[at])), None)) is not None:
            chosen = ",".join(str(at + 1) for at in layout.values)
            if layout.header and place >= len(layout.header):
                return f"column {place + 1} holds a number, but has no title in the header"
            return (
                f"column {place + 1} holds a number too, unlike in the first records. Say which "
                f"are {options.value}s, as in {options.value_flag} {chosen}"
            )
        if layout.dialect.by_blanks and key.endswith(_OTHER_SEPARATORS):
            return (
                f"the {options.key} {brief(key)} ends in a separator, but other lines have only "
                f"spaces. If it is part of the {options.key}, use --separator space"
            )
        return None


def _are_numbers(cells: Spans) -> Numbers:
    """Few cells of text so much as start as a number does."""
    found: Numbers = _STARTS_NUMBER.take(cells.data.take(cells.starts, mode="clip"))
    if found.any():
        rows = np.flatnonzero(found)
        some = cells[rows]
        readings = [numbers_or_nan(some, mark) for mark in _MARKS]
        found[rows] = ~np.isnan(readings).all(axis=0)
    return found
