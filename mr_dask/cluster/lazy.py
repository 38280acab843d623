"""A job as a lazy Bag of pairs. Its shuffle is Dask's `groupby`, over blocks of pairs."""

import pickle
from collections.abc import Iterable
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
from dask.bag.core import groupby_tasks

from mr_dask.api import Aggregate, Partitioner
from mr_dask.api.steps import Step
from mr_dask.cluster.graph import Compiler, each
from mr_dask.records import Pairs
from mr_dask.records.pickling import Classes
from mr_dask.shipping.packer import own_modules_by_value
from mr_dask.shuffle.runs import Run
from mr_dask.tasks import stages
from mr_dask.tasks.work import Report, Work

# A reducer's number, the block's place in the input, and its pairs.
Block = tuple[int, tuple[int, int], Pairs]


def pairs_bag(compiler: Compiler, classes: Classes) -> Any:
    # Values come out as instances of the user's own classes, not of a task's copies.
    steps = (Step, Aggregate, Partitioner)
    with own_modules_by_value():
        own = cloudpickle.dumps(
            {t: c for t, c in classes.by_token.items() if not issubclass(c, steps)}
        )
    reports, reducers = compiler.mapped(), compiler.spec.reducers
    if reducers:
        count = reports.npartitions
        blocks = reports.map_partitions(
            compiler.stage("blocks", partial(_blocks, reducers)),
            compiler.literals("map", range(count)),
        )
        # Reducers keep their order, so that a total order holds across partitions.
        grouped = groupby_tasks(blocks, _reducer_of, hash=partial(_partition_of, count, reducers))
        reduce = compiler.stage("reduce", partial(_reduce, count, reducers))
        reports = each(
            grouped,
            reduce,
            compiler.literals("part", range(grouped.npartitions)),
            compiler.shared_work(),
        )
    return reports.map_partitions(compiler.stage("pairs", partial(_pairs, own)))


def _blocks(reducers: int, reports: Iterable[Report], numbers: list[int]) -> list[Block]:
    return [
        (
            reducer,
            (numbers[0], spill),
            run.pairs.take(np.arange(*run.bounds[reducer : reducer + 2])),
        )
        for report in reports
        for spill, run in enumerate(report.runs)
        for reducer in range(reducers)
        if run.pairs is not None and run.segment(reducer)
    ]


def _reducer_of(block: Block) -> int:
    return block[0]


def _partition_of(partitions: int, reducers: int, reducer: int) -> int:
    return reducer * partitions // reducers


def _reduce(
    partitions: int,
    reducers: int,
    groups: Iterable[tuple[int, list[Block]]],
    own: list[int],
    work: Work,
) -> list[Report]:
    blocks = dict(groups)
    reports = []
    for number in range(reducers):
        if _partition_of(partitions, reducers, number) == own[0]:
            ordered = sorted(blocks.pop(number, []), key=lambda block: block[1])
            runs = tuple(Run(np.array([0] * (number + 1) + [len(p)]), p) for _, _, p in ordered)
            reports.append(stages.reduce_task(number, Report(runs=runs), work))
    assert not blocks, "groupby placed a block in another partition"
    return reports


def _pairs(classes: bytes, reports: Iterable[Report]) -> list[tuple[Any, Any]]:
    with Classes(pickle.loads(classes)).in_use():
        return [pair for report in reports for run in report.runs for pair in run.pairs or ()]
