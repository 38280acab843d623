"""One run of a job, from its inputs to its result."""

import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from mr_dask import counters, shutdown, storage
from mr_dask.api import JobSpec
from mr_dask.cluster.checks import Needs
from mr_dask.cluster.connect import Where
from mr_dask.cluster.execute import execute
from mr_dask.cluster.graph import Compiler
from mr_dask.cluster.progress import Progress
from mr_dask.errors import JobFailed, JobRefused
from mr_dask.formats.parts import Part
from mr_dask.run import skipped
from mr_dask.run.chain import Chain
from mr_dask.run.commit import SKIPPED, Commit, check_output
from mr_dask.run.plan import Plan, make_plan
from mr_dask.run.result import Result
from mr_dask.run.summary import plural, summary
from mr_dask.run.temporary import TemporaryFolder
from mr_dask.tasks.attempt import retried
from mr_dask.tasks.parcel import pack, wants_process
from mr_dask.tasks.work import Report, Work

Path = str | os.PathLike[str]
_MOST_NOTES = 20
_SCRATCH_MARGIN = 20  # Map output can be many times the input.

# A lazy Bag can be computed at any time, so the temporary results that it reads must stay.
_read_by_bags: list[Result] = []


@shutdown.stopping_on_signals()
def run(
    spec: JobSpec,
    inputs: Any,
    output: Path | None = None,
    *,
    where: Where,
    overwrite: bool = False,
    scratch: Path | None = None,
    quiet: bool = False,
    chain: Chain | None = None,
) -> Result:
    """The output also takes what the earlier jobs of a `chain` skipped or wrote aside."""
    progress, run_id = Progress(quiet), secrets.token_hex(8)
    url = None if output is None else storage.absolute(output)
    scratch = None if scratch is None else storage.absolute(scratch)
    with storage_errors(JobRefused):
        if url:
            check_output(url, overwrite)
        plan, side_files = make_plan(spec, inputs), side_files_of(spec)
        if url:
            check_output(url, overwrite, [*(f.file.url for f in plan.files), *side_files.values()])
        parcel, classes = pack(plan.program)
        temporary = None if url else TemporaryFolder(scratch, run_id)
    target = storage.join(temporary.url, "result") if temporary else str(url)
    kind = spec.output_format if url else "arrow"
    leftovers: list[str] = []
    try:
        with (
            storage_errors(JobFailed),
            storage.hdfs_umask_from(spec.conf),
            nullcontext(scratch) if scratch else _own_scratch(plan, target, where) as scratch,
            Commit(target, run_id, overwrite, scratch) as commit,
        ):
            leftovers = [
                f"{storage.shown(folder)} is another run's. If that was killed, delete it."
                for folder in commit.leftovers()
            ]
            plan.notes += leftovers
            copies = _staged(side_files, commit.scratch)
            work = Work(
                run_id, parcel, len(plan.splits), kind, commit.attempts, commit.scratch, copies
            )
            compiler = Compiler(spec, work, plan.splits, plan.bags)
            needs = partial(Needs.of, work, plan.files, url)
            wish = "processes" if wants_process(parcel) else plan.wish(work)
            report = execute(compiler, where, wish, progress, needs)
            parts = _published(plan, report, work, commit, chain or Chain())
    except BaseException:
        for note in leftovers:  # They may be what filled the disk.
            progress.say(note)
        if temporary:
            temporary.remove()
        raise
    finally:
        progress.close()
    written = _as_written(parts, target)
    progress.end_phase("commit")
    log = storage.join(target, SKIPPED) if report.bad_records else None
    notes = _notes(plan, report, parts, url)
    groups = counters.grouped(report.counts)
    result = Result(spec, url, groups, progress.seconds, notes, kind, written, classes, temporary)
    result = replace(result, loads=report.loads, skipped=log)
    progress.say(summary(result))
    if quiet and report.bad_records:
        print(notes[-1], file=sys.stderr)
    return result


@contextmanager
def _own_scratch(plan: Plan, target: str, where: Where) -> Iterator[str | None]:
    """A job on this machine need not shuffle through a remote store, if its disk has room."""
    here = not storage.is_local(target) and where.given is None and not plan.bags
    if here and plan.size * _SCRATCH_MARGIN < shutil.disk_usage(tempfile.gettempdir()).free:
        with tempfile.TemporaryDirectory("", "mr-dask-scratch-", ignore_cleanup_errors=True) as own:
            yield storage.absolute(own)
    else:
        yield None


