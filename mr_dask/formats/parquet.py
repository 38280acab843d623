"""Parquet as input, by row group."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, ClassVar, Literal
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mr_dask.config import BATCH_BYTES, BATCH_ROWS, MB, Settings
from mr_dask.errors import JobFailed
from mr_dask.formats.base import Format, Piece, Reading
from mr_dask.formats.compression import open_input
from mr_dask.formats.int96 import column_in
from mr_dask.records import Batch, Numbers
from mr_dask.records.nested import row_values
from mr_dask.records.pairs import cuts

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def _opened(piece: Piece) -> Iterator[IO[bytes]]:
    with open_input(piece) as stream:
        try:
            yield stream
        except (pa.ArrowInvalid, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise JobFailed(f"{piece.name} cannot be read as Parquet: {error}") from None


def _reader(
    stream: IO[bytes], int96_unit: str = "us", metadata: pq.FileMetaData | None = None
) -> pq.ParquetFile:
    return pq.ParquetFile(
        stream,
        metadata=metadata,
        buffer_size=MB,
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96_unit,
    )


@dataclass(frozen=True, kw_only=True)
class Parquet(Format):
    """The key is a row's number in its file, from 0, and the value a dict of its `columns`.

    Spark's, Hive's and Impala's timestamps arrive in microseconds. If they have nanoseconds,
    `int96_unit` must say whether to keep those.
    """

    columns: Sequence[str] | None = None
    int96_unit: Literal["us", "ns"] | None = None
    unit: ClassVar[str] = "row"

    def __post_init__(self) -> None:
        if self.columns is not None and (isinstance(self.columns, str) or not self.columns):
            raise TypeError(f"columns is a list of names, not {self.columns!r}")
        if self.int96_unit not in (None, "us", "ns"):
            raise ValueError(f'int96_unit is "us" or "ns", not {self.int96_unit!r}')

    def cut(self, whole: Piece, size: int, settings: Settings) -> list[Piece]:
        """A piece's detail is its row groups and its first row."""
        if whole.size <= size or not whole.file.splittable:
            return [whole]
        with _opened(whole) as stream:
            file = _reader(stream)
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
        with _opened(piece) as stream:
            file = _reader(stream)
            stored = file.schema_arrow.names
            folders = {n: v for n, v in _folder_columns(piece).items() if n not in stored}
            names = [*stored, *folders]
            wanted = self.columns and [name for name in self.columns if name in stored]
            if missing := [name for name in self.columns or () if name not in names]:
                raise JobFailed(f"{piece.name} has no column {missing[0]!r}, only {names}.")
            for rows in self._stored_rows(piece, stream, file, wanted):
                for name, value in folders.items():
                    rows = rows.append_column(name, pa.repeat(value, rows.num_rows))
                rows = rows.select(self.columns) if self.columns else rows
                numbers = np.arange(rows.num_rows) + reading.lines
                reading.lines += rows.num_rows
                yield self.batch(rows, numbers, first)

    def _stored_rows(
        self, piece: Piece, stream: IO[bytes], file: pq.ParquetFile, wanted: Sequence[str] | None
    ) -> Iterator[pa.RecordBatch]:
        """The piece's rows. Columns that hold INT96 are read a second time, in nanoseconds."""
        in_nanos = _reader(stream, "ns", file.metadata)
        int96 = [
            field.name
            for field, other in zip(file.schema_arrow, in_nanos.schema_arrow, strict=True)
            if field.type != other.type and (wanted is None or field.name in wanted)
        ]
        by_arrow = (file.metadata.created_by or "").startswith("parquet-cpp")
        for group in range(*piece.detail[:2]) if piece.detail else range(file.num_row_groups):
            size = _batch_rows(file, group, wanted)
            batches = file.iter_batches(size, [group], wanted, use_threads=False)
            if not int96:
                yield from batches
                continue
            twins = in_nanos.iter_batches(size, [group], int96, use_threads=False)
            for rows, twin in zip(batches, twins, strict=True):
                for name in int96:
                    try:
                        column = column_in(self.int96_unit, rows[name], twin[name], by_arrow)
                    except ValueError as error:
                        raise JobFailed(f"{piece.name}: the column {name!r} {error}.") from None
                    rows = rows.set_column(rows.schema.get_field_index(name), name, column)
                yield rows

    def batch(self, rows: pa.RecordBatch, numbers: Numbers, first: int) -> Batch:
        return Batch(numbers + first, row_values(rows.to_struct_array()), numbers)


def _folder_columns(piece: Piece) -> dict[str, pa.Scalar]:
    """Hive, Spark and pandas keep a column that they partition by in sub-folders `name=value`."""
    found = (folder.partition("=") for folder in piece.folders)
    return {
        unquote(name): pa.scalar(None if value == _HIVE_NULL else unquote(value), pa.string())
        for name, equals, value in found
        if name and equals
    }


def _batch_rows(file: pq.ParquetFile, group: int, columns: Sequence[str] | None) -> int:
    """The metadata has the size of rows as they are encoded, which can be a thousandth of it."""
    about = file.metadata.row_group(group)
    if not about.num_rows:
        return 1
    probe = next(file.iter_batches(32, [group], columns, use_threads=False))
    row_bytes = max(probe.nbytes / probe.num_rows, about.total_byte_size / about.num_rows, 1)
    return int(min(max(BATCH_BYTES / row_bytes, 1), BATCH_ROWS))
