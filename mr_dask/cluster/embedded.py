"""The cluster that runs on this machine when no other is given. It starts once, and stays."""

import logging
import multiprocessing
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from typing import Any, ClassVar, Literal

import dask
from dask.system import CPU_COUNT
from distributed import Client, Nanny, SpecCluster, Status
from distributed.utils import silence_logging_cmgr

from mr_dask import shutdown
from mr_dask.cluster import children, private
from mr_dask.cluster.clients import OwnClient
from mr_dask.cluster.forked import Keeper
from mr_dask.errors import JobRefused
from mr_dask.startup import MMAP_BYTES, TRIM_BYTES

_CONFIG: dict[str, Any] = {
    # A worker takes a task only when it has a free thread, so that all end together.
    "distributed.scheduler.worker-saturation": 1.0,
    # A silent worker on this host is busy or asleep, and each task has a time-out of its own.
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.profile.enabled": False,
    # Tasks keep to their own budget, and hold nothing that Dask could spill.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # Dask's own setting makes each task fault its pages in anew.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": TRIM_BYTES,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": MMAP_BYTES,
    # Dask's web pages, which are not served, would load Prometheus where it is installed.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}
_START_SECONDS, _CLOSE_SECONDS = 5, 3

#: What a job would run on. With "forks" it takes processes only where they are quick to start.
Wish = Literal["threads", "forks", "processes"]


class _Nanny(Nanny):
    """Starts a worker that does not run the user's script again, main guard or none."""

    _starting: ClassVar[list[Any]] = []

    async def instantiate(self) -> Any:
        main = sys.modules["__main__"]
        self._starting.append(self._starting[0] if self._starting else main.__spec__)
        # multiprocessing imports the main module by its spec's name, unless that is __main__.
        main.__spec__ = ModuleSpec("__main__", None)
        try:
            return await super().instantiate()
        finally:
            spec = self._starting.pop()
            if not self._starting:
                main.__spec__ = spec

    async def kill(self, timeout: float = 5, reason: str = "nanny-kill") -> None:
        # A worker holds nothing worth saving, and takes a tenth of a second to end by itself.
        if self.pid and self.status == Status.closing:
            children.kill(self.pid)
        await super().kill(timeout, reason)


@dataclass(eq=False)
class _Started:
    processes: bool
    size: tuple[int, int | None]
    client: Client
    closing: ExitStack
    jobs: int = 0
    retired: bool = False


_lock = threading.Lock()
_started: list[_Started] = []
_parents: list[_Started] = []
_is_forked = False
# Dask's own log is silent for as long as there is any such cluster. They end in any order.
_silence = ExitStack()


def _forget_parent() -> None:
    """A child that the user forks must neither use its parent's cluster nor finalize it."""
    global _lock, _is_forked
    _lock, _is_forked = threading.Lock(), True
    _parents.extend(_started)
    _started.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)


@contextmanager
def borrowed(wish: Wish, workers: int | None, memory_limit: int | None) -> Iterator[Client]:
    """One worker with a thread for each core, or a process for each. It stays for the next job."""
    with ExitStack() as exits:
        # A cluster that is interrupted while it starts can never be closed.
        with shutdown.signals_deferred(), _lock:
            own = _found_or_started(wish, (workers or CPU_COUNT, memory_limit))
            own.jobs += 1
            exits.callback(_give_back, own)
        yield own.client


def _found_or_started(wish: Wish, size: tuple[int, int | None]) -> _Started:
    for old in _started:
        replaced = old.processes and wish == "processes" and old.size != size
        old.retired = old.retired or replaced or old.client.status != "running"
    _close_retired()
    # Busy threads are not waited for: this job may be what one of their tasks is waiting for.
    usable = [c for c in _started if c.size == size and not c.retired]
    usable = [c for c in usable if c.processes or not c.jobs]
    for processes in {"threads": [False], "forks": [True, False], "processes": [True]}[wish]:
        if found := next((c for c in usable if c.processes == processes), None):
            return found
    if not _started:
        _silence.enter_context(silence_logging_cmgr(logging.CRITICAL))
    with ExitStack() as closing, dask.config.set(_CONFIG):
        client, processes = _start(wish, *size, closing)
        new = _Started(processes, size, client, closing.pop_all())
    # One cluster of threads is kept. A second lasts for its job.
    new.retired = not processes and any(not c.processes for c in _started)
    _started.append(new)
    shutdown.at_exit(close)
    return new


