"""Parquet as input, by row group."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mr_dask.config import BATCH_BYTES, BATCH_ROWS, MB, Settings
from mr_dask.errors import JobFailed
from mr_dask.formats.base import Format, Piece, Reading
from mr_dask.formats.compression import open_input
from mr_dask.records import Batch, Numbers
from mr_dask.records.pairs import cuts


@contextmanager
def _opened(piece: Piece) -> Iterator[Any]:
    with open_input(piece) as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=MB, pre_buffer=False)
        except (pa.ArrowInvalid, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise JobFailed(f"{piece.name} cannot be read as Parquet: {error}") from None


@dataclass(frozen=True, kw_only=True)
class Parquet(Format):
    """The key is a row's number in its file, from 0, and the value a dict of its `columns`."""

    columns: Sequence[str] | None = None
    unit: ClassVar[str] = "row"

    def __post_init__(self) -> None:
        if self.columns is not None and (isinstance(self.columns, str) or not self.columns):
            raise TypeError(f"columns is a list of names, not {self.columns!r}")

    def cut(self, whole: Piece, size: int, settings: Settings) -> list[Piece]:
        """A piece's detail is its row groups and its first row."""
        if whole.size <= size:
            return [whole]
        with _opened(whole) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            rows = np.array([group.num_rows for group in groups], np.int64)
        firsts = np.append(0, np.cumsum(rows))
        edges = (firsts / max(firsts[-1], 1) * whole.size).astype(np.int64)
        return [
            replace(whole, start=int(edges[a]), end=int(edges[b]), detail=(a, b, int(firsts[a])))
            for a, b in cuts(np.diff(edges), size)
        ]

    def lines_before(self, piece: Piece, encoding: str) -> int:
        return int(piece.detail[2]) if piece.detail else 0

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        first = self.lines_before(piece, reading.encoding)
        with _opened(piece) as file:
            names = file.schema_arrow.names
            if missing := [name for name in self.columns or () if name not in names]:
                raise JobFailed(f"{piece.name} has no column {missing[0]!r}, only {names}.")
            for group in range(*piece.detail[:2]) if piece.detail else range(file.num_row_groups):
                about = file.metadata.row_group(group)
                fitting = about.num_rows * BATCH_BYTES // max(about.total_byte_size, 1)
                size = min(max(fitting, 1), BATCH_ROWS)
                for rows in file.iter_batches(size, [group], self.columns, use_threads=False):
                    numbers = np.arange(rows.num_rows) + reading.lines
                    reading.lines += rows.num_rows
                    yield self.batch(rows, numbers, first)

    def batch(self, rows: Any, numbers: Numbers, first: int) -> Batch:
        return Batch(numbers + first, rows.to_struct_array(), numbers)
