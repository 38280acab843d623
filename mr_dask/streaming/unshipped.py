"""The part of `--check` that finds which files of the launch folder a job depends on."""

import copy
import shlex
from collections.abc import Callable
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from mr_dask.api import JobSpec
from mr_dask.diagnose import Check, Finding
from mr_dask.diagnose.bench import bench_for
from mr_dask.diagnose.checking import RECORDS
from mr_dask.diagnose.sample import Sample
from mr_dask.errors import JobFailed, printable
from mr_dask.streaming.command import Program
from mr_dask.streaming.translate import Launch

Outcome = list[tuple[Any, Any]] | JobFailed


def with_unshipped_files(check: Check, launch: Launch) -> Check:
    """`check`, after a trial of the job as a cluster would run it: without the launch folder."""
    files = launch.local_files
    if not (files.paths or files.mentioned):
        return check
    with_all, without = _outcome(launch, files.paths), _outcome(launch, [])
    if without != with_all and _outcome(launch, files.paths) != with_all:
        return check  # The job never repeats its result, as `check` has found.
    check = replace(check, tried=(*check.tried, "only the shipped files"))
    needed = []
    if without != with_all:
        needed = _needed([], files.paths, lambda kept: _outcome(launch, kept) == with_all)
        failed = isinstance(without, JobFailed)
        finding = Finding(
            "job",
            None,
            f"The job depends on files that are not shipped: {printable(', '.join(needed), 1000)}.",
            (
                ("on this machine", "tasks find them in the launch folder"),
                ("without them", str(without).splitlines()[0] if failed else "the result changes"),
            ),
            f"A cluster's workers get only what is shipped. Add {_option(needed)}",
        )
        check = replace(check, findings=(*check.findings, finding))
    advised = {*needed, *(str(folder) for path in needed for folder in PurePath(path).parents)}
    if idle := [path for path in files.mentioned if path not in advised]:
        note = (
            "The commands or their scripts mention files that are not shipped, and that make no "
            f"difference to this sample. If they read them, add {_option(idle)}"
        )
        check = replace(check, notes=(*check.notes, note))
    return check


def _option(paths: list[str]) -> str:
    return printable(f"-files {shlex.quote(','.join(sorted(paths)))}", 1000)


def _needed(kept: list[str], doubtful: list[str], works: Callable[[list[str]], bool]) -> list[str]:
    """Those of `doubtful` that must be added to `kept`, found by halving. `kept` is too little."""
    if len(doubtful) == 1:
        return doubtful
    first, second = doubtful[: len(doubtful) // 2], doubtful[len(doubtful) // 2 :]
    second = [] if works(kept + first) else _needed(kept + first, second, works)
    first = [] if second and works(kept + second) else _needed(kept + second, first, works)
    return first + second


def _outcome(launch: Launch, kept: list[str]) -> Outcome:
    """What the job makes of the sample when it finds only these files of the launch folder."""
    try:
        with bench_for(_with_only(launch, kept), launch.inputs) as bench:
            sample = Sample(bench.plan, RECORDS, spread=True)
            written = [task.pairs for task in bench.map_all(sample.portions)]
            if bench.spec.reducers:
                alone = {"reducers": 1, "partitioner": None}
                written = [bench.reduce(bench.collect(written, **alone), 0, **alone)[1].pairs]
            # Many scripts print in the order of a hash table.
            return sorted((pair for pairs in written for pair in pairs), key=repr)
    except JobFailed as error:
        return error


def _with_only(launch: Launch, kept: list[str]) -> JobSpec:
    spec, files = launch.spec, launch.local_files.only(set(kept))
    steps = {role: copy.copy(getattr(spec, role)) for role in ("mapper", "combiner", "reducer")}
    for step in steps.values():
        if isinstance(step, Program):
            step.files, step.log_bytes = replace(step.files, local=files), 0
    return spec.changed(**steps)