def _give_back(own: _Started) -> None:
    with shutdown.signals_deferred(), _lock:
        own.jobs -= 1
        _close_retired()


def _start(
    wish: Wish, count: int, memory_limit: int | None, closing: ExitStack
) -> tuple[Client, bool]:
    """A new cluster's client, and whether its workers are processes."""
    folder = tempfile.mkdtemp(prefix="mr-dask-cluster-")
    closing.callback(shutil.rmtree, folder, ignore_errors=True)
    # It would report each connection that closing breaks, once the cluster no longer silences it.
    logging.getLogger("distributed.batched").setLevel(logging.WARNING)
    security = private.SharedSecret()
    common = private.server_options(security, folder)
    # Only a nanny holds a worker to a memory limit.
    may_fork = wish != "threads" and not memory_limit and not _may_hold_parents_locks()
    keeper = Keeper.if_safe(count, common) if may_fork else None
    processes = keeper is not None or (wish == "processes" and _may_spawn(memory_limit))
    options = common | {"memory_limit": memory_limit or 0, "silence_logs": logging.CRITICAL}
    workers = [{"cls": private.PrivateWorker, "options": options | {"nthreads": count}}]
    if keeper:
        closing.callback(keeper.close)
        workers = []
    elif processes:
        options |= {"worker_class": private.PrivateWorker, "preload": [children.__name__]}
        workers = [{"cls": _Nanny, "options": options | {"nthreads": 1}}] * count
    cluster: Any = SpecCluster(
        workers=dict(enumerate(workers)),
        scheduler={"cls": private.PrivateScheduler, "options": common | {"dashboard": False}},
        security=security,
        shutdown_on_close=False,  # Or a forked child would wait for this cluster when it exits.
    )
    closing.callback(_within_limit, cluster.close)
    if keeper:
        keeper.start(cluster.scheduler_address)
        closing.callback(keeper.close)  # Once more, so that the scheduler waits for no worker.
    new = OwnClient(cluster, set_as_default=False)
    closing.callback(_within_limit, new.close)
    # With one worker missing, the other would be given all of a small job's tasks.
    deadline = time.monotonic() + _START_SECONDS
    while keeper and len(cluster.scheduler.workers) < count and time.monotonic() < deadline:
        time.sleep(0.002)
    # Dask holds messages back for up to 10 ms, to send them together. On one host that only delays.
    scheduler = cluster.scheduler
    streams: list[Any] = [
        new.scheduler_comm,
        *scheduler.client_comms.values(),
        *scheduler.stream_comms.values(),
    ]
    streams += [worker.batched_stream for worker in cluster.workers.values() if not processes]
    for stream in streams:
        stream.interval = 0
    return new, processes


def _may_hold_parents_locks() -> bool:
    """A forked child seems to have one thread, but has the locks of all its parent's."""
    return _is_forked or multiprocessing.parent_process() is not None


def _may_spawn(memory_limit: int | None) -> bool:
    """A worker of a `multiprocessing.Pool` may not start a nanny, and makes do with threads."""
    if (is_daemon := multiprocessing.current_process().daemon) and memory_limit:
        raise JobRefused(
            "memory_limit needs worker processes, which a worker of a multiprocessing.Pool cannot "
            "start. Leave it out, or use concurrent.futures.ProcessPoolExecutor."
        )
    return not is_daemon


def has_processes(client: Client) -> bool:
    return any(started.processes for started in _started if started.client is client)


def retire(client: Client) -> None:
    """End this client's worker processes, if it has any, once no job uses them."""
    for started in _started:
        if started.client is client and started.processes:
            started.retired = True


def _within_limit(end: Callable[..., object]) -> None:
    with suppress(TimeoutError):
        end(timeout=_CLOSE_SECONDS)


def _close_retired() -> None:
    for started in [started for started in _started if started.retired and not started.jobs]:
        _started.remove(started)
        started.closing.close()
    if not _started:
        _silence.close()


def close() -> None:
    while _started:
        _started.pop().closing.close()
    _silence.close()
