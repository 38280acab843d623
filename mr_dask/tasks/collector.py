"""The map side of the shuffle: gather, combine, sort and spill a mapper's pairs."""

import copy
from contextlib import ExitStack
from itertools import pairwise

import numpy as np

from mr_dask.api import Aggregate, JobSpec
from mr_dask.config import KB, MB
from mr_dask.records import Array, Numbers, Pairs, Sorted
from mr_dask.shuffle.hashing import check_keys
from mr_dask.shuffle.ordering import group
from mr_dask.shuffle.partitioning import Placement, by_reducer
from mr_dask.shuffle.runs import Run, RunFile
from mr_dask.tasks.attempt import Attempt
from mr_dask.tasks.reducing import Reducing, blaming_keys, merged_partials

# Map output travels in the graph up to these sizes: for the job, and for one task.
_INLINE_BYTES, _INLINE_TASK_BYTES = 32 * MB, 256 * KB
# What sorting, and what hashing, needs for each row beside the pair itself.
_SORT_BYTES, _HASH_BYTES = 32, 12


def aggregate_of(spec: JobSpec) -> Aggregate | None:
    """The aggregate that runs on the map side. As the reducer, it needs no other combiner."""
    return next((s for s in (spec.reducer, spec.combiner) if isinstance(s, Aggregate)), None)


class _Buffer:
    def __init__(self, row_cost: int, limit: int) -> None:
        self._row_cost, self._limit = row_cost, limit
        self._pairs: list[Pairs] = []
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def add(self, pairs: Pairs) -> bool:
        """True once it is full."""
        self._pairs.append(pairs)
        self._size += pairs.nbytes + self._row_cost * len(pairs) + KB
        return self._size >= self._limit

    def drain(self) -> Pairs:
        pairs, self._pairs, self._size = self._pairs, [], 0
        return Pairs.concat(pairs)


class Collector:
    def __init__(self, attempt: Attempt, boundaries: Array | None) -> None:
        self._attempt, spec = attempt, attempt.spec
        self._placement = Placement(spec, boundaries)
        self._aggregate = aggregate_of(spec)
        budget = spec.settings.memory_budget
        self._values = _Buffer(_HASH_BYTES, budget // 2)
        self._unsorted = _Buffer(_SORT_BYTES, budget // 2 if self._aggregate else budget)
        self._runs: list[Run] = []
        self._file: RunFile | None = None
        self._closing = attempt.exits.enter_context(ExitStack())

    def validate(self, pairs: Pairs) -> None:
        check_keys(pairs.keys)
        if self._aggregate:
            self._aggregate.check(pairs.values)

    def add(self, pairs: Pairs) -> None:
        self.validate(pairs)
        if self._aggregate:
            if self._values.add(pairs) and self._unsorted.add(self._partials(self._aggregate)):
                self._spill()
        elif self._unsorted.add(pairs):
            self._spill()

    def finish(self) -> tuple[Run, ...]:
        if self._aggregate and self._values:
            self._unsorted.add(self._partials(self._aggregate))
        if self._unsorted:
            self._spill(last=True)
        self._closing.close()
        return tuple(self._runs)

    def _partials(self, aggregate: Aggregate) -> Pairs:
        pairs = self._values.drain()
        self._attempt.count("Combine input records", len(pairs))
        keys, groups = group(pairs)
        with blaming_keys("aggregate", lambda: keys):
            return Pairs(keys, aggregate.partial_batch(groups, pairs.values))

    def _spill(self, last: bool = False) -> None:
        attempt = self._attempt
        # Hadoop leaves a combiner's pairs with their reducer even if their keys have changed.
        # Streaming does the same. Other jobs partition them again, so that a key has one reducer.
        in_place = attempt.spec.streaming_names and attempt.spec.combiner
        chunk, bounds = self._arranged(self._unsorted.drain())
        if self._aggregate:
            chunk, bounds = with_partials_merged(self._aggregate, chunk, bounds)
        elif attempt.spec.combiner:
            shares = self._combined(chunk, bounds)
            chunk, bounds = (
                self._in_place(shares) if in_place else self._arranged(Pairs.concat(shares))
            )
        if self._aggregate or attempt.spec.combiner:
            attempt.count("Combine output records", len(chunk))
        if not len(chunk):
            return
        cap = min(_INLINE_BYTES // attempt.work.maps, _INLINE_TASK_BYTES)
        cap = min(cap, attempt.spec.settings.memory_budget // attempt.work.maps)
        small = last and not (self._runs or in_place) and chunk.unsorted.nbytes <= cap
        if small or attempt.work.scratch is None:
            self._runs.append(Run(bounds, chunk.unsorted.take(chunk.order)))
            return
        self._file = self._file or self._closing.enter_context(attempt.run_file())
        self._runs.append(self._file.append(chunk, bounds.tolist()))
        attempt.count("Spilled Records", len(chunk))

    def _arranged(self, pairs: Pairs) -> tuple[Sorted, Numbers]:
        reducers = self._attempt.spec.reducers
        chunk = self._placement.ordering.sort(pairs)
        if not len(chunk):
            return chunk, np.zeros(reducers + 1, np.int64)
        with blaming_keys("partitioner", lambda: chunk.first_keys):
            places = self._placement.reducers_of(chunk.first_keys)
        return by_reducer(chunk, places, reducers)

    def _in_place(self, shares: list[Pairs]) -> tuple[Sorted, Numbers]:
        bounds = np.cumsum([0, *map(len, shares)])
        each = list(zip(map(self._placement.ordering.sort, shares), bounds, strict=False))
        order = np.concatenate([chunk.order + first for chunk, first in each])
        starts = np.concatenate([chunk.starts + first for chunk, first in each])
        return Sorted(Pairs.concat(shares), order, starts), bounds

    def _combined(self, chunk: Sorted, bounds: Numbers) -> list[Pairs]:
        """As in Hadoop, a new combiner takes each reducer's share of a spill."""
        attempt = self._attempt
        attempt.count("Combine input records", len(chunk))
        combined: list[Pairs] = []
        shares = []

        def keep(pairs: Pairs) -> None:
            check_keys(pairs.keys)
            combined.append(pairs)

        for start, end in pairwise(bounds.tolist()):
            if start < end:
                combiner = copy.deepcopy(attempt.spec.combiner)
                Reducing(combiner, attempt.context(keep), "combiner").run([chunk.slice(start, end)])
            shares.append(Pairs.concat(combined))
            combined.clear()
        return shares


def with_partials_merged(
    aggregate: Aggregate, chunk: Sorted, bounds: Numbers
) -> tuple[Sorted, Numbers]:
    rows = np.arange(len(chunk.starts))
    merged = Sorted(merged_partials(aggregate, chunk), rows, rows)
    return merged, np.searchsorted(chunk.starts, bounds)
