"""Run a job's graph, and watch it."""

import asyncio
import queue
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

from dask._expr import LLGExpr
from dask.local import get_sync
from distributed import Client, KilledWorker
from distributed.spans import SpanMetadata

from mr_dask.cluster import checks, embedded, logs
from mr_dask.cluster.connect import Where, connected
from mr_dask.cluster.graph import Compiler
from mr_dask.cluster.guard import Guard, marked_tasks
from mr_dask.cluster.printing import relayed
from mr_dask.cluster.progress import Progress
from mr_dask.cluster.roll import NoWorkers, Roll, in_background
from mr_dask.cluster.surroundings import Surroundings
from mr_dask.cluster.watchdog import TaskLost
from mr_dask.errors import JobFailed, JobRefused
from mr_dask.tasks import process
from mr_dask.tasks.parcel import process_identity
from mr_dask.tasks.work import Report

# Ctrl-C must return within two seconds, with the job's files removed.
_PATIENCE_SECONDS, _STOP_SECONDS = 0.7, 1.0
_TICK_SECONDS = 0.25


def execute(
    compiler: Compiler,
    where: Where,
    wish: embedded.Wish,
    progress: Progress,
    needs: Callable[[], checks.Needs],
) -> Report:
    """The sum of all tasks' reports. When this ends, in any way, no task of the job goes on."""
    if where.in_this_thread:
        results = _in_this_thread(compiler, progress)
    else:
        with connected(where, wish) as (client, is_embedded):
            run = _Run(client, is_embedded, compiler, progress)
            if not is_embedded:
                run.check(needs())
            try:
                run_id = compiler.work.run_id
                with relayed(client, run_id), logs.received(client, run_id):
                    results = run.results()
            finally:
                # Only the end of its process stops a task that hangs outside Python's own code.
                if is_embedded and not run.ended_cleanly:
                    embedded.retire(client)
    total: Report = reduce(add, (report for partition in results for report in partition))
    return total


def _begin(
    compiler: Compiler, progress: Progress
) -> tuple[dict[Any, Any], list[Any], dict[Any, str]]:
    """The graph, the keys of its reports, and the phase of each task that progress counts."""
    graph, maps, reduces, reports = compiler.tasks()
    progress.begin({"map": len(maps), "reduce": len(reduces)})
    return graph, reports, dict.fromkeys(maps, "map") | dict.fromkeys(reduces, "reduce")


def _in_this_thread(compiler: Compiler, progress: Progress) -> Any:
    graph, reports, phases = _begin(compiler, progress)

    def after_task(key: Any, *_: Any) -> None:
        if key in phases:
            progress.advance(phases[key])

    try:
        return get_sync(graph, reports, callbacks=[(None, None, None, after_task, None)])
    finally:
        process.end_job(compiler.work.run_id, 0)


