"""From a job and its inputs to splits."""

import os
import sys
from collections.abc import ItemsView, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from mr_dask import formats
from mr_dask.api import Aggregate, Input, JobSpec, TotalOrder
from mr_dask.api.steps import entry_point, works_by_batch
from mr_dask.cluster.embedded import Wish
from mr_dask.cluster.graph import is_bag
from mr_dask.config import GB, MB
from mr_dask.errors import JobRefused
from mr_dask.formats import memory
from mr_dask.formats.base import FILE_COST, Format, Piece, Split, default_split_size
from mr_dask.formats.compression import codec_of
from mr_dask.formats.listing import list_files
from mr_dask.records.pickling import Classes
from mr_dask.run.result import Result
from mr_dask.storage import is_local
from mr_dask.tasks.work import Program, Source, Work

# At these sizes, starting processes takes as long as Python's lock on the interpreter costs.
_PYTHON_ON_THREADS, _FORKS_FROM, _PROCESSES_FROM = 8 * MB, 24 * MB, 1 * GB


@dataclass
class Plan:
    spec: JobSpec
    sources: list[Source] = field(default_factory=list)
    splits: list[Split] = field(default_factory=list)
    bags: dict[int, Any] = field(default_factory=dict)
    #: The files that the job reads, and the earlier results that own some of them.
    files: list[Piece] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def program(self) -> Program:
        return Program(self.spec, tuple(self.sources))

    @property
    def size(self) -> int:
        """About how many bytes of records the splits hold, not counting Bags."""
        pieces = (piece for split in self.splits for piece in split.pieces)
        return sum(piece.size * (4 if codec_of(piece.file.url) else 1) for piece in pieces)

    def wish(self, work: Work) -> Wish:
        """Threads start soonest, but wait for each other: for long if the steps are Python's."""
        spec, size = self.spec, self.size + FILE_COST * len(self.files)
        steps = [source.mapper for source in self.sources]
        steps += [spec.combiner, spec.reducer, spec.partitioner] if spec.reducers else []
        slow = any(map(_holds_gil, steps)) or any(s.format.holds_gil for s in self.sources)
        if slow and (size > _PYTHON_ON_THREADS or self.bags):
            return "processes"
        # Data in this process would have to be sent, and a store may be known to it alone.
        places = [str(work.folder), str(work.scratch), *(piece.file.url for piece in self.files)]
        in_memory = any(isinstance(source.format, memory.InMemory) for source in self.sources)
        if size < _FORKS_FROM or in_memory or not all(map(is_local, places)):
            return "threads"
        return "forks" if size < _PROCESSES_FROM else "processes"


def _holds_gil(step: Any) -> bool:
    if step is None or isinstance(step, TotalOrder):
        return False
    if isinstance(step, Aggregate):
        return not works_by_batch(step)
    if hasattr(step, "partition"):
        return "partition_batch" not in vars(type(step))
    return entry_point(step) in ("map", "reduce")


def make_plan(spec: JobSpec, inputs: Any) -> Plan:
    plan = Plan(spec)
    files: dict[int, list[Piece]] = {}
    ready: dict[int, list[tuple[Piece, ...]]] = {}
    for number, given in enumerate(_merged(list(_flattened(inputs)))):
        data, classes = given.path, Classes(learns=True)
        form: Format = memory.InMemory()
        if not isinstance(data, _Paths) and (given.format or given.options):
            raise TypeError("only an Input of paths has a format")
        if isinstance(data, Result):
            form, files[number], classes = data.stored()
            plan.results.append(data)
        elif is_bag(data):
            plan.bags[number] = data
            ready[number] = [()] * data.npartitions
        elif isinstance(data, _Paths):
            form = formats.input_format(given.format or spec.input_format, given.options, spec.conf)
            # Streaming reads every file of a folder, as it does on Hadoop.
            files[number] = list_files(
                data, spec.settings.recursive, plan.notes.append, mix_outputs=spec.streaming_names
            )
        else:
            with classes.in_use():
                ready[number] = [
                    (piece,) for piece in _in_memory(data, spec.settings.split_size)
                ] or [()]
        encoding = given.encoding or spec.settings.encoding
        own = tuple(classes.by_token.values())
        plan.sources.append(Source(form, given.mapper or spec.mapper, encoding, own))
    plan.files = [file for some in files.values() for file in some]
    size = spec.settings.split_size or default_split_size(plan.files)
    for number, source in enumerate(plan.sources):
        settings = replace(spec.settings, split_size=size, encoding=source.encoding)
        splits = source.format.splits(files[number], settings) if number in files else ready[number]
        for pieces in splits:
            plan.splits.append(Split(len(plan.splits), number, pieces))
    return plan


class _Paths(list[Any]):
    """Neighbouring paths that are read alike, so that their small files can share a task."""


def _flattened(inputs: Any, outer: Input | None = None) -> Iterator[Input]:
    if isinstance(inputs, Input):
        yield from _flattened(inputs.path, inputs)
    elif isinstance(inputs, list | tuple | Iterator | ItemsView):
        items = list(inputs)
        if not items:
            raise JobRefused("The list of inputs is empty.")
        if memory.are_pairs(items):
            yield from _flattened(memory.Items(items), outer)
        else:
            for item in items:
                yield from _flattened(item, outer)
    else:
        how = outer or Input(None)
        yield Input(inputs, how.mapper, how.format, how.encoding, **how.options)


def _merged(inputs: list[Input]) -> Iterator[Input]:
    def manner(given: Input) -> Any:
        is_path = isinstance(given.path, str | os.PathLike)
        return is_path and (given.mapper, given.format, given.encoding, given.options)

    for how, alike in groupby(inputs, manner):
        if how:
            yield Input(_Paths(given.path for given in alike), *how[:3], **how[3])
        else:
            yield from alike


def _in_memory(data: Any, size: int | None) -> list[Piece]:
    if isinstance(data, memory.Items):
        return memory.pieces(memory.pairs_of_items(data.items), "the list", size)
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        return memory.pieces(memory.pairs_of_frame(data), "the DataFrame", size)
    raise TypeError(
        "an input is a path, an Input, an earlier result, a DataFrame, a Bag, a list of pairs, "
        f"or a list of those, not a {type(data).__name__}"
    )
