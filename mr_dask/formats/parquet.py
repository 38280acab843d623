"""Parquet as input, by row group."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mr_dask.config import BATCH_BYTES, BATCH_ROWS, MB, Settings
from mr_dask.errors import JobFailed
from mr_dask.formats.base import Format, Piece, Reading
from mr_dask.formats.compression import open_input
from mr_dask.records import Batch, Numbers
from mr_dask.records.columns import is_tuple
from mr_dask.records.pairs import cuts

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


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
            stored = file.schema_arrow.names
            folders = {n: v for n, v in self.folder_columns(piece).items() if n not in stored}
            names = [*stored, *folders]
            wanted = self.columns and [name for name in self.columns if name in stored]
            if missing := [name for name in self.columns or () if name not in names]:
                raise JobFailed(f"{piece.name} has no column {missing[0]!r}, only {names}.")
            for group in range(*piece.detail[:2]) if piece.detail else range(file.num_row_groups):
                size = _batch_rows(file, group, wanted)
                for rows in file.iter_batches(size, [group], wanted, use_threads=False):
                    for name, value in folders.items():
                        rows = rows.append_column(name, pa.repeat(value, rows.num_rows))
                    rows = rows.select(self.columns) if self.columns else rows
                    numbers = np.arange(rows.num_rows) + reading.lines
                    reading.lines += rows.num_rows
                    yield self.batch(rows, numbers, first)

    def batch(self, rows: Any, numbers: Numbers, first: int) -> Batch:
        values = rows.to_struct_array()
        # Columns named 0, 1 and so on, as pandas may write them, would pass for a tuple.
        return Batch(
            numbers + first, values.to_pylist() if is_tuple(values.type) else values, numbers
        )

    def folder_columns(self, piece: Piece) -> dict[str, Any]:
        """Hive, Spark and pandas keep a column that they partition by in folders `name=value`."""
        found = (folder.partition("=") for folder in piece.file.url.split("/")[:-1])
        return {
            unquote(name): pa.scalar(None if value == _HIVE_NULL else unquote(value), pa.string())
            for name, equals, value in found
            if name and equals
        }


def _batch_rows(file: Any, group: int, columns: Sequence[str] | None) -> int:
    """The metadata has the size of rows as they are encoded, which can be a thousandth of it."""
    about = file.metadata.row_group(group)
    if not about.num_rows:
        return 1
    probe = next(file.iter_batches(32, [group], columns, use_threads=False))
    row_bytes = max(probe.nbytes / probe.num_rows, about.total_byte_size / about.num_rows, 1)
    return int(min(max(BATCH_BYTES / row_bytes, 1), BATCH_ROWS))
