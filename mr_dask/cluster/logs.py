"""What tasks log, on its way to the client's own handlers, wherever the tasks run.

While tasks run, two methods of `logging.Logger` are replaced. They differ only for a task's
records, and only if the client has a handler for them. A handler on the worker's root logger would
not do: it needs the worker's levels lowered, for all who share that worker.
"""

import contextvars
import json
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from distributed import Client

from mr_dask.cluster.progress import above_bars
from mr_dask.scoping import scoped

_DASKS_LOGGERS = ("distributed", "tornado", "asyncio")


@dataclass(frozen=True)
class ClientLogging:
    """The client's loggers by name: the levels that are set, and which have handlers."""

    levels: dict[str, int]
    handled: frozenset[str]
    disabled_up_to: int

    @classmethod
    def here(cls) -> "ClientLogging":
        manager = logging.root.manager
        found = [logging.root, *manager.loggerDict.copy().values()]
        loggers = [logger for logger in found if isinstance(logger, logging.Logger)]
        return cls(
            {logger.name: logger.level for logger in loggers if logger.level},
            frozenset(logger.name for logger in loggers if logger.handlers),
            manager.disable,
        )

    def takes(self, logger: logging.Logger) -> bool:
        names = _lineage(logger.name)
        if not set(names).isdisjoint(_DASKS_LOGGERS):
            return False
        if last := next((one for one in _ancestry(logger) if not one.propagate), None):
            names = names[: names.index(last.name) + 1]
        return not self.handled.isdisjoint(names)

    def level_of(self, logger: logging.Logger) -> int:
        """On each logger but the root, a level that the task has set comes before the client's."""
        levels = self.levels | {one.name: one.level for one in _ancestry(logger) if one.level}
        found = (levels[name] for name in _lineage(logger.name) if name in levels)
        return max(next(found, logging.NOTSET), self.disabled_up_to + 1)


def _ancestry(logger: logging.Logger) -> Iterator[logging.Logger]:
    """A logger and those above it in this process, without the root."""
    while logger.parent:
        yield logger
        logger = logger.parent


def _lineage(name: str) -> list[str]:
    """
    >>> _lineage("a.b")
    ['a.b', 'a', 'root']
    """
    words = name.split(".")
    return [*(".".join(words[:count]) for count in range(len(words), 0, -1)), "root"]


class Sender(logging.Handler):
    """Sends records as JSON, since their arguments may be of classes that the client lacks."""

    def __init__(self, send: Callable[[str], object]) -> None:
        super().__init__()
        self.send = send

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.format(record)  # This leaves the message and the traceback in it as text.
            fields = vars(record) | {"msg": record.message, "args": None, "exc_info": None}
            self.send(json.dumps(fields, default=str, skipkeys=True))
        except Exception:
            self.handleError(record)


@dataclass(frozen=True, eq=False)
class Route:
    """The way of one task's records. With no `sender`, the task runs in the client's process."""

    run_id: str
    client: ClientLogging
    sender: Sender | None
    #: Whether the process runs no other task, so that records of other threads are this one's.
    is_alone: bool = False
    process: int = field(default_factory=os.getpid)


_route: contextvars.ContextVar[Route] = contextvars.ContextVar("route")
_lock = threading.Lock()
_routes: list[Route] = []
_originals: dict[str, Callable[..., object]] = {}
#: For each job of this process, the context of its caller. Jupyter tells the cell by that.
_callers: dict[str, contextvars.Context] = {}


def _route_for(logger: logging.Logger) -> Route | None:
    route = _route.get(None) or next((route for route in _routes if route.is_alone), None)
    return route if route and route.process == os.getpid() and route.client.takes(logger) else None


def _is_enabled_for(logger: logging.Logger, level: int) -> object:
    if (route := _route_for(logger)) and route.sender:
        return not logger.disabled and level >= route.client.level_of(logger)
    return _originals["isEnabledFor"](logger, level)


def _call_handlers(logger: logging.Logger, record: logging.LogRecord) -> None:
    if (route := _route_for(logger)) is None:
        _originals["callHandlers"](logger, record)
    elif route.sender is None:
        _as_caller(route.run_id, _originals["callHandlers"], logger, record)
    else:
        route.sender.handle(record)
        # The task may have added handlers. Where the client has some too, they would repeat them.
        for one in _ancestry(logger):
            for handler in () if one.name in route.client.handled else one.handlers:
                if record.levelno >= handler.level:
                    handler.handle(record)
            if not one.propagate:
                break


def _as_caller(run_id: str, handle: Callable[..., object], *args: object) -> None:
    with above_bars(sys.stderr):
        _callers.get(run_id, contextvars.Context()).copy().run(handle, *args)


_REPLACEMENTS = {"isEnabledFor": _is_enabled_for, "callHandlers": _call_handlers}


@contextmanager
def routed(route: Route) -> Iterator[None]:
    """Around a task."""
    with _lock:
        for name, method in () if _routes else _REPLACEMENTS.items():
            _originals[name] = getattr(logging.Logger, name)
            setattr(logging.Logger, name, method)
        _routes.append(route)
    try:
        with scoped(_route, route):
            yield
    finally:
        with _lock:
            _routes.remove(route)
            for name, original in () if _routes else _originals.items():
                setattr(logging.Logger, name, original)


@contextmanager
def received(client: Client, run_id: str) -> Iterator[None]:
    """Around a job, on the client."""

    def handle(event: tuple[float, str]) -> None:
        record = logging.makeLogRecord(json.loads(event[1]))
        _as_caller(run_id, logging.getLogger(record.name).handle, record)

    _callers[run_id] = contextvars.copy_context()
    client.subscribe_topic(topic(run_id), handle)
    try:
        yield
    finally:
        del _callers[run_id]
        with suppress(Exception):  # The scheduler may be what failed.
            client.unsubscribe_topic(topic(run_id))


def topic(run_id: str) -> str:
    return f"mr-dask-logs-{run_id}"
