"""Run a sample in ways that must not change its result, one change at a time."""

import copy
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from numbers import Number
from typing import Any

import numpy as np

from mr_dask.api import Aggregate, JobSpec, TotalOrder
from mr_dask.diagnose import partitioner
from mr_dask.diagnose.bench import Bench, Written, bench_for, pairs_of
from mr_dask.diagnose.compare import Pair, changed_keys, identity, in_order, rounding_slack
from mr_dask.diagnose.findings import Check, Finding, listed, shown
from mr_dask.diagnose.sample import Portion, Sample
from mr_dask.errors import JobFailed
from mr_dask.records import Pairs
from mr_dask.run.summary import plural
from mr_dask.shuffle.ordering import Ordering

RECORDS = 2000
# A step that takes a whole stream may start a program for each task.
_MOST_CUTS, _MOST_STREAM_CUTS = 100, 8

_ALONE: dict[str, Any] = {"reducers": 1, "partitioner": None}
_CAUSES = {
    "again": "A step uses chance, the time, or something outside the job that changes.",
    "splits": "The mapper carries state from one record to the next, and a split may begin at "
    "any record. Make each record stand alone, or read with input_format='whole'.",
    "order": "The reducer depends on the order of its values, which Hadoop does not keep. Sort "
    "them, or put what orders them in the key and use group_by.",
    "combiner": "The combiner's output cannot stand in for its input, as a mean of means is not "
    "the mean. Combine what adds up, such as (sum, count), and finish in the reducer.",
    "aggregate": "The aggregate's `merge` of partial results is not its `partial` of all the "
    "values. Keep what adds up, such as (sum, count), until `finish`.",
    "key": "The combiner changes its key. It may not run at all, so change keys in the mapper.",
    "type": "The combiner changes its value's type. It may run twice or not at all, so make the "
    "mapper write the type that the combiner writes.",
    "reducers": "The reducer carries state from one key to the next, and each reducer sees only "
    "some keys. Send what belongs together to one key.",
    "groups": "The partitioner parts keys that group_by joins. Partition on those fields alone.",
}


def check(spec: JobSpec, inputs: Any) -> Check:
    """Raises `JobFailed` if the job fails on the sample as it stands."""
    with bench_for(spec, inputs) as bench:
        sample = Sample(bench.plan, RECORDS, spread=True)
        trials = _Trials(bench, sample)
        try:
            findings = tuple(trials.findings())
        except JobFailed as error:
            if not (refused := partitioner.refusal(error)):
                raise
            findings = (refused,)
            trials.tried.append("the partitioner")
    tried, notes = tuple(trials.tried), tuple(trials.notes)
    return Check(spec.name, len(sample), sample.whole, tried, findings, notes)


