"""A piece of a delimited file as rows of cells.

A record belongs to the piece that its first line belongs to. So a reader passes over the lines
that close an earlier piece's quote, and reads past its end to close its own. Lines are counted
as for any text file, and a record has the number of its first.
"""

import codecs
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mr_dask.config import BATCH_BYTES, KB, MB
from mr_dask.errors import JobFailed
from mr_dask.formats import blocks, cells
from mr_dask.formats.base import Piece, Reading
from mr_dask.formats.blocks import Block
from mr_dask.formats.cells import Rows
from mr_dask.formats.quoting import QUOTE, WINDOW, Dialect, Scan
from mr_dask.records import Numbers, Spans
from mr_dask.records.pairs import cuts

# A cell costs some 40 bytes of memory, however short it is.
MOST_SEPARATORS = 1_000_000
# So does each line of a record.
MOST_LINE_BREAKS = 1_000_000


class _Unreadable(Exception):
    """The record is past a limit, or its end is not known, so it cannot be skipped."""

    def __init__(self, line: int, reason: str) -> None:
        self.line, self.reason = int(line), reason


def read_rows(piece: Piece, reading: Reading, dialect: Dialect) -> Generator[Rows]:
    def reject(line: int, record: str | bytes, reason: str) -> None:
        if isinstance(record, bytes) and _scan(record, dialect, reading.encoding).ends_inside:
            raise _Unreadable(line, reason)
        reading.reject(line, record, reason)

    own = replace(reading, reject=reject)
    joiner = _Joiner(dialect, dialect.quotes and _starts_inside(piece, dialect, reading.encoding))
    try:
        for block in _small(blocks.read_blocks(piece, own)):
            reading.lines = own.lines
            yield from joiner.feed(block)
        reading.lines = own.lines
        if joiner.open and piece.end < piece.file.size:
            rest = replace(piece, start=piece.end, end=piece.file.size)
            # It is for the next piece's task to report lines that do not decode.
            quiet = replace(own, reject=lambda *_: None, lines=0)
            for block in _small(blocks.read_blocks(rest, quiet)):
                yield from joiner.close(replace(block, numbers=block.numbers + own.lines))
                if not joiner.open:
                    break
        if joiner.open:
            reason = dialect.with_remedy("a quote in this record is never closed")
            raise _Unreadable(joiner.open[0].numbers[0], reason)
    except _Unreadable as error:
        line = blocks.lines_before(piece, reading.encoding) + error.line + 1
        raise JobFailed(f"{piece.name}:{line}: {error.reason}.") from None


def _small(some: Iterable[Block]) -> Iterator[Block]:
    """The block that holds a very long line can hold as many bytes of short ones. Cut it up."""
    for block in some:
        if block.lines.ends[-1] - block.lines.starts[0] <= 2 * BATCH_BYTES:
            yield block
        else:
            yield from (block[a:b] for a, b in cuts(block.lines.lengths + 1, BATCH_BYTES))


def whole_rows(lines: Sequence[Block], dialect: Dialect) -> Rows | None:
    """The records that end within some lines, which start outside quotes."""
    text, block = _packed(lines)
    scan = Scan(text, dialect)
    lasts = _last_lines(scan, block)
    return cells.cut(scan, _records(block, lasts)) if len(lasts) else None


class _Joiner:
    """Makes lines into records. `open` holds the lines of a record that has not ended yet."""

    def __init__(self, dialect: Dialect, inside: bool) -> None:
        self._dialect, self._inside = dialect, inside
        self.open: list[Block] = []

    def feed(self, block: Block) -> Iterator[Rows]:
        if self._inside:
            block = yield from self.close(block)
        if len(block.lines) and (rows := self._whole_records(block)):
            yield rows

    def _whole_records(self, block: Block) -> Rows | None:
        """Lines that start outside quotes, as records. The last may stay open."""
        text, block = _packed([block])
        scan = Scan(text, self._dialect)
        if scan.quoted is None or not scan.quoted[block.lines.ends].any():
            return _cut(scan, block)
        lasts = _last_lines(scan, block)
        done = lasts[-1] + 1 if len(lasts) else 0
        if done < len(block.lines):
            self._inside, self.open = True, [block[done:]]
        if not done:
            return None
        firsts = np.append(0, lasts[:-1] + 1)
        self._check(block, firsts, lasts)
        self._refuse_stray_quotes(block, firsts, lasts)
        return _cut(scan, _records(block, lasts))

    def close(self, block: Block) -> Generator[Rows, None, Block]:
        """Take lines up to the end of the open record, and return the others."""
        text, block = _packed([block])
        lasts = _last_lines(Scan(text, self._dialect, inside=True), block)
        count = lasts[0] + 1 if len(lasts) else len(block.lines)
        self._inside = not len(lasts)
        if self.open:
            self.open.append(block[:count])
            if block.offsets[count - 1] - self.open[0].offsets[0] > self._dialect.longest:
                raise self._too_long(self.open[0].numbers[0])
            if block.numbers[count - 1] - self.open[0].numbers[0] > MOST_LINE_BREAKS:
                reason = f"a quote in this record is not closed within {MOST_LINE_BREAKS:,} lines"
                raise _Unreadable(self.open[0].numbers[0], self._dialect.with_remedy(reason))
            if not self._inside:
                lines, self.open = self.open, []
                yield from self.feed(_packed(lines)[1])
        return block[count:]

    def _check(self, block: Block, firsts: Numbers, lasts: Numbers) -> None:
        numbers = block.numbers[firsts]
        if (long := block.offsets[lasts] - block.offsets[firsts] > self._dialect.longest).any():
            raise self._too_long(numbers[long][0])
        if (torn := block.numbers[lasts] - numbers != lasts - firsts).any():
            reason = "a line of this record does not decode. Name the encoding with --encoding"
            raise _Unreadable(numbers[torn][0], reason)

    def _refuse_stray_quotes(self, block: Block, firsts: Numbers, lasts: Numbers) -> None:
        if (stray := self._dialect.stray_quotes) is None:
            return
        doubtful = np.flatnonzero(lasts > firsts)
        for lines in (firsts, lasts):
            counts = _counts_of(self._dialect.separator, block.lines[lines[doubtful]])
            doubtful = doubtful[counts == stray.width - 1]
        if len(doubtful):
            first, last = firsts[doubtful[0]], lasts[doubtful[0]]
            reason = (
                f"a quote here joins {last - first + 1:,} lines into one record, but they could "
                "also be rows with a stray quote in them"
            )
            raise _Unreadable(block.numbers[first], self._dialect.with_remedy(reason))

    def _too_long(self, line: int) -> _Unreadable:
        size = f"{self._dialect.longest / MB:g} MB"
        reason = f"a quote in this record is not closed within the limit of {size}"
        return _Unreadable(line, self._dialect.with_remedy(reason))


