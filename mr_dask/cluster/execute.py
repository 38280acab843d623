"""Run a job's graph, and watch it."""

import asyncio
import queue
import warnings
from contextlib import suppress
from functools import reduce
from operator import add
from typing import Any

from dask.local import get_sync
from distributed import Client, KilledWorker

from mr_dask.cluster.connect import Where, connected
from mr_dask.cluster.graph import Compiler
from mr_dask.cluster.printing import relayed
from mr_dask.cluster.progress import Progress
from mr_dask.errors import JobFailed
from mr_dask.tasks import process
from mr_dask.tasks.work import Report

_PATIENCE_SECONDS = 1.0


def execute(compiler: Compiler, where: Where, needs_processes: bool, progress: Progress) -> Report:
    """The sum of all tasks' reports. When this ends, in any way, no task of the job goes on."""
    graph, maps, reduces, reports = compiler.tasks()
    phases = dict.fromkeys(maps, "map") | dict.fromkeys(reduces, "reduce")
    totals = {"map": len(maps), "reduce": len(reduces)}
    if where.workers == 0:
        progress.begin(totals)
        results = _in_this_thread(graph, reports, phases, compiler.work.run_id, progress)
    else:
        with (
            connected(where, needs_processes) as (client, _),
            relayed(client, compiler.work.run_id),
        ):
            progress.begin(totals)
            results = _on_cluster(client, graph, reports, phases, compiler, progress)
    total: Report = reduce(add, (report for partition in results for report in partition))
    return total


def _in_this_thread(
    graph: dict[Any, Any],
    reports: list[Any],
    phases: dict[Any, str],
    run_id: str,
    progress: Progress,
) -> Any:
    def after_task(key: Any, *_: Any) -> None:
        if key in phases:
            progress.advance(phases[key])

    try:
        return get_sync(graph, reports, callbacks=[(None, None, None, after_task, None)])
    finally:
        process.end_job(run_id, 0)


def _on_cluster(
    client: Client,
    graph: dict[Any, Any],
    reports: list[Any],
    phases: dict[Any, str],
    compiler: Compiler,
    progress: Progress,
) -> Any:
    keys = list(dict.fromkeys([*phases, *reports]))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        futures = dict(zip(keys, client.get(graph, keys, sync=False), strict=True))
    clean = False
    try:
        done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for future in futures.values():
            future.add_done_callback(done.put)
        for _ in futures:
            future = _next(done, progress)
            if future.status in ("error", "cancelled"):
                _raise_failure(future, compiler)
            if future.key in phases:
                progress.advance(phases[future.key])
        results = client.gather([futures[key] for key in reports])
        clean = not compiler.work.side_files
        return results
    finally:
        if not clean:
            with suppress(Exception):  # The scheduler may be what failed.
                client.cancel(list(futures.values()))
                client.run(_end_job, compiler.work.run_id, on_error="ignore", callback_timeout=1.5)
        for future in futures.values():
            future.release()


def _next(done: queue.SimpleQueue[Any], progress: Progress) -> Any:
    while True:
        try:
            return done.get(timeout=0.25)
        except queue.Empty:
            progress.tick()


def _raise_failure(future: Any, compiler: Compiler) -> None:
    if future.status == "cancelled":
        raise JobFailed("The job was cancelled, or its scheduler was lost.")
    error = future.exception()
    if isinstance(error, KilledWorker):
        raise JobFailed(f"The task {error.task} killed each worker that ran it.")
    raise error


async def _end_job(run_id: str) -> bool:
    return await asyncio.to_thread(process.end_job, run_id, _PATIENCE_SECONDS)
