"""Input formats with one record on each line."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

from mr_dask.config import KB, Properties, Settings
from mr_dask.errors import JobRefused
from mr_dask.formats import blocks
from mr_dask.formats.base import Format, Piece, Reading
from mr_dask.formats.compression import refuse_binary
from mr_dask.formats.record_ends import LINE_ENDS, Delimiter, RecordEnds
from mr_dask.records import Batch

_SAMPLES, _SAMPLE_BYTES = 8, 32 * KB


@dataclass(frozen=True, kw_only=True)
class Lines(Format):
    """The key is a line's byte offset, the value the line: text, or bytes without `decode`."""

    decode: bool = True

    @property
    def ends(self) -> RecordEnds:
        return LINE_ENDS

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        for block in blocks.read_blocks(piece, reading, self.decode, self.ends):
            yield Batch(block.offsets, block.lines, block.numbers)

    def cut(self, whole: Piece, size: int, settings: Settings) -> list[Piece]:
        refuse_binary(whole)
        if whole.size <= size or not blocks.can_split(whole, settings.encoding, self.ends):
            return [whole]
        count = -(-whole.size // size)
        edges = [whole.size * i // count for i in range(count + 1)]
        return [replace(whole, start=start, end=end) for start, end in pairwise(edges)]

    def lines_before(self, piece: Piece, encoding: str) -> int:
        return blocks.lines_before(piece, encoding if self.decode else "utf-8", self.ends)

    def sample(self, piece: Piece, encoding: str) -> list[Piece]:
        step = piece.size // _SAMPLES
        if step <= _SAMPLE_BYTES or not blocks.can_split(piece, encoding, self.ends):
            return [piece]
        starts = (piece.start + i * step for i in range(_SAMPLES))
        return [replace(piece, start=start, end=start + _SAMPLE_BYTES) for start in starts]


@dataclass(frozen=True, kw_only=True)
class DelimitedRecords(Lines):
    """As `Lines`, for records that end with `delimiter` and may hold line ends."""

    delimiter: str
    unit: ClassVar[str] = "record"

    @property
    def ends(self) -> RecordEnds:
        return Delimiter(self.delimiter.encode(errors="surrogateescape"))


@dataclass(frozen=True, kw_only=True)
class KeyValue(Lines):
    """The key is what stands before a line's first separator, the value what follows it."""

    separator: str | None = None

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        name = "mapreduce.input.keyvaluelinerecordreader.key.value.separator"
        separator = self.separator or Properties(reading.conf).text(name) or "\t"
        for block in blocks.read_blocks(piece, reading, self.decode):
            keys, values, _ = block.lines.cut(separator.encode(errors="surrogateescape"))
            yield Batch(keys, values, block.numbers, block.lines)


@dataclass(frozen=True, kw_only=True)
class NLines(Lines):
    """As `Lines`, with a map task for every `lines` lines."""

    lines: int = 1

    def __post_init__(self) -> None:
        if self.lines < 1:
            raise ValueError(f"lines must be 1 or more, not {self.lines}")

    def splits(self, files: Sequence[Piece], settings: Settings) -> list[tuple[Piece, ...]]:
        # The file is scanned here, on the client. A piece's detail is its range of lines.
        return [(piece,) for file in files for piece in self._pieces(file, settings.encoding)]

    def _pieces(self, file: Piece, encoding: str) -> Iterator[Piece]:
        refuse_binary(file)
        splittable = blocks.can_split(file, encoding)
        reading = Reading(encoding, lambda *_: None, lambda _: None)
        starts: list[int] = []
        for block in blocks.read_blocks(file, reading, decode=self.decode and not splittable):
            starts += block.offsets[block.numbers % self.lines == 0].tolist()
            if len(starts) > 100_000:
                raise JobRefused(f"{file.name} would make over 100,000 map tasks: raise `lines`.")
        if not splittable:
            for first in range(0, reading.lines, self.lines):
                yield replace(file, detail=range(first, first + self.lines))
            return
        # A line belongs to the piece that holds the byte before it, and offset 0 to the first.
        # So when the first line is a lone LF, the second piece must pick its own lines.
        for number, (start, end) in enumerate(pairwise([*starts, file.size + 1])):
            detail = range(number, number + 1) if start == 1 else None
            yield replace(file, start=max(start - 1, 0), end=end - 1, detail=detail)

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        wanted: range | None = piece.detail
        if wanted is None:
            yield from super().read(piece, reading)
            return

        def reject(line: int, record: str | bytes, reason: str) -> None:
            if line in wanted:
                reading.reject(line, record, reason)

        for batch in super().read(piece, replace(reading, reject=reject)):
            rows = np.flatnonzero((batch.lines >= wanted.start) & (batch.lines < wanted.stop))
            yield batch.take(rows)
            if batch.lines[-1] >= wanted.stop:
                return
