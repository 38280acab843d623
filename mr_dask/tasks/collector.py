"""The map side of the shuffle: gather, combine, sort and spill a mapper's pairs."""

import copy
from collections.abc import Callable
from contextlib import ExitStack
from itertools import pairwise

import numpy as np
import pyarrow as pa

from mr_dask.api import Aggregate, JobSpec
from mr_dask.api.steps import entry_point
from mr_dask.config import BATCH_BYTES, KB, MB
from mr_dask.records import Array, Numbers, Pairs, Sorted, Spans, to_numpy
from mr_dask.shipping import generators
from mr_dask.shuffle.hashing import check_keys
from mr_dask.shuffle.numbering import cell_widths, is_plain
from mr_dask.shuffle.partitioning import Placement, by_reducer
from mr_dask.shuffle.runs import Run, RunFile
from mr_dask.shuffle.sorting import dense, sort_codes
from mr_dask.tasks.attempt import Attempt
from mr_dask.tasks.buffers import Aggregating, Buffer, Numbered, Plain
from mr_dask.tasks.load import Poll
from mr_dask.tasks.reducing import Reducing, aggregate_hooks, blaming_keys, merged_partials

# Map output travels in the graph up to these sizes: for the job, and for one task.
_INLINE_BYTES, _INLINE_TASK_BYTES = 32 * MB, 256 * KB
# Smaller deliveries, as from small files, are joined first.
_FEW_BYTES = 128 * KB


def aggregate_of(spec: JobSpec) -> Aggregate | None:
    """The aggregate that runs on the map side. As the reducer, it needs no other combiner."""
    return next((s for s in (spec.reducer, spec.combiner) if isinstance(s, Aggregate)), None)


