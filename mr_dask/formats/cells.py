"""Records of delimited text, cut into cells."""

from dataclasses import dataclass, replace

import numpy as np

from mr_dask.formats.blocks import Block
from mr_dask.formats.quoting import QUOTE, WINDOW, Scan
from mr_dask.records import Numbers, Spans, to_python
from mr_dask.records.caching import cached_property

MISQUOTED = (
    "text follows a closing quote. Is a quote left open? A cell that starts with a quote ends "
    'with one, and has "" for each quote in it'
)


@dataclass(frozen=True)
class Rows:
    """Records and their cells, which are unquoted. Row `i` has `counts[i]` from `firsts[i]` on.

    `width` is the count that all rows have, or 0. `misquoted` lists rows that break the rules.
    """

    text: bytes
    records: Block
    cells: Spans
    firsts: Numbers
    counts: Numbers
    width: int
    misquoted: Numbers

    def __len__(self) -> int:
        return len(self.firsts)

    def column(self, number: int, firsts: Numbers | None = None) -> Spans:
        """A cell of each row, which needs a `width`, or of the rows that start at `firsts`."""
        if firsts is None:
            return self.cells[number :: self.width]
        return self.cells[firsts + number]

    @cached_property
    def filled(self) -> Numbers:
        """How many cells each row has, less the empty ones at its end."""
        places = np.arange(len(self.cells) + 1)
        places[1:] *= self.cells.ends > self.cells.starts
        ends = np.maximum.accumulate(places)[self.firsts + self.counts]
        filled: Numbers = np.maximum(ends - self.firsts, 0)
        return filled

    def texts(self, start: int, stop: int) -> list[list[str]]:
        """The cells of some rows, for Python."""
        firsts, counts = self.firsts[start:stop], self.counts[start:stop]
        cells = to_python(self.cells[firsts[0] : firsts[-1] + counts[-1]].to_arrow())
        places = zip((firsts - firsts[0]).tolist(), counts.tolist(), strict=True)
        return [cells[first : first + count] for first, count in places]


def cut(scan: Scan, records: Block) -> Rows:
    """The cells of the records with which the scanned text starts."""
    lines, data = records.lines, scan.data
    marks = scan.separators[: lines.ends[-1] + 1]
    marks[lines.ends] = True
    ends = np.flatnonzero(marks)
    starts = np.empty_like(ends)
    np.add(ends[:-1], scan.separator_size, out=starts[1:])
    width = len(ends) // len(lines)
    if np.array_equal(ends[width - 1 :: width], lines.ends):
        starts[::width] = lines.starts
        bounds: Numbers = np.arange(0, len(ends) + 1, width)
    else:
        closers = data[ends]
        width, bounds = 0, np.append(0, np.flatnonzero((closers == 10) | (closers == 13)) + 1)
        starts[bounds[:-1]] = lines.starts
    if scan.dialect.by_blanks and not (kept := ends > starts).all():
        places = np.flatnonzero(kept)
        starts, ends = starts[places], ends[places]
        width, bounds = 0, np.append(np.int64(0), np.cumsum(kept, dtype=np.int32))[bounds]
    cells, misquoted = _trimmed(scan, Spans(data, starts, ends)), np.empty(0, np.int64)
    if scan.quote_count:
        cells, broken = _unquoted(scan, cells, len(marks))
        misquoted = np.unique(np.searchsorted(bounds, broken, "right") - 1)
    return Rows(scan.text, records, cells, bounds[:-1], np.diff(bounds), width, misquoted)


def _trimmed(scan: Scan, cells: Spans) -> Spans:
    if scan.padding is None:
        return cells
    starts = scan.past_padding(cells.starts, 1)
    return cells.between(starts, np.maximum(scan.past_padding(cells.ends - 1, -1) + 1, starts))


def _unquoted(scan: Scan, cells: Spans, size: int) -> tuple[Spans, Numbers]:
    """The cells without their quoting, and the numbers of those that break its rules.

    The cells lie in the first `size` bytes.
    """
    data, starts, ends = cells.data, cells.starts, cells.ends
    opened = data[starts] == QUOTE
    closed = opened & (data[ends - 1] == QUOTE) & (ends - starts > 1)
    inner = _trimmed(scan, cells.between(starts + closed, ends - closed))
    if scan.quote_count - scan.text.count(QUOTE, size) == 2 * np.count_nonzero(closed):
        return inner, np.empty(0, np.int64)
    enclosing = np.column_stack([starts[closed], ends[closed] - 1]).ravel()
    # Within a closed cell, every second quote must follow another. Those leave the buffer.
    sound, counts, undoubled = closed.copy(), np.zeros(len(cells), np.int64), bytearray()
    for at in range(0, size, WINDOW):
        window = data[at : min(at + WINDOW, size)]
        is_inner = window == QUOTE
        low, high = np.searchsorted(enclosing, [at, at + len(window)])
        is_inner[enclosing[low:high] - at] = False
        quotes = np.flatnonzero(is_inner) + at
        owners = np.searchsorted(starts, quotes, "right") - 1
        if not (kept := closed[owners]).all():
            quotes, owners = quotes[kept], owners[kept]
        first = owners[0] if len(owners) else 0
        found = np.bincount(owners - first)
        seen = counts[first : first + len(found)]
        ranks = np.arange(len(quotes)) + np.repeat(seen + found - np.cumsum(found), found)
        seconds = np.flatnonzero(ranks & 1 == 1)
        sound[owners[seconds][data[quotes[seconds] - 1] != QUOTE]] = False
        seen += found
        undoubled += np.delete(window, quotes[seconds] - at).data
    lost = counts >> 1
    moved = np.cumsum(lost)
    inner = inner.between(inner.starts - moved + lost, inner.ends - moved)
    broken = np.flatnonzero(opened & ~(sound & (counts & 1 == 0)))
    return replace(inner, data=np.frombuffer(undoubled, np.uint8)), broken
