"""Parquet parts. All parts of an output end up with one schema."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from mr_dask import storage
from mr_dask.config import MB
from mr_dask.errors import BadRecord, JobFailed
from mr_dask.formats.parquet import Parquet
from mr_dask.formats.parts.base import Part
from mr_dask.formats.parts.containers import Container, Place, containers_of, restored, tuple_places
from mr_dask.formats.parts.naming import (
    DEFAULT_COLUMNS,
    WHOLE,
    Columns,
    Shape,
    exact_cast,
    fields_of,
    fitted,
)
from mr_dask.records import Batch, Numbers, Pairs
from mr_dask.records.inference import plain

_ROW_GROUP_BYTES = 16 * MB
_REMEDY = "Write one type, or give it with `columns` (for dicts, pyarrow.map_)"


@dataclass(frozen=True)
class Layout:
    """The Parquet files that lie end to end in a part: where each ends, and its schema.

    There is one, unless the types widened on the way. `unify` then makes one of them. `shapes` and
    `containers` say how the rows become the pairs that were written.
    """

    files: tuple[tuple[int, Any], ...]
    shapes: frozenset[Shape]
    containers: frozenset[Container]


class ParquetWriter:
    def __init__(self, stream: IO[bytes], names: Columns, codec: str | None) -> None:
        self._stream, self._names, self._codec = stream, names, codec or "snappy"
        self._schema = _declared(names)
        self._writer: Any = None
        self._held: list[Any] = []
        self._held_bytes = 0
        self._files: list[tuple[int, Any]] = []
        self._shapes: set[Shape] = set()
        self._containers: frozenset[Container] = frozenset()

    def write(self, pairs: Pairs) -> None:
        arrays, shape = fields_of(pairs, self._names)
        kinds = self._names or DEFAULT_COLUMNS
        given = dict(zip(kinds, arrays, strict=True))
        typed = {name: fitted(given[name], name, kind) for name, kind in kinds.items() if kind}
        try:
            table = pa.table({n: typed[n] if n in typed else plain(a) for n, a in given.items()})
            found = (containers_of(given[it.name], it.type, (it.name,)) for it in table.schema)
            containers = self._containers.union(*found)
            tuple_places(containers)
            schema = _widened([self._schema, table.schema])
            if schema != self._schema:
                self._end_file()
                self._schema = schema
            self._held.append(_conformed(table, schema))
        except ValueError as error:
            raise BadRecord(f"{error}. {_REMEDY}", getattr(error, "row", 0)) from None
        self._shapes.add(shape)
        self._containers = containers
        self._held_bytes += table.nbytes
        if self._held_bytes > _ROW_GROUP_BYTES:
            self._write_row_group()

    def _write_row_group(self) -> None:
        if self._held:
            self._open().write_table(pa.concat_tables(self._held))
        self._held, self._held_bytes = [], 0

    def _open(self) -> Any:
        if self._writer is None:
            try:
                self._writer = pq.ParquetWriter(self._stream, self._schema, compression=self._codec)
            except pa.ArrowNotImplementedError as error:
                raise JobFailed(f"{error} {_REMEDY}.") from None
        return self._writer

    def _end_file(self) -> None:
        self._write_row_group()
        if self._writer is not None:
            self._writer.close()
            self._writer = None
            self._files.append((self._stream.tell(), self._schema))

    def finish(self) -> Layout:
        self._open()
        self._end_file()
        return Layout(tuple(self._files), frozenset(self._shapes), self._containers)


def _declared(names: Columns) -> Any:
    return pa.schema([(n, kind or pa.null()) for n, kind in (names or DEFAULT_COLUMNS).items()])


def _widened(schemas: list[Any]) -> Any:
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"the types do not fit one Parquet column ({error})") from None


def _conformed(table: Any, schema: Any) -> Any:
    if table.schema == schema:
        return table
    arrays = [exact_cast(table[field.name].combine_chunks(), field.type) for field in schema]
    return pa.table(arrays, schema=schema)


def unify(parts: list[Part], codec: str | None) -> list[Part]:
    """The parts to publish. Each whose schema is not the widest is written again, beside itself.

    An output with no rows has no parts, unless the job gave each column a type. Readers take a
    table's schema from its first file, so one of unknown types would spoil the folders beside it.
    """
    try:
        _tuples_of(parts)
        schema = _widened([schema for part in parts for _, schema in part.detail.files])
        if not any(part.rows for part in parts) and pa.null() in schema.types:
            return []
        return [
            part if [s for _, s in part.detail.files] == [schema] else _rewrite(part, schema, codec)
            for part in parts
        ]
    except ValueError as error:
        raise JobFailed(f"The parts cannot share one schema: {error}. {_REMEDY}.") from None


def _tuples_of(parts: list[Part]) -> frozenset[Place]:
    return tuple_places(container for part in parts for container in part.detail.containers)


def _rewrite(part: Part, schema: Any, codec: str | None) -> Part:
    url = f"{part.url}.unified"
    with storage.open_file(url, "wb") as stream:
        with pq.ParquetWriter(stream, schema, compression=codec or "snappy") as writer:
            for table in _tables(part):
                writer.write_table(_conformed(table, schema))
        size = stream.tell()
    return replace(part, url=url, size=size, detail=replace(part.detail, files=((size, schema),)))


class _Window(io.RawIOBase):
    """A range of a stream, as a file of its own."""

    def __init__(self, stream: IO[bytes], start: int, end: int) -> None:
        self._stream, self._start, self._end = stream, start, end

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = (self._start, self._stream.tell(), self._end)[whence]
        return self._stream.seek(origin + offset) - self._start

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._stream.read(size)


def _tables(part: Part) -> Iterator[Any]:
    start = 0
    with storage.open_file(part.url) as stream:
        for end, _ in part.detail.files:
            file = pq.ParquetFile(_Window(stream, start, end))
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, use_threads=False)
            start = end


@dataclass(frozen=True, kw_only=True)
class StoredParquet(Parquet):
    """A job's parts, read back as the pairs that it wrote."""

    shape: Shape
    tuples: frozenset[Place]

    @classmethod
    def of(cls, parts: list[Part]) -> "StoredParquet":
        shapes = {shape for part in parts for shape in part.detail.shapes} or {WHOLE}
        if len(shapes) > 1:
            raise JobFailed(
                "This output cannot be read back as pairs: its keys or its values are tuples of "
                "several lengths. Read it as a table, with pandas.read_parquet."
            )
        return cls(shape=shapes.pop(), tuples=_tuples_of(parts))

    def batch(self, rows: pa.RecordBatch, numbers: Numbers, first: int) -> Batch:
        arrays = [restored(rows[name], self.tuples, (name,)) for name in rows.schema.names]
        pairs = self.shape.pairs(arrays)
        return Batch(pairs.keys, pairs.values, numbers)
