"""Runs: pairs sorted by reducer and key, in a scratch file or, when small, in memory.

A file holds blocks, each its length in eight bytes and then an Arrow IPC record batch. It is read
by byte range, so no file stays open during a merge.

Unpickling runs code, and others may be able to write in a scratch folder. So a block with pickles
ends with a signature of its place and its bytes, under a key that only the run's descriptor holds.
"""

import hmac
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pyarrow as pa

from mr_dask import storage
from mr_dask.config import KB
from mr_dask.errors import JobFailed
from mr_dask.records import Numbers, Pairs, Sorted, columns
from mr_dask.records.pairs import cuts

BLOCK_BYTES = 192 * KB
_SIGNATURE_BYTES = 32


@dataclass(frozen=True)
class Run:
    """Reducer `r` has `bounds[r:r + 2]`: rows of `pairs`, or else bytes of the file at `url`."""

    bounds: Numbers
    pairs: Pairs | None = None
    url: str = ""
    schema: Any = None
    widest_block: int = 0
    key: bytes = field(default=b"", repr=False)

    def segment(self, reducer: int) -> "Segment | None":
        start, end = self.bounds[reducer : reducer + 2].tolist()
        return Segment(self, start, end) if start < end else None


class Segment:
    """What is left to read of one reducer's share of a run."""

    def __init__(self, run: Run, start: int, end: int) -> None:
        self._run, self._start, self._end = run, start, end

    @property
    def exhausted(self) -> bool:
        return self._start == self._end

    @property
    def least_memory(self) -> int:
        """What a merge must be able to hold of it."""
        return min(self._end - self._start, self._run.widest_block * 3 // 2)

    def read(self, size: int) -> list[Pairs]:
        """The next blocks: one or more, of about `size` bytes in all."""
        run, start = self._run, self._start
        if run.pairs is not None:
            self._start = self._end
            return [run.pairs.slice(start, self._end)]
        end = min(self._end, start + max(size, run.widest_block))
        data = pa.py_buffer(storage.read_range(run.url, start, end))
        if len(data) != end - start:
            raise JobFailed(f"The scratch file {storage.shown(run.url)} was cut short.")
        blocks, at = [], 0
        while at + 8 < len(data):
            length = int.from_bytes(data[at : at + 8], "little")
            if at + 8 + length > len(data):
                break
            block = data.slice(at + 8, length)
            if run.key:
                block, signature = block[:-_SIGNATURE_BYTES], block[-_SIGNATURE_BYTES:].to_pybytes()
                if not hmac.compare_digest(signature, _signature(run.key, start + at, block)):
                    raise _changed(run)
            batch = pa.ipc.read_record_batch(block, run.schema)
            blocks.append(Pairs(*batch.columns))
            at += 8 + length
        if not blocks:
            raise _changed(run)
        self._start += at
        return blocks


def _changed(run: Run) -> JobFailed:
    return JobFailed(f"The scratch file {storage.shown(run.url)} is not as its task wrote it.")


def _signature(key: bytes, position: int, block: Any) -> bytes:
    return hmac.digest(key + position.to_bytes(8), memoryview(block), "sha256") if key else b""


class RunFile:
    """A scratch file that takes runs one after another. They can be read once it is closed."""

    def __init__(self, url: str, stream: IO[bytes], beat: Callable[[], None]) -> None:
        self._url, self._stream, self._beat = url, stream, beat
        self._position = 0

    def append(self, chunk: Sorted, bounds: Iterable[int]) -> Run:
        self._beat()
        sizes = chunk.unsorted.row_bytes()[chunk.order]
        positions, schema, widest, start = [], None, 0, 0
        sides = (chunk.unsorted.keys.type, chunk.unsorted.values.type)
        key = secrets.token_bytes(16) if any(map(columns.holds_pickles, sides)) else b""
        for end in bounds:
            for low, high in cuts(sizes[start:end], BLOCK_BYTES) if start < end else ():
                block = chunk.unsorted.take(chunk.order[start + low : start + high])
                batch = pa.record_batch([block.keys, block.values], ["key", "value"])
                data, schema = batch.serialize(), batch.schema
                signature = _signature(key, self._position, data)
                length = len(data) + len(signature)
                for piece in (length.to_bytes(8, "little"), memoryview(data), signature):
                    self._stream.write(piece)
                self._position += 8 + length
                widest = max(widest, 8 + length)
            positions.append(self._position)
            start = end
        return Run(np.array(positions), None, self._url, schema, widest, key)
