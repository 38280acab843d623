"""Which cluster a job runs on."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Client, Worker, get_worker, worker_client
from distributed.utils import silence_logging_cmgr

from mr_dask.cluster import clients, embedded
from mr_dask.config import parse_size
from mr_dask.errors import JobRefused
from mr_dask.tasks import process

_CLOSE_SECONDS = 0.3


@dataclass(frozen=True)
class Where:
    """`client` is a `Client` or an address. `workers=0` runs the job in the caller's thread."""

    client: Any = None
    workers: int | None = None
    memory_limit: int | str | None = None

    def __post_init__(self) -> None:
        if self.client is not None and self.asks_for_embedded:
            raise ValueError("workers and memory_limit size the embedded cluster, not a given one")
        if (self.workers or 0) < 0:
            raise ValueError(f"workers must be 0 or more, not {self.workers}")

    @property
    def asks_for_embedded(self) -> bool:
        return self.workers is not None or self.memory_limit is not None

    @property
    def given(self) -> Any:
        """The user's `Client` or address, or None if the job runs on this machine."""
        if self.asks_for_embedded or self.in_this_thread:
            return None
        return self.client or _ambient()

    @property
    def in_this_thread(self) -> bool:
        """A job within a task uses that task's thread, as all others may be waiting likewise."""
        if self.client is not None or self.asks_for_embedded:
            return self.workers == 0
        return _this_worker() is not None or _in_a_step()


@contextmanager
def connected(where: Where, wish: embedded.Wish) -> Iterator[tuple[Client, bool]]:
    """A client, and whether it is the embedded cluster's. One that the user made stays open."""
    if (given := where.given) is None:
        limit = None if where.memory_limit is None else parse_size(where.memory_limit)
        wish = "processes" if where.asks_for_embedded else wish
        with embedded.borrowed(wish, where.workers, limit) as client:
            yield client, True
        return
    with ExitStack() as exits:
        client = given
        if isinstance(given, Client):
            clients.check_usable(given)
        if not isinstance(given, Client) or clients.is_parents(given):
            client = clients.connect(given)
            exits.callback(_close, client)
        if (worker := _this_worker()) and worker.scheduler.address == clients.address_of(client):
            if _in_a_step():
                raise JobRefused(
                    "A step cannot run a job on the cluster that it is running on: it would wait "
                    "for its own thread. Leave out client=, and the job runs within the step."
                )
            exits.enter_context(worker_client())  # The worker gets a thread in place of this one.
        yield client, False


def _close(client: Client) -> None:
    # If the scheduler is gone, Dask would log its own attempts to reach it.
    with suppress(OSError), silence_logging_cmgr(logging.CRITICAL):
        client.close(timeout=_CLOSE_SECONDS)


def _this_worker() -> Worker | None:
    try:
        return get_worker()
    except ValueError:
        return None


def _in_a_step() -> bool:
    return process.task_of(threading.current_thread()) is not None


def _ambient() -> Any:
    try:
        return Client.current()
    except ValueError:
        return dask.config.get("scheduler-address", None)
