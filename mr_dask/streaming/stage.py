"""What commands and Hadoop's library classes share as the steps of a job."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from mr_dask.api import Context, Mapper, Reducer
from mr_dask.errors import BadRecord, printable
from mr_dask.records import Array, Batch, Pairs, Sorted
from mr_dask.streaming.keyfields import Comparator, own_keys
from mr_dask.streaming.protocol import in_blocks

Blocks = Generator[Pairs, None, None]


@dataclass(frozen=True)
class Handover:
    """What becomes of a stage's pairs: keys gain their sort fields, or bytes become text."""

    comparator: Comparator | None = None
    as_text: bool = False


class Stage(Mapper, Reducer):
    """A mapper, combiner or reducer that works on blocks. As it is, it passes them through."""

    handover = Handover()

    def mapped(self, batches: Iterator[Batch], context: Context) -> Blocks:
        for batch in batches:
            yield batch.pairs()

    def reduced(self, chunks: Iterator[Sorted], context: Context) -> Blocks:
        for chunk in chunks:
            yield from in_blocks(chunk)

    def map_stream(self, batches: Iterator[Batch], context: Context) -> None:
        self._write(self.mapped(batches, context), context)

    def reduce_stream(self, chunks: Iterator[Sorted], context: Context) -> None:
        if self.handover.comparator:
            chunks = map(_without_sort_fields, chunks)
        self._write(self.reduced(chunks, context), context)

    def _write(self, blocks: Blocks, context: Context) -> None:
        comparator = self.handover.comparator if context.task.kind == "map" else None
        with closing(blocks):
            for pairs in blocks:
                if comparator:
                    pairs = Pairs(comparator.with_sort_fields(pairs.keys), pairs.values)
                elif self.handover.as_text:
                    remedy = "For columns of bytes, add --binary"
                    pairs = Pairs(decoded(pairs.keys, remedy), decoded(pairs.values, remedy))
                context.write_pairs(pairs)
                context.outbox.flush()  # Blocks are large already. Held, they would be copied.


def _without_sort_fields(chunk: Sorted) -> Sorted:
    return replace(chunk, unsorted=Pairs(own_keys(chunk.unsorted.keys), chunk.unsorted.values))


def decoded(column: Array, remedy: str) -> Array:
    """A column of bytes as text. Any other stays as it is."""
    if column.type != pa.binary():
        return column
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        bad: Any = next(item for item in column.to_pylist() if item and not _is_utf8(item))
        raise BadRecord(f"'{printable(bad)}' is not UTF-8 text. {remedy}") from None


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data
