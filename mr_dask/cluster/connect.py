"""Which cluster a job runs on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Client

from mr_dask.cluster import embedded
from mr_dask.config import parse_size
from mr_dask.errors import JobRefused, printable

_CONNECT_SECONDS = 5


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


@contextmanager
def connected(where: Where, needs_processes: bool) -> Iterator[tuple[Client, bool]]:
    """A client, and whether it is the embedded cluster's. One that the user made stays open."""
    given = None if where.asks_for_embedded else where.client or _ambient()
    if given is None:
        limit = None if where.memory_limit is None else parse_size(where.memory_limit)
        yield (
            embedded.client(needs_processes or where.asks_for_embedded, where.workers, limit),
            True,
        )
    elif isinstance(given, Client):
        if given.status != "running":
            raise JobRefused(f"The client is {given.status}. Make a new one.")
        yield given, False
    else:
        try:
            client = Client(given, set_as_default=False, timeout=_CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise JobRefused(f"No scheduler answers at {printable(str(given))}: {error}") from None
        try:
            yield client, False
        finally:
            client.close()


def _ambient() -> Any:
    try:
        return Client.current()
    except ValueError:
        return dask.config.get("scheduler-address", None)
