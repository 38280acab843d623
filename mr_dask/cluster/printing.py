"""What tasks print, on its way to the client."""

from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Client


@contextmanager
def relayed(client: Client, run_id: str) -> Iterator[None]:
    yield
