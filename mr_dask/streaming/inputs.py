"""Streaming's input formats: bytes, in the splits that Hadoop's older interface makes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from mr_dask import storage
from mr_dask.config import MB, Settings
from mr_dask.errors import JobRefused
from mr_dask.formats.base import Piece, Reading
from mr_dask.formats.blocks import can_split
from mr_dask.formats.compression import codec_of, refuse_binary
from mr_dask.formats.lines import DelimitedRecords, KeyValue, Lines, NLines
from mr_dask.records import Batch

MAX_MAPS = 100_000
_SLOP = 1.1


def _largest_first(pieces: list[Piece]) -> list[tuple[Piece, ...]]:
    return [(piece,) for piece in sorted(pieces, key=lambda piece: -piece.size)]


@dataclass(frozen=True, kw_only=True)
class TextInput(Lines):
    """`TextInputFormat`. It aims at `maps` splits, each from `least` bytes to one block."""

    decode: bool = False
    maps: int = 2
    least: int = 1
    local_block: int = 32 * MB
    hdfs_block: int = 128 * MB

    def splits(self, files: Sequence[Piece], settings: Settings) -> list[tuple[Piece, ...]]:
        goal = sum(file.size for file in files) // max(self.maps, 1)
        pieces: list[Piece] = []
        for file in files:
            refuse_binary(file)
            on_hdfs = not storage.is_local(file.file.url) and "hdfs" in file.file.url.split(":")[0]
            size = max(self.least, 1, min(goal, self.hdfs_block if on_hdfs else self.local_block))
            edges, can_cut = [0], can_split(file, "utf-8", self.ends)
            while can_cut and (file.size - edges[-1]) / size > _SLOP:
                edges.append(edges[-1] + size)
                if len(pieces) + len(edges) > MAX_MAPS:
                    raise JobRefused(
                        f"The input would make over {MAX_MAPS:,} map tasks: lower "
                        "mapreduce.job.maps, or raise the block size."
                    )
            pieces += [replace(file, start=a, end=b) for a, b in pairwise([*edges, file.size])]
        return _largest_first(pieces)


@dataclass(frozen=True, kw_only=True)
class DelimitedInput(TextInput, DelimitedRecords):
    """`TextInputFormat` with a record delimiter."""


@dataclass(frozen=True, kw_only=True)
class KeyValueInput(TextInput, KeyValue):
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
        return _largest_first(
            [
                replace(p, end=min(p.end, p.file.size - 1)) if not codec_of(p.file.url) else p
                for p in pieces
            ],
        )
