"""Follow records, or one key, through a job's real tasks."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice, pairwise
from typing import Any

from mr_dask.api import Aggregate, JobSpec
from mr_dask.diagnose.bench import Bench, Written, bench_for, pairs_of
from mr_dask.diagnose.compare import identity
from mr_dask.diagnose.findings import shown
from mr_dask.diagnose.sample import Portion, Sample
from mr_dask.diagnose.trail import (
    SHOWN,
    Group,
    Line,
    MapTask,
    Record,
    ReduceTask,
    Trace,
    Traced,
    place_of,
)
from mr_dask.errors import JobFailed, printable
from mr_dask.records import Sorted
from mr_dask.run.summary import plural
from mr_dask.shuffle.ordering import Ordering

RECORDS, RECORDS_FOR_A_KEY = 20, 50_000
_NO_GROUP = object()


def trace(spec: JobSpec, inputs: Any, key: Any = None) -> Trace:
    """`key` may be a key's leading fields, and may be given as a text part would hold it."""
    with bench_for(spec, inputs) as bench:
        limit = RECORDS if key is None else RECORDS_FOR_A_KEY
        return _Tracer(bench, Sample(bench.plan, limit, spread=False), key).trace()


class _Tracer:
    def __init__(self, bench: Bench, sample: Sample, key: Any) -> None:
        self._bench, self._sample, self._key, self._spec = bench, sample, key, bench.spec
        self._ordering = Ordering(None, self._spec.group_by)
        self._portions = sample.portions
        if len(sample.portions) == 1 and not self._spec.settings.split_size:
            self._portions = sample.cut(1)
        names = (s.piece.name for portion in self._portions for s in portion.stretches)
        self._files = list(dict.fromkeys(names))
        self._combines = bench.has_combiner or isinstance(self._spec.reducer, Aggregate)

    def trace(self) -> Trace:
        bench, spec = self._bench, self._spec
        mapped = bench.map_all(self._portions)
        collected = bench.collect([task.pairs for task in mapped]) if spec.reducers else []
        maps, sent = [], []
        for number, (portion, written) in enumerate(zip(self._portions, mapped, strict=True)):
            lines = self._lines(portion)
            rows = self._mapped(portion, lines, written)
            records, pairs = self._records(portion, lines, rows), [pair for _, pair in rows]
            combined = None
            if collected and self._combines:
                pairs = self._combined(pairs, bench.as_written(pairs_of(collected[number])))
                combined = tuple(pairs)
            sent += pairs
            unit = bench.plan.sources[portion.source].format.unit
            if records or combined:
                maps.append(MapTask(number, place_of(lines, unit), records, combined))
        waiting: defaultdict[Hashable, deque[Traced]] = defaultdict(deque)
        for pair in sent:
            waiting[identity(pair.key)].append(pair)
        reduces = []
        for number in range(spec.reducers):
            if spec.reducers <= SHOWN or any(r.segment(number) for rs in collected for r in rs):
                groups = tuple(self._groups(*bench.reduce(collected, number), waiting))
                if groups or self._key is None:
                    reduces.append(ReduceTask(number, groups))
        return Trace(self._headline(), tuple(maps), tuple(reduces), self._remarks(bool(maps)))

    def _headline(self) -> str:
        what = "" if self._key is None else f"the key {shown(self._key)} in "
        some = "" if self._sample.whole else "the first "
        return f"{printable(self._spec.name)}: {what}{some}{plural(len(self._sample), 'record')}"

    def _remarks(self, found: bool) -> tuple[str, ...]:
        notes = ["Each value is marked with the lines that it came from."]
        if len(self._files) > 1:
            notes += [
                ", ".join(f"{_letters(i)} is {printable(f)}" for i, f in enumerate(self._files))
                + "."
            ]
        if len(self._portions) > len(self._sample.portions):
            notes += ["The input is cut in two here, as a larger one would be."]
        if not found:
            notes = [f"The mapper did not write the key {shown(self._key)}."]
        if not self._sample.whole:
            notes += ["The input has more records, which are not counted here."]
        return tuple(notes)

    def _wanted(self, key: Any) -> bool:
        wanted = self._key
        if wanted is None:
            return True
        if isinstance(wanted, str):
            return (_text(key) + "\t").startswith(wanted + "\t")
        fields = wanted if isinstance(wanted, tuple) else (wanted,)
        leads = isinstance(key, tuple) and identity(key[: len(fields)]) == identity(fields)
        return leads or identity(key) == identity(wanted)

    def _lines(self, portion: Portion) -> list[Line]:
        source = self._bench.plan.sources[portion.source]
        lines, before = [], {}
        for stretch in portion.stretches:
            piece = stretch.piece
            if id(piece) not in before:
                before[id(piece)] = source.format.lines_before(piece, source.encoding)
            prefix = _letters(self._files.index(piece.name)) if len(self._files) > 1 else ""
            numbers = (stretch.batch.lines + before[id(piece)] + 1).tolist()
            lines += [Line(piece.name, number, f"{prefix}{number}") for number in numbers]
        return lines

    def _mapped(
        self, portion: Portion, lines: list[Line], written: Written
    ) -> list[tuple[int | None, Traced]]:
        """The wanted pairs in the order that they were written, each with its record's row."""
        rows = zip(written.causes, self._bench.as_written(written.pairs), strict=True)
        found = [(cause, pair) for cause, pair in rows if self._wanted(pair[0])]
        if self._bench.maps_by(portion.source) != "map":
            causes = self._matched(portion, [pair for _, pair in found])
            found = [(cause, pair) for cause, (_, pair) in zip(causes, found, strict=True)]
        return [(row, Traced(*pair, () if row is None else (lines[row],))) for row, pair in found]

    def _matched(self, portion: Portion, pairs: list[tuple[Any, Any]]) -> list[int | None]:
        """A mapper of many records at once does not say which wrote what: each is mapped alone."""
        places: defaultdict[str, deque[int]] = defaultdict(deque)
        for place, pair in enumerate(pairs):
            places[repr(pair)].append(place)
        causes: list[int | None] = [None] * len(pairs)
        for row, alone in islice(
            self._alone(portion, 0), 2 * SHOWN if self._key is None else SHOWN
        ):
            for pair in alone:
                if same := places[repr(pair)]:
                    causes[same.popleft()] = row
        return causes

    def _alone(self, portion: Portion, start: int) -> Iterator[tuple[int, list[tuple[Any, Any]]]]:
        """The records that write a wanted pair, found by halving."""
        size = len(portion)
        if size == 1 or self._key is not None:
            try:
                wrote = self._bench.as_written(self._bench.map(portion).pairs)
            except JobFailed:  # It needs the records before these.
                return
            if not (pairs := [pair for pair in wrote if self._wanted(pair[0])]):
                return
            if size == 1:
                yield start, pairs
                return
        for low, high in pairwise([0, size // 2, size]):
            yield from self._alone(portion.slice(low, high), start + low)

    def _records(
        self, portion: Portion, lines: list[Line], mapped: list[tuple[int | None, Traced]]
    ) -> tuple[Record, ...]:
        by_row: dict[int | None, list[Traced]] = {}
        if self._key is None:
            by_row = {row: [] for row in range(len(lines))}
        for row, pair in mapped:
            by_row.setdefault(row, []).append(pair)
        loose = by_row.pop(None, [])
        texts = [(s.batch, row) for s in portion.stretches for row in range(len(s.batch))]
        records = [
            Record(lines[row], printable(texts[row][0].record(texts[row][1]), 120), tuple(pairs))
            for row, pairs in by_row.items()
            if row is not None
        ]
        if loose:
            others = "other records, or " if self._key is not None and records else ""
            records.append(Record(None, f"({others}the split as a whole)", tuple(loose)))
        return tuple(records)

    def _combined(self, given: Sequence[Traced], wrote: Iterable[tuple[Any, Any]]) -> list[Traced]:
        by_key = defaultdict(list)
        for pair in given:
            by_key[identity(pair.key)].append(pair)
        lines = {key: _lines_of(pairs) for key, pairs in by_key.items()}
        return [Traced(k, v, lines.get(identity(k), ())) for k, v in wrote if self._wanted(k)]

    def _groups(
        self, chunks: list[Sorted], written: Written, waiting: dict[Hashable, deque[Traced]]
    ) -> Iterator[Group]:
        """Values keep their order through the shuffle, so each takes the next of its key's."""
        values: dict[Hashable, list[Traced]] = {}
        for chunk in chunks:
            for key, _ in self._bench.as_written(chunk.unsorted.take(chunk.order)):
                if self._wanted(key):
                    name = identity(self._ordering.group_key(key))
                    values.setdefault(name, []).append(waiting[identity(key)].popleft())
        outputs = defaultdict(list)
        for cause, (key, value) in zip(written.causes, written.pairs, strict=True):
            if cause:
                outputs[identity(self._ordering.group_key(*cause))].append((key, value))
            elif identity(key) in values:
                outputs[identity(key)].append((key, value))
            elif self._wanted(key):
                outputs[_NO_GROUP].append((key, value))
        for name, group in values.items():
            lines = _lines_of(group)
            wrote = tuple(Traced(key, value, lines) for key, value in outputs[name])
            yield Group(self._ordering.group_key(group[0].key), tuple(group), wrote)
        if loose := outputs[_NO_GROUP]:
            yield Group(None, (), tuple(Traced(key, value, ()) for key, value in loose))


def _lines_of(pairs: Iterable[Traced]) -> tuple[Line, ...]:
    return tuple(dict.fromkeys(line for pair in pairs for line in pair.lines))


def _text(key: Any) -> str:
    if isinstance(key, tuple):
        return "\t".join(map(_text, key))
    return key.decode(errors="surrogateescape") if isinstance(key, bytes) else str(key)


def _letters(number: int) -> str:
    """a, b, ..., z, aa, ab, ..."""
    return (_letters(number // 26 - 1) if number > 25 else "") + chr(ord("a") + number % 26)