class Collector:
    def __init__(self, attempt: Attempt, boundaries: Array | None) -> None:
        self._attempt, spec = attempt, attempt.spec
        self._placement = Placement(spec, boundaries)
        self._aggregate = aggregate_of(spec)
        self._budget = spec.settings.memory_budget
        self._buffer, self._waiting = self._new_buffer(), Plain()
        #: Reducers cannot weigh keys whose values have been combined.
        self.poll = Poll()
        self._runs: list[Run] = []
        self._file: RunFile | None = None
        self._closing = attempt.exits.enter_context(ExitStack())
        self._hooks = None
        if self._aggregate:
            self._hooks = aggregate_hooks(self._aggregate, attempt.task, spec.conf, "aggregate")
            self._hooks.setup()

    def _new_buffer(self) -> Buffer:
        spec = self._attempt.spec
        if self._aggregate:
            return Aggregating(self._aggregate, self._budget)
        return Numbered() if spec.combiner and entry_point(spec.combiner) == "reduce" else Plain()

    def validate(self, pairs: Pairs) -> None:
        check_keys(pairs.raw_keys)
        if self._aggregate:
            self._aggregate.check(pairs.values)

    def add(self, pairs: Pairs) -> None:
        self.validate(pairs)
        least = self._least_bytes(pairs.raw_keys)
        if not self._waiting.nbytes and pairs.nbytes >= least:
            self._keep(pairs)
            return
        self._waiting.add(pairs)
        if self._waiting.nbytes >= max(least, min(BATCH_BYTES, self._budget // 8)):
            self._keep(self._waiting.drain())

    def _least_bytes(self, keys: Array | Spans) -> int:
        """Pairs wait for more where numbering them now would cost far more than later."""
        if self._aggregate and not (is_plain(keys) and cell_widths(keys)):
            return self._budget // 2  # These keys get new numbers in each batch.
        return min(_FEW_BYTES, self._budget // 8)

    def _keep(self, pairs: Pairs) -> None:
        if not len(pairs):
            return
        if self._aggregate or self._attempt.spec.combiner:
            self._attempt.count("Combine input records", len(pairs))
            self.poll.add(pairs.raw_keys)
        end = 0
        while (start := end) < len(pairs):
            end = min(start + self._buffer.most_rows, len(pairs))
            self._buffer.add(pairs.slice(start, end))
            if self._buffer.nbytes >= self._budget:
                self._spill()

    def finish(self) -> tuple[Run, ...]:
        self._keep(self._waiting.drain())
        if self._buffer.nbytes:
            self._spill(last=True)
        if self._hooks:
            self._hooks.cleanup()
        self._closing.close()
        return tuple(self._runs)

    def _spill(self, last: bool = False) -> None:
        spec = self._attempt.spec
        chunk, bounds = self._arranged(self._drained())
        if self._aggregate:
            chunk, bounds = with_partials_merged(self._aggregate, chunk, bounds)
        elif spec.combiner and spec.streaming_names:
            # Hadoop leaves a combiner's pairs with their reducer even if their keys have changed.
            # A run that travels in the graph may be sorted again, which would not.
            (chunk, bounds), last = self._combined_in_place(chunk, bounds), False
        elif spec.combiner:
            chunk, bounds = self._combined(chunk, bounds)
        self._add_run(chunk, bounds, last)

    def _add_run(self, chunk: Sorted, bounds: Numbers, last: bool = False) -> None:
        attempt = self._attempt
        if self._aggregate or attempt.spec.combiner:
            attempt.count("Combine output records", len(chunk))
        if not len(chunk):
            return
        cap = min(min(_INLINE_BYTES, self._budget) // attempt.work.maps, _INLINE_TASK_BYTES)
        small = last and not self._runs and chunk.unsorted.nbytes <= cap
        if small or attempt.work.scratch is None:
            self._runs.append(Run(bounds, chunk.unsorted.take(chunk.order)))
            return
        self._file = self._file or self._closing.enter_context(attempt.run_file())
        self._runs.append(self._file.append(chunk, bounds.tolist()))
        attempt.count("Spilled Records", len(chunk))

    def _drained(self) -> Pairs:
        full, self._buffer = self._buffer, self._new_buffer()
        return full.drain()

    def _arranged(self, pairs: Pairs) -> tuple[Sorted, Numbers]:
        if pa.types.is_dictionary(pairs.keys.type):
            return self._arranged_by_number(pairs)
        reducers = self._attempt.spec.reducers
        chunk = self._placement.ordering.sort(pairs)
        if not len(chunk):
            return chunk, np.zeros(reducers + 1, np.int64)
        with blaming_keys("partitioner", lambda: chunk.first_keys):
            places = self._placement.reducers_of(chunk.first_keys)
        return by_reducer(chunk, places, reducers)

    def _arranged_by_number(self, pairs: Pairs) -> tuple[Sorted, Numbers]:
        keys = pairs.keys.dictionary
        distinct, bounds = self._arranged(Pairs(keys, pa.nulls(len(keys))))
        ranks, count = dense(distinct.order, distinct.starts)
        codes = ranks.astype(np.int32)[to_numpy(pairs.keys.indices)]
        chunk = Sorted(pairs, *sort_codes(codes, count))
        return chunk, np.append(chunk.starts, len(chunk))[np.searchsorted(distinct.starts, bounds)]

    def _combined(self, chunk: Sorted, bounds: Numbers) -> tuple[Sorted, Numbers]:
        """The combiner's pairs are partitioned again, so that a key has one reducer."""
        written = Plain()

        def keep(pairs: Pairs) -> None:
            written.add(pairs)
            if written.nbytes >= self._budget // 2:
                self._add_run(*self._arranged(written.drain()))

        for start, end in pairwise(bounds.tolist()):
            self._combine(chunk, start, end, keep)
        if (pairs := written.drain()).keys.equals(chunk.first_keys):
            return _one_for_each_group(pairs, chunk, bounds)
        return self._arranged(pairs)

    def _combined_in_place(self, chunk: Sorted, bounds: Numbers) -> tuple[Sorted, Numbers]:
        written, shares = Plain(), []
        for start, end in pairwise(bounds.tolist()):
            self._combine(chunk, start, end, written.add)
            shares.append(written.drain())
        bounds = np.cumsum([0, *map(len, shares)])
        each = list(zip(map(self._placement.ordering.sort, shares), bounds, strict=False))
        order = np.concatenate([share.order + first for share, first in each])
        starts = np.concatenate([share.starts + first for share, first in each])
        return Sorted(Pairs.concat(shares), order, starts), bounds

    def _combine(self, chunk: Sorted, start: int, end: int, keep: Callable[[Pairs], None]) -> None:
        """As in Hadoop, a new combiner takes each reducer's share of a spill."""

        def deliver(pairs: Pairs) -> None:
            check_keys(pairs.keys)
            keep(pairs)

        if start < end:
            combiner = copy.deepcopy(self._attempt.spec.combiner, generators.current().memo())
            context = self._attempt.context(deliver)
            Reducing(combiner, context, "combiner").run([chunk.slice(start, end)])


def with_partials_merged(
    aggregate: Aggregate, chunk: Sorted, bounds: Numbers
) -> tuple[Sorted, Numbers]:
    return _one_for_each_group(merged_partials(aggregate, chunk), chunk, bounds)


def _one_for_each_group(pairs: Pairs, chunk: Sorted, bounds: Numbers) -> tuple[Sorted, Numbers]:
    rows = np.arange(len(pairs))
    return Sorted(pairs, rows, rows), np.searchsorted(chunk.starts, bounds)