class _Trials:
    """Each trial is compared with the plainest run: no combiner, and one reducer."""

    def __init__(self, bench: Bench, sample: Sample) -> None:
        self._bench, self._sample, self._spec = bench, sample, bench.spec
        self.tried: list[str] = []
        self.notes: list[str] = []
        self._maps = bench.map_all(sample.portions)
        self._mapped = Pairs.concat([task.pairs for task in self._maps])
        self._slack = rounding_slack(self._mapped)
        self._plain: list[Pair] = []

    def findings(self) -> Iterator[Finding]:
        spec, combiner = self._spec, None
        if not len(self._mapped):
            self.notes.append("The mapper wrote nothing for these records, so little was tested.")
        if spec.reducers:
            # A job that fails as it stands is reported as `run` would report it.
            self._result([self._mapped], combiner=spec.combiner, **self._own_reducers())
        if self._bench.has_combiner:
            combiner = self._combiner_output()
        try:
            self._plain = self._whole_job(self._maps)
        except JobFailed as error:
            if not self._bench.has_combiner:
                raise
            self.tried.append("no pass of the combiner")
            yield combiner or _failure("combiner", "with no combiner", error, _CAUSES["type"])
            return
        if finding := self._again():
            yield finding  # Every other trial would differ too.
            return
        found = [self._splits()]
        if spec.reducers and len(self._mapped):
            self.tried.append("values reversed and shuffled")
            order, passes = self._shuffle()
            found += [order, combiner or passes, self._partitioner() or self._reducer_counts()]
        yield from filter(None, found)

    def _own_reducers(self) -> dict[str, Any]:
        return {"reducers": self._spec.reducers, "partitioner": self._spec.partitioner}

    def _result(self, tasks: Sequence[Pairs], **changes: Any) -> list[Pair]:
        changes = {"combiner": None, **_ALONE, **changes}
        collected = self._bench.collect(tasks, **changes)
        runs = [run for some in collected for run in some]
        # A reducer with no keys is run only if it is the first: there may be thousands.
        busy = [n for n in range(changes["reducers"]) if any(run.segment(n) for run in runs)]
        parts = [self._bench.reduce(collected, number, **changes)[1] for number in busy or [0]]
        return [pair for part in parts for pair in (*part.pairs, *_aside(part))]

    def _whole_job(self, maps: Sequence[Written]) -> list[Pair]:
        mapped = Pairs.concat([task.pairs for task in maps])
        result = self._result([mapped]) if self._spec.reducers else list(mapped)
        return result + [pair for task in maps for pair in _aside(task)]

    def _after_maps(self, tasks: Sequence[Pairs], **changes: Any) -> list[Pair]:
        return self._result(tasks, **changes) + [p for task in self._maps for p in _aside(task)]

    def _differs(
        self, step: str, plain: str, changed: str, cause: str, run: Callable[[], list[Pair]]
    ) -> Finding | None:
        try:
            result = run()
        except JobFailed as error:
            return _failure(step, changed, error, _CAUSES[cause])
        if not (keys := list(islice(changed_keys(self._plain, result, self._slack), 1))):
            return None
        key = keys[0]
        given = _values_of(key, self._bench.as_written(self._mapped))
        evidence = [("mapper's values", listed(given))] if given and step != "mapper" else []
        evidence += [(plain, listed(_values_of(key, self._plain)))]
        evidence += [(changed, listed(_values_of(key, result)))]
        problem = f"The result for the key {shown(key)} changes."
        return Finding(step, key, problem, tuple(evidence), _CAUSES[cause])

    def _mapped_as(self, portions: Sequence[Portion]) -> Callable[[], list[Pair]]:
        return lambda: self._whole_job(self._bench.map_all(portions))

    def _again(self) -> Finding | None:
        self.tried.append("a second run")
        run = self._mapped_as(self._sample.portions)
        with self._bench.with_other_random_numbers():
            return self._differs("job", "in one run", "in the next", "again", run)

    def _splits(self) -> Finding | None:
        own = self._sample.portions
        streams = any(self._bench.maps_by(portion.source) == "map_stream" for portion in own)
        cuts = [self._sample.cut(n) for n in (1, _MOST_STREAM_CUTS if streams else _MOST_CUTS)]
        layouts = {len(portions): portions for portions in cuts if len(portions) > len(own)}
        self.tried.append(_series([len(own), *layouts], "split"))
        plain = f"in {plural(len(own), 'split')}"
        return _smallest(
            self._differs("mapper", plain, f"in {count} splits", "splits", self._mapped_as(cut))
            for count, cut in layouts.items()
        )

    def _order(self) -> Finding | None:
        rows = np.arange(len(self._mapped))
        orders = {
            "reversed": rows[::-1].copy(),
            "shuffled": np.random.default_rng(0).permutation(rows),
        }
        return _smallest(
            self._differs(
                "reducer",
                "in input order",
                name,
                "order",
                lambda order=order: self._after_maps([self._mapped.take(order)]),  # type: ignore[misc]
            )
            for name, order in orders.items()
        )

    def _uneven(self, last: bool) -> list[Pairs]:
        """Two tasks, of which one has a single value of each key: equal halves hide a mean."""
        chunk = Ordering().sort(self._mapped)
        single = np.zeros(len(chunk), bool)
        single[chunk.order[chunk.starts + (chunk.sizes - 1) * last]] = True
        return [self._mapped.take(np.flatnonzero(m)) for m in (single != last, single == last)]

    def _scattered(self) -> list[Pairs]:
        """Three tasks that take each key's values in order, cut at random."""
        chunk, rng = Ordering().sort(self._mapped), np.random.default_rng(0)
        groups = np.repeat(np.arange(len(chunk.starts)), chunk.sizes)
        tasks = np.sort(3 * groups + rng.choice(3, len(chunk), p=[0.2, 0.5, 0.3])) % 3
        return [self._mapped.take(chunk.order[tasks == task]) for task in range(3)]

    def _combined(self, tasks: Sequence[Pairs]) -> list[Pairs]:
        return list(map(pairs_of, self._bench.collect(tasks, **_ALONE)))

    def _most_values(self) -> int:
        return int(Ordering().sort(self._mapped).sizes.max())

    def _with(self, more: Sequence[Pairs]) -> "_Trials":
        trials = copy.copy(self)
        trials._mapped = Pairs.concat([self._mapped, *more])
        try:
            trials._plain = trials._after_maps([trials._mapped])
        except JobFailed:  # The reducer takes no repeats.
            return self
        return trials

    def _shuffle(self) -> tuple[Finding | None, Finding | None]:
        """The order of values and the combiner. Uneven shares take three values of a key."""
        order, most, mapped = self._order(), self._most_values(), self._mapped
        if most > 1 or self._sample.whole:
            return order, (self._with([mapped]) if most == 2 else self)._passes()
        # The repeats of a key may lie anywhere in the rest of the input, so others stand in.
        rolled = (np.roll(np.arange(len(mapped)), -by) for by in (1, 2))
        lent = self._with([Pairs(mapped.keys, mapped.take(rows).values) for rows in rolled])
        if passes := lent._passes():
            self.notes.append("No key repeats in the sample, so each was lent values of others.")
        # Keys may well be unique in all the input, and then this is no fault.
        if not (order or self._spec.group_by) and lent._order():
            self.notes.append(
                "No key repeats in the sample. If one does elsewhere in the input, its result "
                "will depend on the order of its values."
            )
        return order, passes

    def _passes(self) -> Finding | None:
        if isinstance(self._spec.reducer, Aggregate):
            self.tried.append("partial results merged")
            step, cause, plain = "reducer", "aggregate", "in one piece"
            ways = {
                "merged from two": lambda: self._uneven(False),
                "from two others": lambda: self._uneven(True),
                "merged from three": self._scattered,
            }
        elif self._bench.has_combiner:
            self.tried.append("0, 1 and 2 passes of the combiner")
            step, cause, plain = "combiner", "combiner", "with no combiner"
            ways = {
                "combined in two tasks": lambda: self._combined(self._uneven(False)),
                "combined in three": lambda: self._combined(self._scattered()),
                "combined twice": lambda: self._combined(
                    [Pairs.concat(self._combined(self._uneven(True)))]
                ),
            }
        else:
            return None
        if (most := self._most_values()) < 3:
            values = plural(most, "value")
            self.notes.append(f"No key has over {values} here, too few to test how they combine.")
        return _smallest(
            self._differs(step, plain, name, cause, lambda way=way: self._after_maps(way()))  # type: ignore[misc]
            for name, way in ways.items()
        )

    def _combiner_output(self) -> Finding | None:
        """A combiner must write the keys and the types that it is given, whatever comes of it."""
        given, wrote = map(self._bench.as_written, (self._mapped, *self._combined([self._mapped])))
        before, after = ({identity(key): key for key, _ in pairs} for pairs in (given, wrote))
        if new := in_order(key for name, key in after.items() if name not in before):
            lost = in_order(key for name, key in before.items() if name not in after)
            key = (lost or new)[0]
            evidence = (("keys that vanish", listed(lost)), ("keys that appear", listed(new)))
            problem = f"The combiner does not keep the key {shown(key)}."
            if not lost:
                problem = f"The combiner makes up the key {shown(key)}."
            return Finding("combiner", key, problem, evidence, _CAUSES["key"])
        kinds = tuple({_kind(value) for _, value in given})
        if odd := in_order(key for key, value in wrote if not isinstance(value, kinds)):
            key = odd[0]
            evidence = (
                ("mapper's values", listed(_values_of(key, given))),
                ("combiner's values", listed(_values_of(key, wrote))),
            )
            problem = f"The combiner writes another type than the mapper for the key {shown(key)}."
            return Finding("combiner", key, problem, evidence, _CAUSES["type"])
        return None

    def _partitioner(self) -> Finding | None:
        given = self._spec.partitioner
        if given is None or (_is_ours(given) and "partition" not in vars(given)):
            return None
        self.tried.append("the partitioner asked again, and in another process")
        return partitioner.unrepeatable(self._bench, self._mapped)

    def _reducer_counts(self) -> Finding | None:
        spec, found, counts = self._spec, [], [1]
        step, cause = "reducer", "reducers"
        if spec.group_by and spec.partitioner and not _is_total_order(spec):
            step, cause = "partitioner", "groups"
        for count in sorted({2, 3, spec.reducers} - {1}):
            try:
                result = self._after_maps(
                    [self._mapped], **self._own_reducers() | {"reducers": count}
                )
            except JobFailed:
                # A partitioner may be written for one count. With any other it fails, loudly.
                self.notes.append(f"The job fails with {count} reducers.")
                continue
            counts.append(count)
            label = f"with {count} reducers"
            found.append(self._differs(step, "with 1 reducer", label, cause, result.copy))
        self.tried.append(_series(counts, "reducer"))
        return _smallest(iter(found))


