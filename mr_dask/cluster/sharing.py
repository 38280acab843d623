"""Whether a worker is doing work for anyone else, and so must not be ended for a job's sake."""

import asyncio
import functools
import sys
import threading
import traceback
from collections.abc import Callable, Collection
from typing import Any

from distributed import Worker, WorkerPlugin

from mr_dask.shipping.installed import is_users
from mr_dask.tasks import process

_RUN_USERS_CODE = ("run", "plugin-add", "plugin-remove")


class OtherWork(WorkerPlugin):
    """Watches a worker of the user's cluster, and calls `on_start` before any work starts there.

    Other work is a task of another graph, a call by `Client.run`, a plugin's start or end, an
    actor, or a thread that is in users' code. Nothing tells which of them holds the GIL.
    """

    name = "mr-dask-other-work"

    def __init__(self, on_start: Callable[[], None]) -> None:
        self._on_start = on_start
        self._calls = 0

    def add_to(self, worker: Worker) -> None:
        """From a task's thread."""
        adding = worker.plugin_add(plugin=self, name=self.name, catch_errors=False)
        asyncio.run_coroutine_threadsafe(adding, worker.loop.asyncio_loop).result()  # type: ignore[attr-defined]

    def setup(self, worker: Worker) -> None:
        self._worker = worker
        self._handlers = {name: worker.handlers[name] for name in _RUN_USERS_CODE}
        worker.handlers |= {name: self._counted(handle) for name, handle in self._handlers.items()}

    def teardown(self, worker: Worker) -> None:
        worker.handlers |= self._handlers

    def _counted(self, handle: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(handle)  # Dask reads a handler's signature.
        async def counted(*args: Any, **options: Any) -> Any:
            self._calls += 1
            try:
                self._on_start()
                return await handle(*args, **options)
            finally:
                self._calls -= 1

        return counted

    def transition(self, key: object, start: str, finish: str, **_: object) -> None:
        if finish == "executing":
            self._on_start()

    def exists(self, own_prefixes: Collection[str]) -> bool:
        """`own_prefixes` are how the keys of the tasks start that are no other work."""
        state = self._worker.state
        keys = (task.key for task in [*state.executing, *state.long_running])
        names = (str(key[0] if isinstance(key, tuple) else key) for key in keys)
        foreign = any(not name.startswith(tuple(own_prefixes)) for name in names)
        if foreign or self._calls or state.actors or len(Worker._instances) > 1:
            return True
        return _has_users_thread(but=self._worker.thread_id)


def _has_users_thread(but: int | None) -> bool:
    """Whether a thread that runs no task of ours has users' code on its stack."""
    others = {thread.ident for thread in threading.enumerate() if not process.task_of(thread)}
    others -= {but, threading.get_ident()}
    # No variable holds this thread's own frame. That cycle would keep every task's data alive.
    tops = [top for ident, top in sys._current_frames().items() if ident in others]
    files = {frame.f_code.co_filename for top in tops for frame, _ in traceback.walk_stack(top)}
    return any(file != "<string>" and is_users(file) for file in files)