class _Run:
    """One job on a cluster."""

    def __init__(
        self, client: Client, is_embedded: bool, compiler: Compiler, progress: Progress
    ) -> None:
        self._client, self._compiler, self._progress = client, compiler, progress
        self._is_embedded, self._roll = is_embedded, Roll(client)
        self._needs: checks.Needs | None = None
        self._futures: dict[Any, Any] = {}
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._in_other_processes = not is_embedded or embedded.has_processes(client)
        self.ended_cleanly = True

    def check(self, needs: checks.Needs) -> None:
        try:
            workers = self._roll.wait_for_workers()
        except NoWorkers as error:
            raise JobRefused(error.message) from None
        for silent in checks.check(self._client, self._roll.scheduler, workers, needs):
            self._progress.say(f"The worker {silent} does not answer. Its first task checks it.")
        self._needs = needs

    def results(self) -> Any:
        compiler, finished = self._compiler, False
        around = Surroundings.here() if embedded.has_processes(self._client) else None
        guard = Guard(
            compiler.spec.settings.task_timeout,
            process_identity(),
            logs.ClientLogging.here(),
            compiler.key_prefixes,
            self._needs,
            around,
        )
        work = replace(compiler.work, guard=guard)
        graph, reports, phases = _begin(replace(compiler, work=work), self._progress)
        try:
            results = self._computed(graph, reports, phases)
            finished = True
            return results
        except TaskLost as error:
            raise JobFailed(f"{self._named(*error.task)}: {error.message}", error.frames) from None
        except KilledWorker as error:
            raise JobFailed(
                f"The cluster keeps losing workers: {error.allowed_failures + 1} died while they "
                f"held one task, the last {error.last_worker.address}. The job's code was not "
                "seen to be the cause. Look in the workers' logs, and at their memory limit."
            ) from None
        except NoWorkers as error:
            raise JobFailed(error.message + self._last_tasks()) from None
        except (CancelledError, OSError):
            raise JobFailed(
                f"The scheduler at {self._roll.scheduler} was lost, or the job was cancelled "
                "there. Run the job again."
            ) from None
        finally:
            self._end(finished)

    def _computed(self, graph: dict[Any, Any], reports: list[Any], phases: dict[Any, str]) -> Any:
        keys = list(dict.fromkeys([*phases, *reports]))
        # Dask's own ordering doubles the scheduler's memory at 10,000 maps, and `get` cannot turn
        # it off. Maps go in the input's order. Only a Bag's graph is left to Dask.
        order = dict.fromkeys(graph, 0) | {key: place for place, key in enumerate(keys, 1)}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._futures = self._client._graph_to_futures(
                LLGExpr(graph),
                keys,
                SpanMetadata(collections=[]),
                internal_priority=None if self._compiler.bags else order,
            )
        for future in self._futures.values():
            future.add_done_callback(self._done.put)
        for _ in self._futures:
            future = self._next()
            if future.status == "cancelled":
                raise CancelledError
            if future.status == "error":
                raise future.exception()
            if future.key in phases:
                self._progress.advance(phases[future.key])
        # A report may yet be lost with its worker, and then this waits for tasks too.
        wanted = [self._futures[key] for key in reports]
        gathering = in_background(self._client, lambda: self._client.gather(wanted))
        gathering.add_done_callback(self._done.put)
        return self._next().result()

    def _next(self) -> Any:
        while True:
            try:
                return self._done.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                self._progress.tick()
                self._roll.call()

    def _end(self, finished: bool) -> None:
        client, work = self._client, self._compiler.work
        # Not `cancel`, which can break the client's link to the scheduler.
        while self._futures:
            self._futures.popitem()[1].release()

        async def stop() -> bool:
            if not self._in_other_processes:
                return await _end_job(work.run_id)
            stopped = await client.run(_end_job, work.run_id, on_error="ignore")
            return bool(stopped) and all(stopped.values())

        # Even a finished job may have a task running: one whose result was lost, and not needed.
        if not (finished and self._is_embedded and not work.side_files):
            self.ended_cleanly = False
            with suppress(Exception):  # The scheduler may be what failed.
                self.ended_cleanly = in_background(client, stop).result(_STOP_SECONDS)

    def _named(self, kind: str, number: int) -> str:
        if kind == "reduce" or not (pieces := self._compiler.splits[number].pieces):
            return f"{kind} task {number}"
        first, last = pieces[0], pieces[-1]
        if len(pieces) > 1:
            return f"{first.name} to {last.name} ({len(pieces):,} files, map task {number})"
        span = f"bytes {first.start} to {first.end}, " if first.size < first.file.size else ""
        return f"{first.name} ({span}map task {number})"

    def _last_tasks(self) -> str:
        with suppress(OSError):
            tasks = marked_tasks(self._compiler.work)[:3]
            return "".join(f"\n  A worker was lost during {self._named(*task)}." for task in tasks)
        return ""


async def _end_job(run_id: str) -> bool:
    return await asyncio.to_thread(process.end_job, run_id, _PATIENCE_SECONDS)