def _cut(scan: Scan, records: Block) -> Rows:
    lines = records.lines
    for row in np.flatnonzero(lines.lengths > MOST_SEPARATORS):
        if np.count_nonzero(scan.separators[lines.starts[row] : lines.ends[row]]) > MOST_SEPARATORS:
            reason = f"this record is over the limit of {MOST_SEPARATORS:,} separators"
            raise _Unreadable(records.numbers[row], reason)
    return cells.cut(scan, records)


def _counts_of(separator: str, lines: Spans) -> Numbers:
    counts = np.zeros(len(lines), np.int64)
    for at in range(0, lines.ends.max(initial=0), WINDOW):
        marks = np.flatnonzero(lines.data[at : at + WINDOW] == ord(separator)) + at
        low, high = np.searchsorted(lines.ends, at), np.searchsorted(lines.starts, at + WINDOW)
        some = lines[low:high]
        counts[low:high] += np.searchsorted(marks, some.ends) - np.searchsorted(marks, some.starts)
    return counts


def _last_lines(scan: Scan, block: Block) -> Numbers:
    """Which lines end a record."""
    if scan.quoted is None:
        return np.arange(len(block.lines))
    return np.flatnonzero(~scan.quoted[block.lines.ends])


def _records(block: Block, lasts: Numbers) -> Block:
    records = block[np.append(0, lasts[:-1] + 1)]
    return replace(records, lines=replace(records.lines, ends=block.lines.ends[lasts]))


def _unbroken(some: Iterable[Block]) -> Iterator[Block]:
    """The stretches between lines that were rejected."""
    for block in some:
        if block.numbers[-1] - block.numbers[0] < len(block.numbers):
            yield block
        else:
            gaps = np.flatnonzero(np.diff(block.numbers) > 1) + 1
            yield from (block[a:b] for a, b in pairwise([0, *gaps, len(block.numbers)]))


def _packed(some: Sequence[Block]) -> tuple[bytes, Block]:
    """The lines in one buffer that holds nothing else, each with its own line end."""
    parts: list[bytes | memoryview] = []
    columns, size = [], 0
    for block in _unbroken(some):
        data, starts, ends = block.lines.data, block.lines.starts, block.lines.ends
        after = data[ends[-1] : ends[-1] + 2].tobytes()
        parts += [
            data[starts[0] : ends[-1]].data,
            after if after == b"\r\n" else after[:1] or b"\n",
        ]
        if shift := size - starts[0]:
            starts, ends = starts + shift, ends + shift
        columns.append((starts, ends, block.offsets, block.numbers))
        size = ends[-1] + len(parts[-1])
    starts, ends, offsets, numbers = (
        np.concatenate(column) if column[1:] else column[0] for column in zip(*columns, strict=True)
    )
    text = b"".join(parts)
    return text, Block(Spans(np.frombuffer(text, np.uint8), starts, ends), offsets, numbers)


def _scan(raw: bytes | bytearray, dialect: Dialect, encoding: str, inside: bool = False) -> Scan:
    """Scan lines as they stand in the file."""
    if encoding != "utf-8":
        raw = raw.decode(encoding, "surrogateescape").encode(errors="surrogatepass")
    return Scan(b"".join([raw, b"\n"]), dialect, inside)


def _starts_inside(piece: Piece, dialect: Dialect, encoding: str) -> bool:
    """Whether a quote is open at the piece's first line. It reads back until that is certain."""
    outcomes = [False, True]  # The answer, if the state at `end` is outside, and if it is inside.
    end, size, last_run = piece.start, 4 * KB, piece.start
    # A quote that stays open for longer than the limit fails the task that reads it.
    while end and outcomes[0] != outcomes[1] and last_run - end <= dialect.longest:
        start = max(end - size, 0)
        try:
            found = list(blocks.raw_blocks(replace(piece, start=start, end=end), encoding))
        except blocks.LineTooLong:
            break  # So does this.
        for offset, raw in reversed(found):
            if QUOTE in raw:
                text = raw if offset else raw.removeprefix(codecs.BOM_UTF8)
                scans = [_scan(text, dialect, encoding, inside) for inside in (False, True)]
                outcomes = [outcomes[scan.ends_inside] for scan in scans]
                last_run = start if scans[0].has_odd_runs else last_run
        end, size = start, min(8 * size, BATCH_BYTES)
    return outcomes[0]
