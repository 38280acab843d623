"""Temporary parts that lose nothing: Arrow IPC streams end to end, each with its own types."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any, ClassVar

import numpy as np
import pyarrow as pa

from mr_dask.config import BATCH_BYTES, Settings
from mr_dask.errors import JobFailed
from mr_dask.formats.base import Format, Piece, Reading
from mr_dask.formats.compression import open_input
from mr_dask.formats.parts.base import Part
from mr_dask.records import Batch, Pairs, columns
from mr_dask.records.pairs import cuts
from mr_dask.storage import basename

# Each stream's length in bytes and in rows, and its digest if it holds pickles.
Index = tuple[tuple[int, int, bytes], ...]


def _holds_pickles(schema: Any) -> bool:
    return any(map(columns.holds_pickles, schema.types))


def _checked(data: bytes, digest: bytes, name: str) -> Any:
    """A stream's batch. Unpickling runs code, and others may be able to write in scratch."""
    if not digest or hashlib.sha256(data).digest() == digest:
        reader = pa.ipc.open_stream(data)
        if digest or not _holds_pickles(reader.schema):
            return reader.read_next_batch()
    raise JobFailed(f"The temporary file {name} is not as its task wrote it.")


class ArrowWriter:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._index: list[tuple[int, int, bytes]] = []

    def write(self, pairs: Pairs) -> None:
        for start, stop in cuts(pairs.row_bytes() + 16, BATCH_BYTES):
            batch = pa.record_batch([pairs.keys, pairs.values], ["key", "value"])[start:stop]
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as out:
                out.write(batch)
            data = sink.getvalue()
            self._stream.write(memoryview(data))
            digest = hashlib.sha256(data).digest() if _holds_pickles(batch.schema) else b""
            self._index.append((len(data), stop - start, digest))

    def finish(self) -> Index:
        return tuple(self._index)


@dataclass(frozen=True)
class StoredArrow(Format):
    """A piece's detail is the index of its streams, and the number of its first row."""

    indexes: dict[str, Index]
    unit: ClassVar[str] = "row"

    @classmethod
    def of(cls, parts: list[Part]) -> "StoredArrow":
        return cls({part.name: part.detail for part in parts})

    def cut(self, whole: Piece, size: int, settings: Settings) -> list[Piece]:
        index = self.indexes[basename(whole.file.url)]
        ends = np.cumsum([(0, 0), *(entry[:2] for entry in index)], axis=0).tolist()
        return [
            replace(whole, start=ends[a][0], end=ends[b][0], detail=(index[a:b], ends[a][1]))
            for a, b in cuts(np.array([entry[0] for entry in index], np.int64), size)
        ]

    def lines_before(self, piece: Piece, encoding: str) -> int:
        return int(piece.detail[1])

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        with open_input(piece) as stream:
            stream.seek(piece.start)
            for length, rows, digest in piece.detail[0]:
                keys, values = _checked(stream.read(length), digest, piece.name).columns
                reading.lines += rows
                yield Batch(keys, values, np.arange(reading.lines - rows, reading.lines))
