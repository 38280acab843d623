"""Whether a cluster has workers, and how long a job waits for one."""

import asyncio
import secrets
import sys
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, cast

import dask
from dask.utils import parse_timedelta
from distributed import Client

from mr_dask.cluster.progress import above_bars
from mr_dask.errors import JobFailed, JobRefused

_SETTING, _VARIABLE = "mr-dask.worker-wait", "DASK_MR_DASK__WORKER_WAIT"
_POLL_SECONDS = 0.1
# A nanny replaces a dead worker within this time.
_UNREMARKED_SECONDS = 1


class NoWorkers(JobFailed):
    """The time to wait for a worker is up."""


def in_background(client: Client, start: Callable[[], Awaitable[Any]]) -> Future[Any]:
    """Do something on the client's event loop, where its methods are coroutines."""

    async def run() -> Any:
        return await start()

    loop: Any = client.loop
    return asyncio.run_coroutine_threadsafe(run(), loop.asyncio_loop)


class Roll:
    """A worker that Dask has paused, for its memory, takes no task and does not count."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._rpc = cast(Any, client.scheduler)
        self.scheduler: str = self._rpc.address
        given = dask.config.get(_SETTING, 60)
        try:
            self._limit = float(parse_timedelta(given))
        except (ValueError, KeyError, TypeError, IndexError):
            raise JobRefused(f"{_VARIABLE} must be a time such as 90s, not {given!r}.") from None
        self._asked: Future[Any] | None = None
        self._empty_since: float | None = None
        self._said = False

    def wait_for_workers(self) -> list[str]:
        demand = None
        try:
            while not (workers := self._ask().result()):
                # A cluster that scales by itself starts no worker until it has a task.
                demand = demand or self._client.submit(int, key=f"wait-{secrets.token_hex(8)}")
                self._note(False, 0)
                time.sleep(_POLL_SECONDS)
        except OSError:
            raise JobRefused(f"The scheduler at {self.scheduler} was lost.") from None
        self._note(True, 0)
        return list(workers)

    def call(self) -> None:
        """Called often while a job waits. It never waits for the scheduler, which may be busy."""
        if self._asked is None:
            self._asked = self._ask()
        elif self._asked.done():
            asked, self._asked = self._asked, None
            self._note(bool(asked.result()), _UNREMARKED_SECONDS)

    def _ask(self) -> Future[Any]:
        return in_background(self._client, self._rpc.ncores_running)

    def _note(self, present: bool, unremarked: float) -> None:
        if present:
            self._empty_since, self._said = None, False
            return
        self._empty_since = self._empty_since or time.monotonic()
        waited = time.monotonic() - self._empty_since
        if waited >= unremarked and not self._said:
            self._said = True
            news = f"Waiting up to {self._limit:g} s for a worker to join {self.scheduler}."
            with above_bars(sys.stderr):  # Even a quiet job must not seem to hang.
                print(news, file=sys.stderr, flush=True)
        if waited >= self._limit:
            raise NoWorkers(
                f"The scheduler at {self.scheduler} had no worker for {self._limit:g} s, or only "
                f"paused ones. Start one with `dask worker {self.scheduler}`, or wait longer with "
                f"{_VARIABLE}=10m."
            )
