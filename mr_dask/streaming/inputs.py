"""Streaming's input formats: bytes, in the splits that Hadoop's older interface makes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from mr_dask import storage
from mr_dask.config import BATCH_BYTES, MAX_RECORD_BYTES, MB, Settings
from mr_dask.errors import JobFailed, JobRefused
from mr_dask.formats.base import Format, Piece, Reading
from mr_dask.formats.compression import codec_of, open_input
from mr_dask.formats.lines import KeyValue, Lines, NLines
from mr_dask.records import Batch, Spans, from_python

MAX_MAPS = 100_000
_UNREAD_ENDINGS = (".snappy", ".lz4", ".lzo", ".lzo_deflate")
_SLOP = 1.1


def _tasks(files: Sequence[Piece], pieces: list[Piece]) -> list[tuple[Piece, ...]]:
    for file in files:
        if file.file.url.endswith(_UNREAD_ENDINGS):
            raise JobRefused(f"{file.name} needs a codec of Hadoop's that is not supported.")
    return [(piece,) for piece in sorted(pieces, key=lambda piece: -piece.size)]


@dataclass(frozen=True, kw_only=True)
class _HadoopSplits(Format):
    maps: int = 2
    least: int = 1
    local_block: int = 32 * MB
    hdfs_block: int = 128 * MB

    def splits(self, files: Sequence[Piece], settings: Settings) -> list[tuple[Piece, ...]]:
        goal = sum(file.size for file in files) // max(self.maps, 1)
        pieces: list[Piece] = []
        for file in files:
            on_hdfs = not storage.is_local(file.file.url) and "hdfs" in file.file.url.split(":")[0]
            size = max(self.least, 1, min(goal, self.hdfs_block if on_hdfs else self.local_block))
            edges = [0]
            while self._can_cut(file) and (file.size - edges[-1]) / size > _SLOP:
                edges.append(edges[-1] + size)
                if len(pieces) + len(edges) > MAX_MAPS:
                    raise JobRefused(
                        f"The input would make over {MAX_MAPS:,} map tasks: lower "
                        "mapreduce.job.maps, or raise the block size."
                    )
            pieces += [replace(file, start=a, end=b) for a, b in pairwise([*edges, file.size])]
        return _tasks(files, pieces)

    def _can_cut(self, file: Piece) -> bool:
        return not codec_of(file.file.url)


@dataclass(frozen=True, kw_only=True)
class TextInput(_HadoopSplits, Lines):
    decode: bool = False


@dataclass(frozen=True, kw_only=True)
class KeyValueInput(_HadoopSplits, KeyValue):
    decode: bool = False
    like_pipe: bool = False

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        for batch in super().read(piece, reading):
            if self.like_pipe:
                found = batch.raw_keys.ends < batch.raw_values.starts
                batch = replace(batch, raw_values=batch.raw_values.to_arrow(found))
            yield batch


@dataclass(frozen=True, kw_only=True)
class NLineInput(NLines):
    decode: bool = False

    def splits(self, files: Sequence[Piece], settings: Settings) -> list[tuple[Piece, ...]]:
        pieces = [piece for (piece,) in super().splits(files, settings)]
        # A file's last piece stops one byte short in Hadoop, as the others do.
        return _tasks(
            files,
            [
                replace(p, end=min(p.end, p.file.size - 1)) if not codec_of(p.file.url) else p
                for p in pieces
            ],
        )


@dataclass(frozen=True, kw_only=True)
class DelimitedInput(_HadoopSplits):
    """Records that end with a delimiter. Each belongs to the piece where the one before it ends."""

    unit = "record"
    delimiter: bytes

    def _can_cut(self, file: Piece) -> bool:
        # Within a run of "\n\n", only a reader from the start knows where a delimiter begins.
        mark = self.delimiter
        overlaps = any(mark.startswith(mark[i:]) for i in range(1, len(mark)))
        return super()._can_cut(file) and not overlaps

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        end = piece.end + len(self.delimiter) if piece.end < piece.file.size else 2**62
        for offset, records in self._blocks(piece):
            offsets = records.starts + offset
            if not offset and records.bytes_at(0).startswith(b"\xef\xbb\xbf"):
                records.starts[0] = 3
            own = (offsets < end) & ((offsets > piece.start) | (piece.start == 0))
            first, reading.lines = reading.lines, reading.lines + int(own.sum())
            yield Batch(offsets[own], records[own], np.arange(first, reading.lines))
            if offsets[-1] >= end:
                return

    def _blocks(self, piece: Piece) -> Iterator[tuple[int, Spans]]:
        with open_input(piece) as stream:
            if offset := piece.start:
                stream.seek(offset)
            rest, size = b"", min(BATCH_BYTES, piece.size + 4096)
            while block := rest + (more := stream.read(max(size, len(rest)))):
                found = pc.split_pattern(from_python([block]), self.delimiter).values
                lengths = Spans.of(found).lengths
                if lengths.max() > MAX_RECORD_BYTES:
                    raise JobFailed(
                        f"{piece.name}: a record is longer than the limit of "
                        f"{MAX_RECORD_BYTES // MB} MB. Is textinputformat.record.delimiter right?"
                    )
                ends = np.cumsum(lengths + len(self.delimiter)) - len(self.delimiter)
                records = Spans(np.frombuffer(block, np.uint8), ends - lengths, ends, decoded=False)
                rest = records.bytes_at(-1) if more else b""
                if whole := records[:-1] if more else records:
                    yield offset, whole
                offset += len(block) - len(rest)
