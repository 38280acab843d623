"""The tasks themselves: sample, map, combine and reduce."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from mr_dask.api import Aggregate
from mr_dask.formats.base import Split
from mr_dask.records import Array, Pairs, Sorted, columns, take
from mr_dask.shuffle import partitioning
from mr_dask.shuffle.hashing import check_keys
from mr_dask.shuffle.merging import merge
from mr_dask.shuffle.ordering import Ordering
from mr_dask.shuffle.runs import Run
from mr_dask.shuffle.sorting import scattered_rows
from mr_dask.tasks.attempt import Attempt, attempted
from mr_dask.tasks.collector import Collector, with_partials_merged
from mr_dask.tasks.load import Scales, summed
from mr_dask.tasks.mapping import Mapping
from mr_dask.tasks.outputs import Sink, trial_writer
from mr_dask.tasks.reducing import Reducing
from mr_dask.tasks.work import Report, Work

_SAMPLED_SPLITS, _SAMPLED_BATCHES = 64, 16
_FOLDED_RUNS = 8


def sample_task(split: Split, work: Work) -> Array:
    """Some of the keys that the mapper writes for a split, the same ones on every run."""
    if split.number % -(-work.maps // _SAMPLED_SPLITS):
        return pa.nulls(0)

    def body(attempt: Attempt) -> Array:
        source = attempt.program.sources[split.source]
        wanted = max(1000, 100 * attempt.spec.reducers // min(work.maps, _SAMPLED_SPLITS))
        pieces = [p for piece in split.pieces for p in source.format.sample(piece, source.encoding)]
        sample = replace(split, pieces=tuple(pieces[:: -(-len(pieces) // _SAMPLED_BATCHES) or 1]))
        found: list[Array] = []

        def keep(pairs: Pairs) -> None:
            check_keys(pairs.keys)
            found.append(_spread(pairs.keys, wanted))

        Mapping(attempt, sample, keep, lambda pairs: check_keys(pairs.keys)).run(_SAMPLED_BATCHES)
        return _spread(columns.concat(found), wanted) if found else pa.nulls(0)

    return attempted("map", split.number, work, body)


def _spread(keys: Array, most: int) -> Array:
    """Scattered rows, the same on every run: a stride could fall in step with the data."""
    return keys if len(keys) <= most else take(keys, np.sort(scattered_rows(len(keys), most)))


def boundaries_task(samples: Sequence[Array], work: Work) -> Array:
    def body(attempt: Attempt) -> Array:
        ordering = partitioning.Placement(attempt.spec).ordering
        return partitioning.boundaries(samples, ordering, attempt.spec.reducers)

    return attempted("map", 0, work, body)


def map_task(split: Split, work: Work, boundaries: Array | None = None) -> Report:
    def body(attempt: Attempt) -> Report:
        if not attempt.spec.reducers:
            deliver, kept = _output(attempt)
            report = Mapping(attempt, split, deliver, trial_writer(work.kind, attempt.spec)).run()
            return replace(attempt.report() + report, runs=tuple(kept))
        collector = Collector(attempt, boundaries)
        report = Mapping(attempt, split, collector.add, collector.validate).run()
        runs = collector.finish()
        heaviest = collector.poll.heaviest(partitioning.Placement(attempt.spec).ordering)
        return replace(attempt.report() + report, runs=runs, uncombined=heaviest)

    return attempted("map", split.number, work, body)


def _output(attempt: Attempt) -> tuple[Sink, list[Run]]:
    """Where a job's last step writes: to its part or, if it runs as a Bag, to a list."""
    kept: list[Run] = []
    if attempt.work.folder is not None:
        return attempt.part(), kept
    return lambda pairs: kept.append(Run(np.array([0, len(pairs)]), pairs)), kept


def fold(ordering: Ordering, aggregate: Aggregate | None, first: Report, second: Report) -> Report:
    """Two neighbouring reports as one. Many small runs in the graph become one run.

    No code of the user's runs here: `aggregate` is a built-in one, and pickles are left alone.
    """
    report = first + second
    report = replace(report, uncombined=summed(report.uncombined))
    count = next((i for i, run in enumerate(reversed(report.runs)) if not _is_plain(run)), None)
    kept = len(report.runs) - count if count is not None else 0
    runs = report.runs[kept:]
    pairs = [run.pairs for run in runs if run.pairs is not None]
    if len(runs) < _FOLDED_RUNS or len({(p.keys.type, p.values.type) for p in pairs}) > 1:
        return report
    reducers = len(runs[0].bounds) - 1
    places = np.concatenate([np.repeat(np.arange(reducers), np.diff(run.bounds)) for run in runs])
    chunk = ordering.sort(Pairs.concat(pairs))
    chunk, bounds = partitioning.by_reducer(chunk, places[chunk.order[chunk.starts]], reducers)
    if aggregate:
        chunk, bounds = with_partials_merged(aggregate, chunk, bounds)
    return replace(
        report, runs=(*report.runs[:kept], Run(bounds, chunk.unsorted.take(chunk.order)))
    )


def _is_plain(run: Run) -> bool:
    sides = () if run.pairs is None else (run.pairs.keys, run.pairs.values)
    kinds = [kind for side in sides for kind in columns.leaf_types(side.type)]
    # Decimals are added by the script's context, which only a task has.
    return bool(sides) and not any(k == columns.OBJECT or pa.types.is_decimal(k) for k in kinds)


def reduce_task(number: int, mapped: Report, work: Work) -> Report:
    def body(attempt: Attempt) -> Report:
        spec = attempt.spec
        if mapped.bad_records > spec.settings.skip_bad_records:
            return Report()  # The client names the record that was one too many.
        deliver, kept = _output(attempt)
        context = attempt.context(deliver)
        ordering = partitioning.Placement(spec).ordering
        budget = spec.settings.memory_budget if work.scratch else 2**62
        chunks = merge(mapped.runs, number, ordering, budget, attempt.run_file)
        scales = Scales(ordering)
        Reducing(spec.reducer, context, "reducer").run(_counted(chunks, attempt, scales))
        attempt.count("Reduce output records", context.outbox.written)
        load = replace(scales.load(number), uncombined=() if number else summed(mapped.uncombined))
        if isinstance(spec.reducer, Aggregate):  # It gets partial results: no key is heavy.
            load = replace(load, heaviest=())
        return replace(attempt.report(), runs=tuple(kept), loads=(load,))

    return attempted("reduce", number, work, body)


def _counted(chunks: Iterable[Sorted], attempt: Attempt, scales: Scales) -> Iterator[Sorted]:
    for chunk in chunks:
        scales.add(chunk)
        attempt.count("Reduce input groups", len(chunk.starts) - chunk.continues)
        attempt.count("Reduce input records", len(chunk))
        yield chunk
