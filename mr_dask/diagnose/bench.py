"""A job's real tasks, run one by one in this thread, with what each writes kept in memory."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from mr_dask.api import Aggregate, JobSpec, TotalOrder
from mr_dask.api.steps import entry_point
from mr_dask.diagnose.sample import Portion, Replay
from mr_dask.errors import JobFailed
from mr_dask.records import Pairs, Sorted
from mr_dask.run import runner
from mr_dask.run.plan import Plan, make_plan
from mr_dask.shuffle import partitioning
from mr_dask.shuffle.merging import merge
from mr_dask.shuffle.runs import Run
from mr_dask.tasks import process
from mr_dask.tasks.attempt import Attempt, attempted
from mr_dask.tasks.collector import Collector
from mr_dask.tasks.mapping import Mapping
from mr_dask.tasks.parcel import pack
from mr_dask.tasks.reducing import Reducing
from mr_dask.tasks.work import Program, Work

T = TypeVar("T")


@dataclass
class Written:
    """What a task wrote. `causes` has, for each pair, its record or its group's key, where known.

    A record is its row in the task's input. A key stands in a 1-tuple.
    """

    chunks: list[Pairs]
    causes: list[Any]
    side_outputs: list[tuple[str, Pairs]]

    @property
    def pairs(self) -> Pairs:
        return Pairs.concat(self.chunks)


class _Mapping(Mapping):
    """Also says which record wrote each pair."""

    def __init__(self, attempt: Attempt, portion: Portion, written: Written) -> None:
        self._kept, self._flushed, self._records = written, 0, 0
        check = Collector(attempt, None).validate if attempt.spec.reducers else lambda _: None
        self._check = check
        super().__init__(attempt, portion.split(attempt.task.number), self._keep, check)

    def _keep(self, pairs: Pairs) -> None:
        self._check(pairs)
        first, outbox = len(self._kept.causes) - self._flushed, self.context.outbox
        records = map(outbox.record_of, range(first, first + len(pairs)))
        self._kept.causes += [None if r < 0 else self._records + r for r in records]
        self._kept.chunks.append(pairs)

    def flush(self) -> None:
        records = self.context.outbox.records
        super().flush()
        self._flushed, self._records = len(self._kept.causes), self._records + records


class _Reducing(Reducing):
    """Also says which group wrote each pair."""

    def __init__(self, attempt: Attempt, written: Written) -> None:
        self._kept, self._flushed = written, 0
        super().__init__(attempt.spec.reducer, attempt.context(self._keep), "reducer")

    def _keep(self, pairs: Pairs) -> None:
        first, outbox = len(self._kept.causes) - self._flushed, self.context.outbox
        groups = map(outbox.record_of, range(first, first + len(pairs)))
        self._kept.causes += [None if g < 0 else (self._keys[g],) for g in groups]
        self._kept.chunks.append(pairs)

    def flush(self) -> None:
        super().flush()
        self._flushed = len(self._kept.causes)


class Bench:
    """Each method takes `changes`: the fields in which its tasks' job differs from the user's."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.spec = plan, plan.spec
        sources = tuple(replace(s, format=Replay(s.format)) for s in plan.sources)
        parcel, self.classes = pack(Program(plan.spec, sources))
        self.work = Work(
            secrets.token_hex(8), parcel, 1, side_files=runner.side_files_of(self.spec)
        )

    @property
    def has_combiner(self) -> bool:
        """An aggregate as the reducer takes the place of any combiner."""
        spec = self.spec
        return bool(spec.reducers and spec.combiner and not isinstance(spec.reducer, Aggregate))

    @contextmanager
    def with_other_random_numbers(self) -> Iterator[None]:
        work, self.work = self.work, replace(self.work, random_salt=1)
        try:
            yield
        finally:
            self.work = work

    def as_written(self, pairs: Pairs) -> list[tuple[Any, Any]]:
        """Pairs as their step wrote them. Streaming puts fields to sort by before a key."""
        if self.spec.streaming_names:
            return [(key[-1] if isinstance(key, tuple) else key, value) for key, value in pairs]
        return list(pairs)

    def maps_by(self, source: int) -> str:
        return entry_point(self.plan.sources[source].mapper)

    def map(self, portion: Portion, number: int = 0, maps: int = 1) -> Written:
        def body(attempt: Attempt, written: Written) -> Written:
            attempt.task.maps = maps
            _Mapping(attempt, portion, written).run()
            return written

        return self._task("map", number, body, {})

    def map_all(self, portions: Sequence[Portion]) -> list[Written]:
        return [self.map(portion, i, len(portions)) for i, portion in enumerate(portions)]

    def collect(self, tasks: Sequence[Pairs], **changes: Any) -> list[tuple[Run, ...]]:
        """Combine, partition and sort each map task's pairs."""
        spec, boundaries = self.spec.changed(**changes), None
        if isinstance(spec.partitioner, TotalOrder):
            ordering = partitioning.Placement(spec).ordering
            boundaries = partitioning.boundaries([p.keys for p in tasks], ordering, spec.reducers)

        def collected(number: int, pairs: Pairs) -> tuple[Run, ...]:
            def body(attempt: Attempt, _: Written) -> tuple[Run, ...]:
                collector = Collector(attempt, boundaries)
                collector.add(pairs)
                return collector.finish()

            return self._task("map", number, body, changes) if len(pairs) else ()

        return [collected(number, pairs) for number, pairs in enumerate(tasks)]

    def reduce(
        self, collected: Sequence[tuple[Run, ...]], number: int, **changes: Any
    ) -> tuple[list[Sorted], Written]:
        """What one reducer is given, and what it writes."""
        runs = [run for some in collected for run in some]

        def body(attempt: Attempt, written: Written) -> tuple[list[Sorted], Written]:
            ordering = partitioning.Placement(attempt.spec).ordering
            chunks = list(merge(runs, number, ordering, 2**62, attempt.run_file))
            _Reducing(attempt, written).run(chunks)
            return chunks, written

        return self._task("reduce", number, body, changes)

    def _task(
        self,
        kind: Literal["map", "reduce"],
        number: int,
        body: Callable[[Attempt, Written], T],
        changes: dict[str, Any],
    ) -> T:
        def changed(attempt: Attempt) -> T:
            written = Written([], [], [])
            attempt.spec = attempt.spec.changed(**changes) if changes else attempt.spec
            attempt.task.reducers = attempt.spec.reducers
            vars(attempt)["part"] = lambda name: lambda p: written.side_outputs.append((name, p))
            return body(attempt, written)

        return attempted(kind, number, self.work, changed)


def pairs_of(runs: Sequence[Run]) -> Pairs:
    return Pairs.concat([run.pairs for run in runs if run.pairs is not None])


@contextmanager
def bench_for(spec: JobSpec, inputs: Any) -> Iterator[Bench]:
    """Tasks run many times over here, so what they print is dropped."""
    with runner.storage_errors(JobFailed):
        bench = Bench(make_plan(spec, inputs))
        try:
            with bench.classes.in_use(), open(os.devnull, "w") as null, redirect_stdout(null):
                yield bench
        finally:
            process.end_job(bench.work.run_id, 0)