def _as_written(parts: list[Part], target: str) -> tuple[tuple[Part, storage.Entry], ...]:
    try:
        found = {storage.basename(e.url): e for e in retried(partial(storage.entries, target))}
        return tuple((replace(p, url=found[p.name].url), found[p.name]) for p in parts)
    except (OSError, KeyError) as error:
        reason = error if isinstance(error, OSError) else "a part is gone. Did a job overwrite it?"
        raise JobFailed(
            f"The job wrote {storage.shown(target)} whole, but cannot list it now: {reason}"
        ) from None


@contextmanager
def storage_errors(failure: type[JobFailed]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise failure(f"Storage failed: {error}") from None


def side_files_of(spec: JobSpec) -> dict[str, str]:
    urls = {name: storage.absolute(path) for name, path in spec.files.items()}
    for url in urls.values():
        if storage.entry(url) is None:
            raise JobRefused(f"The side file {storage.shown(url)} does not exist.")
    return urls


def _staged(side_files: dict[str, str], scratch: str) -> dict[str, str]:
    """Copies in the scratch folder, which workers see when they do not see the client's disk."""
    copies = {name: storage.join(scratch, f"file-{i}") for i, name in enumerate(side_files)}
    for name, url in side_files.items():
        if storage.join(scratch, "").startswith(storage.join(url, "")):
            raise JobRefused(f"The side folder {storage.shown(url)} holds the job's own output.")
        storage.copy(url, copies[name])
    return copies


def _published(plan: Plan, report: Report, work: Work, commit: Commit, chain: Chain) -> list[Part]:
    files = {}
    if report.bad_records:
        files[SKIPPED] = storage.join(commit.attempts, SKIPPED)
        plan.notes += skipped.gather(plan, report, files[SKIPPED])
    if chain.skipping:
        own_log, files[SKIPPED] = files.get(SKIPPED), storage.join(commit.attempts, "all" + SKIPPED)
        chain.write_skipped(files[SKIPPED], own_log)
    parts = list(report.parts)
    parts += chain.write_side_outputs(plan.spec, commit.attempts, parts)
    parts.sort(key=lambda part: part.output or "")
    if work.kind == "parquet":
        from mr_dask.formats.parts.parquet import unify

        outputs = groupby(parts, key=lambda part: part.output)
        parts = []
        for name, some in outputs:
            try:
                parts += unify(list(some), plan.spec.compression)
            except JobFailed as error:
                if name is None:
                    raise
                raise JobFailed(
                    f"The side output {name}: {error.message} A side output has no `columns`, and "
                    "the jobs of a chain share it by its name."
                ) from None
    commit.publish(files | {part.name: part.url for part in parts})
    return parts


def _notes(plan: Plan, report: Report, parts: list[Part], output: str | None) -> tuple[str, ...]:
    notes = list(dict.fromkeys(report.notes))
    if len(notes) > _MOST_NOTES:
        notes[_MOST_NOTES:] = [f"... and {len(notes) - _MOST_NOTES:,} more such notes."]
    read = report.counts.get((counters.FRAMEWORK, "Map input records"), 0)
    if not any(part.rows for part in parts if part.output is None):
        notes.append(f"The job read {plural(read, 'record')} and wrote none.")
    notes += plan.notes
    if report.bad_records:
        kept = f", listed in {storage.shown(storage.join(output, SKIPPED))}" if output else ""
        notes.append(f"Skipped {plural(report.bad_records, 'bad record')}{kept}.")
    return tuple(notes)


def to_bag(spec: JobSpec, inputs: Any) -> Any:
    from mr_dask.cluster.lazy import pairs_bag

    if spec.settings.skip_bad_records:
        raise ValueError("a Bag has nowhere to report skipped records: use `run`")
    with storage_errors(JobRefused):
        plan = make_plan(spec, inputs)
    _read_by_bags.extend(plan.results)
    parcel, classes = pack(plan.program)
    work = Work(secrets.token_hex(8), parcel, len(plan.splits), side_files=side_files_of(spec))
    return pairs_bag(Compiler(spec, work, plan.splits, plan.bags), classes)
