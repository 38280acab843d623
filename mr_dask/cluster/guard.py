"""What stands between a worker and each of a job's tasks."""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from distributed import Reschedule, Status, Worker, get_worker
from distributed.utils import thread_state  # type: ignore[attr-defined]

from mr_dask import storage
from mr_dask.api import Task
from mr_dask.api.context import Stopped
from mr_dask.cluster import logs, printing
from mr_dask.cluster.checks import Needs, touch
from mr_dask.cluster.sharing import OtherWork
from mr_dask.cluster.surroundings import Surroundings
from mr_dask.cluster.watchdog import Fuse, TaskLost, watched
from mr_dask.errors import JobFailed
from mr_dask.tasks import process
from mr_dask.tasks.attempt import Kind
from mr_dask.tasks.parcel import process_identity
from mr_dask.tasks.work import Work

_MARK = "running-"


@dataclass(frozen=True)
class Guard:
    """Wraps each task on a worker: preflight check, prints and logs, time-out, crash marker.

    `client` names the client's process. `needs` is checked on each worker of a user's cluster, late
    ones too. `surroundings` are for the worker processes of our own.
    """

    timeout: float
    client: str
    logging: logs.ClientLogging
    key_prefixes: tuple[str, ...]
    needs: Needs | None
    surroundings: Surroundings | None = None

    def __call__(self, kind: Kind, number: int, work: Work, run: Callable[[], Any]) -> Any:
        # A job that ends waits for this, and so for the task's mark and any child to be gone.
        stand_in, worker = Task(kind, number, work.run_id), get_worker()
        route = self._log_route(worker, work.run_id)
        try:
            with (
                process.running(stand_in),
                printing.captured(worker, work.run_id),
                logs.routed(route),
            ):
                return self._guarded(stand_in, work, run, route)
        except Stopped:
            raise JobFailed("The job was stopped.") from None
        except TaskLost as error:
            error.task = kind, number
            raise
        finally:
            process.flush_output()

    def _log_route(self, worker: Worker, run_id: str) -> logs.Route:
        if self.client == process_identity():
            return logs.Route(run_id, self.logging, None)
        sender = logs.Sender(functools.partial(worker.log_event, logs.topic(run_id)))
        return logs.Route(run_id, self.logging, sender, _is_alone(worker))

    def _guarded(self, task: Task, work: Work, run: Callable[[], Any], route: logs.Route) -> Any:
        worker = get_worker()

        def tick() -> None:
            task.beat()
            state = worker.state.tasks.get(thread_state.key)
            closing = worker.status in (Status.closing, Status.closed)
            if closing or (state and state.state == "cancelled"):
                raise Reschedule  # The client or the scheduler is gone.

        if self.client == process_identity():
            return watched(run, self.timeout, tick)
        if self.surroundings:
            self.surroundings.adopt()
        # Dask removes this folder even if the worker is killed.
        process.local_folder = worker.local_directory
        process.is_single_threaded = _is_alone(worker)
        if self.needs and (lack := self.needs.lack()):
            raise JobFailed(f"The worker {worker.address} {lack}")
        with ExitStack() as exits:
            if self.needs:
                exits.callback(self.needs.sweep)
            if exits.enter_context(_marked(work, f"{task.kind}-{task.number}")):
                from mr_dask.cluster.quarantine import quarantined

                limit = worker.memory_manager.memory_limit
                return quarantined(run, self.timeout, tick, limit, route)
            with _making_fuse:
                fuse = _fuse(worker if self.needs else None)

            def renew_and_tick() -> None:
                fuse.renew()
                tick()

            with fuse.lit(self.timeout, self.key_prefixes):
                return watched(run, self.timeout, renew_and_tick)


def _is_alone(worker: Worker) -> bool:
    return worker.state.nthreads == len(Worker._instances) == 1


_making_fuse = threading.Lock()


@functools.cache
def _fuse(shared_worker: Worker | None) -> Fuse:
    """The process's fuse. A worker of the user's cluster may have other work than our jobs."""
    fuse = Fuse(open(os.devnull, "w"))  # noqa: SIM115
    if shared_worker:
        other_work = OtherWork(on_start=fuse.reset)
        other_work.add_to(shared_worker)
        fuse.is_shared = other_work.exists
    return fuse


@contextmanager
def _marked(work: Work, task: str) -> Iterator[bool]:
    """Keep a mark in the scratch folder while a task runs. True if a dead attempt left one.

    Dask's own count takes in every task that a dead worker held, and lets one kill four workers.
    """
    url, found = storage.join(str(work.scratch), _MARK + task), False
    # If storage is failing, the task's own reads and writes try again, and then say so.
    with suppress(Exception):
        if not (found := storage.entry(url) is not None):
            touch(url)
    try:
        yield found
    finally:
        with suppress(Exception):
            storage.remove(url)


def marked_tasks(work: Work) -> list[tuple[str, int]]:
    """The tasks that are running, or were when their worker died."""
    names = (storage.basename(entry.url) for entry in storage.entries(str(work.scratch)))
    marks = (name.split("-") for name in names if name.startswith(_MARK))
    return [(kind, int(number)) for _, kind, number in marks]
