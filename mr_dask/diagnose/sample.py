"""Some of a job's input, held in memory so that it can be cut into any map tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from mr_dask.config import KB
from mr_dask.errors import JobRefused
from mr_dask.formats import memory
from mr_dask.formats.base import Format, Piece, Reading, Split
from mr_dask.formats.lines import NLines
from mr_dask.records import Batch
from mr_dask.run.plan import Plan
from mr_dask.tasks import blame

_MOST_PIECES = 32
_RECORD_BYTES, _LEAST_BYTES = 256, 256 * KB


@dataclass(frozen=True, eq=False)
class Stretch:
    """Neighbouring records of one piece of the input."""

    piece: Piece
    batch: Batch


@dataclass(frozen=True)
class Portion:
    """The records of one map task. `source` is the number of the job's input that they are from."""

    source: int
    stretches: tuple[Stretch, ...]

    def __len__(self) -> int:
        return sum(len(stretch.batch) for stretch in self.stretches)

    def slice(self, start: int, stop: int) -> "Portion":
        kept = []
        for stretch in self.stretches:
            rows = np.arange(max(start, 0), min(stop, len(stretch.batch)))
            if len(rows):
                kept.append(Stretch(stretch.piece, stretch.batch.take(rows)))
            start, stop = start - len(stretch.batch), stop - len(stretch.batch)
        return Portion(self.source, tuple(kept))

    def split(self, number: int) -> Split:
        pieces = (replace(stretch.piece, detail=stretch) for stretch in self.stretches)
        return Split(number, self.source, tuple(pieces))


class Replay(Format):
    """Gives a task the records that `original` has read. A piece's detail is its `Stretch`."""

    def __init__(self, original: Format) -> None:
        self._original = original
        vars(self)["unit"] = original.unit

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        yield piece.detail.batch

    def lines_before(self, piece: Piece, encoding: str) -> int:
        return self._original.lines_before(piece.detail.piece, encoding)


class Sample:
    """Up to `limit` records, or fewer if they are large: the first of each input or, with `spread`,
    those at the starts of pieces from all over it.

    `portions` follow the job's own splits. `whole` says that no record was left out.
    """

    def __init__(self, plan: Plan, limit: int, spread: bool) -> None:
        self._plan = plan
        self.whole = True
        self.portions: list[Portion] = []
        for source in range(len(plan.sources)):
            rows = max(1, limit // len(plan.sources))
            size = max(_LEAST_BYTES, _RECORD_BYTES * rows)
            pieces = self._pieces(source, rows)
            step = -(-len(pieces) // min(_MOST_PIECES, rows)) if spread else 1
            chosen = pieces[:: step or 1]
            self.whole &= len(chosen) == len(pieces)
            by_split: dict[int, list[Stretch]] = {}
            for done, (split, piece) in enumerate(chosen):
                if rows <= 0 or size <= 0:
                    self.whole = False
                    break
                share = len(chosen) - done if spread else 1
                for batch, taken in self._read(source, piece, rows // share, size // share):
                    by_split.setdefault(split, []).append(Stretch(piece, batch))
                    rows, size = rows - len(batch), size - taken
            self.portions += [Portion(source, tuple(some)) for some in by_split.values()]
        if not self.portions:
            raise JobRefused("The input has no records.")

    def __len__(self) -> int:
        return sum(map(len, self.portions))

    def cut(self, count: int) -> list[Portion]:
        """The same records in about `count` more tasks, as smaller splits would give them."""
        portions = []
        for portion in self.portions:
            size = len(portion)
            # That format promises each task its lines, so a mapper may count on them.
            fixed = isinstance(self._plan.sources[portion.source].format, NLines)
            tasks = 1 if fixed else min(size, 1 + -(-count * size // len(self)))
            edges = [-(-size * i // tasks) for i in range(tasks + 1)]
            portions += [portion.slice(start, stop) for start, stop in pairwise(edges)]
        return portions

    def _pieces(self, source: int, room: int) -> Sequence[tuple[int, Piece]]:
        if (bag := self._plan.bags.get(source)) is None:
            splits = (split for split in self._plan.splits if split.source == source)
            return [(split.number, piece) for split in splits for piece in split.pieces]
        items: list[Any] = []
        for partition in bag.to_delayed():
            if len(items) > room:
                break
            items += partition.compute(scheduler="sync")
        pairs = memory.pairs_of_items(items[: room + 1])
        return [(0, piece) for piece in memory.pieces(pairs, "the Bag", 2**62)]

    def _read(self, number: int, piece: Piece, rows: int, size: int) -> Iterator[tuple[Batch, int]]:
        """A piece's first records, in batches, each with its size."""
        source, spec = self._plan.sources[number], self._plan.spec

        def reject(line: int, record: str | bytes, reason: str) -> None:
            if not spec.settings.skip_bad_records:
                line += source.format.lines_before(piece, source.encoding) + 1
                where = blame.place(piece.name, source.format.unit, line)
                raise blame.failure(where, reason, record=record)

        reading = Reading(source.encoding, reject, lambda _: None, spec.conf)
        for batch in filter(len, source.format.read(piece, reading)):
            head = batch.take(np.arange(min(rows, len(batch))))
            sizes = head.pairs().row_bytes()
            # The record that passes the size is kept, so that even a large one is sampled.
            count = int(np.searchsorted(np.cumsum(sizes) - sizes, max(size, 1)))
            taken = int(sizes[:count].sum())
            if count:
                yield head.take(np.arange(count)), taken
            if count < len(batch):
                self.whole = False
                return
            size -= taken
            rows = rows - count if size > 0 else 0
