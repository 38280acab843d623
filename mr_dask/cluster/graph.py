"""A job as a Dask bag graph, with O(maps + reducers) tasks."""

import re
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.bag as db
from dask._task_spec import DataNode, Task, TaskRef, convert_legacy_graph
from dask.bag.core import Item
from dask.base import optimize

from mr_dask import aggregates
from mr_dask.api import JobSpec, TotalOrder
from mr_dask.formats import memory
from mr_dask.formats.base import Split
from mr_dask.records import Array
from mr_dask.shuffle.ordering import Ordering
from mr_dask.tasks import stages
from mr_dask.tasks.collector import aggregate_of
from mr_dask.tasks.work import Report, Work

Key = tuple[str, int]


class Stage:
    """A function under the name that Dask's dashboard shows.

    Its token is random: by content, a second run would be given the first one's results.
    """

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.__name__, self.function = name, function

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    def __dask_tokenize__(self) -> str:
        return secrets.token_hex(16)


@dataclass(frozen=True)
class Compiler:
    """`bags` holds the Bag of each source that is one. Its splits are its partitions."""

    spec: JobSpec
    work: Work
    splits: Sequence[Split]
    bags: Mapping[int, Any]

    def label(self, stage: str) -> str:
        # Dask groups tasks by the leading words of a key, if they hold nothing but letters.
        return "-".join([stage, *re.findall(r"[^\W\d_]+", self.spec.name)[:4]])

    @property
    def key_prefixes(self) -> tuple[str, ...]:
        """How the keys of the job's own tasks start. Those of an input Bag's are not among them."""
        stages = ("job", "sample", "bounds", "map", "combine", "report", "reduce")
        return tuple(f"{self.label(stage)}-" for stage in stages)

    def stage(self, name: str, function: Callable[..., Any]) -> Stage:
        return Stage(self.label(name), function)

    def literals(self, name: str, values: Iterable[Any]) -> Any:
        """A Bag with one value in each partition. `from_sequence` would hash them all."""
        name = f"{name}-{self.work.run_id}"
        graph: Any = {(name, i): DataNode((name, i), [value]) for i, value in enumerate(values)}
        return db.Bag(graph, name, len(graph))

    def shared_work(self) -> Any:
        key = f"{self.label('job')}-{self.work.run_id}"
        return Item({key: DataNode(key, self.work)}, key)

    def mapped(self) -> Any:
        """A Bag with each map task's report."""
        if not self.splits:
            return self.literals("nothing", [Report()])
        splits, work, boundaries = self._splits(), self.shared_work(), None
        if isinstance(self.spec.partitioner, TotalOrder) and self.spec.reducers > 1:
            samples = each(splits, self.stage("sample", _sample), work).repartition(1)
            boundaries = only(each(samples, self.stage("bounds", _boundaries), work))
        return each(splits, self.stage("map", _map), work, boundaries)

    def _splits(self) -> Any:
        splits = self.literals("split", self.splits)
        if not self.bags:
            return splits
        graph = dict(splits.dask)
        for source, given in self.bags.items():
            (bag,) = optimize(given)
            graph.update(bag.dask)
            own = (split for split in self.splits if split.source == source)
            for partition, split in enumerate(own):
                key = (splits.name, split.number)
                graph[key] = Task(key, _filled, split, partition, TaskRef((bag.name, partition)))
        return db.Bag(graph, splits.name, splits.npartitions)

    def tasks(self) -> tuple[dict[Any, Any], list[Key], list[Key], list[Key]]:
        """The graph, and the keys of the maps, of the reduces, and of the reports to add up."""
        spec, maps = self.spec, self.mapped()
        aggregate = aggregate_of(spec)
        built_in = aggregate if type(aggregate).__module__ == aggregates.__name__ else None
        fold = self.stage("combine", partial(stages.fold, Ordering(spec.order), built_in))
        folded = maps.foldby(_one_group, fold)
        last = [folded.map_partitions(self.stage("report", _without_runs))]
        if spec.reducers:
            numbers = self.literals("reducer", range(spec.reducers))
            reduce = self.stage("reduce", _reduce)
            last.append(each(numbers, reduce, only(folded), self.shared_work()))
        graph = self._tidied({key: task for bag in last for key, task in bag.dask.items()})
        reports = [key for bag in last for key in bag.__dask_keys__()]
        return graph, maps.__dask_keys__()[: len(self.splits)], reports[1:], reports

    def _tidied(self, graph: dict[Any, Any]) -> dict[Any, Any]:
        """Name the `foldby` tasks, and move each literal partition into the task that reads it.

        A task that is marked as a producer waits at the scheduler for whichever worker is free.
        Any other goes to a worker that holds its input, which at first is only one.
        """
        tasks = convert_legacy_graph(graph)
        literals = {
            key: task
            for key, task in tasks.items()
            if isinstance(task, DataNode)
            and isinstance(key, tuple)
            and key[0].endswith(self.work.run_id)
        }
        renamed = {
            key: (f"{self.label('combine')}-{self.work.run_id}{key[0][6:]}", key[1])
            for key in tasks
            if isinstance(key, tuple) and key[0].startswith("foldby-")
        }
        changes: dict[Any, Any] = {**literals, **renamed}
        tidied = {
            renamed.get(key, key): task.substitute(changes, renamed.get(key, key))
            for key, task in tasks.items()
            if key not in literals
        }
        heavy = tuple(f"{self.label(stage)}-" for stage in ("sample", "map", "reduce"))
        for key, task in tidied.items():
            if isinstance(key, tuple) and key[0].startswith(heavy):
                tidied[key] = Task(key, task.func, *task.args, _data_producer=True, **task.kwargs)
        return tidied


def only(bag: Any) -> Any:
    """A Bag's one partition, as an argument for every task of another Bag."""
    return Item(bag.dask, (bag.name, 0), layer=bag.name)


def each(bag: Any, stage: Stage, *arguments: Any) -> Any:
    """`map_partitions`, with each `Item` given to all tasks by its key.

    Given the `Item` itself, Dask copies its whole graph under new keys, and so runs it twice.
    """
    given = (TaskRef(a.key) if isinstance(a, Item) else a for a in arguments)
    mapped = bag.map_partitions(stage, *given)
    shared = {key: task for a in arguments if isinstance(a, Item) for key, task in a.dask.items()}
    return db.Bag({**shared, **mapped.dask}, mapped.name, mapped.npartitions)


def is_bag(thing: object) -> bool:
    return isinstance(thing, db.Bag)


def _filled(split: Split, partition: int, items: Iterable[Any]) -> list[Split]:
    pieces = memory.pieces(memory.pairs_of_items(items), f"the Bag's partition {partition}", None)
    return [replace(split, pieces=tuple(pieces))]


def _sample(splits: list[Split], work: Work) -> list[Array]:
    return [stages.sample_task(split, work) for split in splits]


def _boundaries(samples: Iterable[Array], work: Work) -> list[Array]:
    return [stages.boundaries_task(list(samples), work)]


def _map(splits: list[Split], work: Work, boundaries: list[Array] | None) -> list[Report]:
    return [stages.map_task(split, work, *boundaries or ()) for split in splits]


def _one_group(report: Report) -> int:
    return 0


def _without_runs(folded: list[tuple[int, Report]]) -> list[Report]:
    return [replace(report, runs=()) for _, report in folded]


def _reduce(numbers: list[int], folded: list[tuple[int, Report]], work: Work) -> list[Report]:
    return [stages.reduce_task(number, folded[0][1], work) for number in numbers]
