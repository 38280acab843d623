"""The cluster that runs on this machine when no other is given. It starts once, on loopback."""

import atexit
import logging
import sys
import threading
from importlib.machinery import ModuleSpec
from typing import Any, ClassVar

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Nanny, Worker

_CONFIG = {
    # A worker takes a task only when it has a free thread, so that all end together.
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.worker.profile.enabled": False,
    # Tasks keep to their own budget, and hold nothing that Dask could spill.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    # Dask's own setting makes each large array fault its pages in anew.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**26,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**24,
}

_lock = threading.Lock()
_started: dict[bool, tuple[Any, Client]] = {}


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


def client(processes: bool, workers: int | None, memory_limit: int | None) -> Client:
    """One worker with a thread for each core, or a process for each."""
    size = (workers or CPU_COUNT, memory_limit)
    with _lock:
        if processes in _started:
            if _started[processes][0] == size and _started[processes][1].status == "running":
                return _started[processes][1]
            _close(processes)
        with dask.config.set(_CONFIG):
            cluster = LocalCluster(
                n_workers=size[0] if processes else 1,
                threads_per_worker=1 if processes else size[0],
                processes=processes,
                worker_class=_Nanny if processes else Worker,
                memory_limit=memory_limit or ("auto" if processes else 0),
                host="127.0.0.1",
                protocol="tcp://",
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                # Bokeh takes a second to load, and only a notebook lives long enough to use it.
                scheduler_kwargs={"dashboard": "ipykernel" in sys.modules},
                silence_logs=logging.CRITICAL,
            )
        _started[processes] = size, Client(cluster, set_as_default=False)
        # Handlers run last in, first out, and this must come before Dask's own.
        atexit.unregister(close)
        atexit.register(close)
        return _started[processes][1]


def _close(processes: bool) -> None:
    _, started = _started.pop(processes)
    cluster: Any = started.cluster
    started.close()
    cluster.close()


def close() -> None:
    for processes in list(_started):
        _close(processes)
