"""Worker processes that are forked, and so have nothing to import: half a second less each.

One keeper is forked while this process has no other thread. It forks the workers, replaces any
that dies, and ends them when this process ends, in whatever way.
"""

import asyncio
import gc
import logging
import os
import shutil
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

import psutil
from dask.multiprocessing import default_initializer

from mr_dask.cluster import children
from mr_dask.cluster.private import PrivateWorker
from mr_dask.config import MB
from mr_dask.startup import reuse_memory

# A fork keeps alive the memory that its parent later frees.
_MOST_MEMORY = 300 * MB


class Keeper:
    """The parent of the forked workers. `options` are those that each `Worker` is made with."""

    def __init__(self, workers: int, options: dict[str, Any]) -> None:
        self._line, theirs = Pipe()
        for stream in filter(None, (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
            stream.flush()
        self._pid = _fork(_keep, theirs, workers, options, os.getpid())
        theirs.close()

    @classmethod
    def if_safe(cls, workers: int, options: dict[str, Any]) -> "Keeper | None":
        """None where a fork could inherit a lock from another thread, as from HDFS's or Polars'."""
        if sys.platform != "linux" or threading.active_count() > 1:
            return None
        if psutil.Process().memory_info().rss > _MOST_MEMORY:
            return None
        keeper = cls(workers, options)
        # OpenBLAS ends its threads for a fork, so the rest can be counted only now. Arrow's
        # allocator has one, and handles forks itself.
        with suppress(OSError):
            names = [task.read_text() for task in Path("/proc/self/task").glob("*/comm")]
            if len([name for name in names if name != "jemalloc_bg_thd\n"]) == 1:
                return keeper
        children.kill(keeper._pid)
        keeper.close()
        return None

    def start(self, scheduler: str) -> None:
        self._line.send(scheduler)

    def close(self) -> None:
        """When this returns, the workers are gone."""
        if self._line.closed:
            return
        with suppress(OSError), self._line:
            self._line.send(None)
        with suppress(ChildProcessError):
            os.waitpid(self._pid, 0)


def _fork(function: Callable[..., None], *args: Any) -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if not pid:
        try:
            function(*args)
        finally:
            os._exit(0)
    return pid


def _keep(line: Connection, count: int, options: dict[str, Any], parent: int) -> None:
    os.setsid()
    _disinherit(line.fileno())
    if (scheduler := line.recv()) is None:
        return
    workers: set[int] = set()
    peek = os.WEXITED | os.WNOHANG | os.WNOWAIT
    try:
        while os.getppid() == parent:
            while len(workers) < count:
                workers.add(_fork(_work, scheduler, options))
            if line.poll(0.1):
                break
            while workers and (dead := os.waitid(os.P_ALL, 0, peek)):
                workers.remove(dead.si_pid)
                _end([dead.si_pid])
    finally:
        _end(list(workers))
        # The parent may have been killed.
        shutil.rmtree(options["local_directory"], ignore_errors=True)


def _end(workers: list[int]) -> None:
    for pid in workers:
        children.kill(pid)
    for pid in workers:
        os.waitpid(pid, 0)


def _disinherit(kept: int) -> None:
    """Let go of the user's pipes, locks, logging and signal handlers, and finalize none."""
    gc.freeze()
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {1, 2, kept, null}:
        # Not closed: the object that owns it would later close its successor.
        os.dup2(null, descriptor, inheritable=descriptor == 0)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    for logger in [logging.root, *logging.root.manager.loggerDict.values()]:
        if isinstance(logger, logging.Logger) and not logger.name.startswith("distributed"):
            logger.handlers, logger.propagate = [], True
            logger.setLevel(logging.WARNING if logger is logging.root else logging.NOTSET)
    logging.disable(logging.NOTSET)
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals():
        if number == signal.SIGCHLD or callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)


def _work(scheduler: str, options: dict[str, Any]) -> None:
    children.bind_to_parent()
    default_initializer()
    for handler in logging.getLogger("distributed").handlers:
        handler.setLevel(logging.CRITICAL)
    reuse_memory()

    async def serve() -> None:
        worker = await PrivateWorker(scheduler, nthreads=1, memory_limit=0, **options)
        worker.batched_stream.interval = 0  # As for the scheduler's own messages.
        await worker.finished()

    asyncio.run(serve())