def _is_ours(step: Any) -> bool:
    return type(step).__module__.startswith("mr_dask.")


def _is_total_order(spec: JobSpec) -> bool:
    return isinstance(spec.partitioner, TotalOrder)


def _aside(task: Written) -> list[Pair]:
    return [((name, key), value) for name, pairs in task.side_outputs for key, value in pairs]


def _values_of(key: Any, pairs: Any) -> list[Any]:
    return [value for own, value in pairs if identity(own) == identity(key)]


def _kind(value: Any) -> Any:
    """The types that may stand in for a value's: any number for a number, a dict for a Counter."""
    families = (Number | np.bool_, dict, set | frozenset, tuple, str)
    return next((family for family in families if isinstance(value, family)), type(value))


def _failure(step: str, condition: str, error: JobFailed, cause: str) -> Finding:
    evidence = (("error", str(error).splitlines()[0]),)
    return Finding(step, None, f"The job fails when it runs {condition}.", evidence, cause)


def _smallest(trials: Iterator[Finding | None]) -> Finding | None:
    found = [finding for finding in trials if finding]
    keys = in_order(finding.key for finding in found if finding.key is not None)
    return next((f for f in found if not keys or f.key is keys[0]), None)


def _series(counts: list[int], noun: str) -> str:
    last = plural(counts[-1], noun)
    return f"{', '.join(map(str, counts[:-1]))} and {last}" if counts[1:] else last
