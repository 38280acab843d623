"""Dask clients: making one of our own, and whether one of the user's can be used."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import distributed.utils
from distributed import Client
from distributed.versions import VersionMismatchWarning

from mr_dask.errors import JobRefused, printable

_CONNECT_SECONDS = 5


class OwnClient(Client):
    """A client that we make, and close ourselves."""

    def __del__(self) -> None:
        """Dask's would wait ten seconds, at exit, for one that never connected or was inherited."""


def address_of(client: Client) -> str:
    """The address of a client's scheduler."""
    assert client.scheduler
    return str(client.scheduler.address)


def connect(scheduler: str | Client) -> Client:
    """A new client for an address, or for the scheduler of another client."""
    address, options = scheduler, {}
    if isinstance(scheduler, Client):
        address, options = address_of(scheduler), {"security": scheduler.security}
    try:
        # The checks name the versions that matter, and the worker that has them.
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return OwnClient(address, set_as_default=False, timeout=_CONNECT_SECONDS, **options)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        remedy = "Start one with `dask scheduler`, or check the address."
        if str(address).startswith("tls://"):
            remedy = "Check the address, and Dask's settings under distributed.comm.tls."
        reason = printable(str(error)).rstrip(".")
        raise JobRefused(
            f"No scheduler answers at {printable(str(address))}: {reason}. {remedy}"
        ) from None


def check_usable(client: Client) -> None:
    if client.asynchronous:
        raise JobRefused(
            "The Dask client is asynchronous, and a job waits for its end. Use `await "
            "asyncio.to_thread(job.run, inputs, client=client.scheduler.address)`, or make the "
            "client without asynchronous=True."
        )
    if client.status != "running":
        raise JobRefused(f"The client is {client.status}. Make a new one.")


_parents_clients: list[Client] = []


def is_parents(client: Client) -> bool:
    """Whether a client came with a fork, which leaves its event loop's thread behind."""
    return any(client is other for other in _parents_clients)


def _after_fork() -> None:
    _parents_clients.extend(Client._instances)
    # Dask's one thread for large messages is gone too, and its pool would never start another.
    distributed.utils._offload_executor = ThreadPoolExecutor(1, "Dask-Offload")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
