"""Run a task in a thread that can be left behind, and time it out."""

import contextvars
import ctypes
import faulthandler
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TextIO, TypeVar

from distributed.utils import thread_state  # type: ignore[attr-defined]

from mr_dask.api.context import Stopped
from mr_dask.errors import Frame, JobFailed, printable
from mr_dask.shipping.installed import is_users
from mr_dask.tasks import process

T = TypeVar("T")

TICK_SECONDS = 0.1
_GRACE_SECONDS = 0.3
# How much longer than its time-out a task may keep the watchdog itself from running.
_FUSE_MARGIN_SECONDS = 2
_SHOWN_FRAMES = 3


class TaskLost(JobFailed):
    """A task hung or crashed. The client puts the name of its split before the message."""

    task: tuple[str, int] = ("map", 0)


def timed_out(timeout: float) -> str:
    return (
        f"the task made no progress for {timeout:g} s. If it needs longer, raise task_timeout "
        "(-D mapreduce.task.timeout=MILLISECONDS) or call context.set_status as it works."
    )


def users_frames(innermost_first: list[Frame]) -> tuple[Frame, ...]:
    return tuple([frame for frame in innermost_first if is_users(frame.file)][:_SHOWN_FRAMES][::-1])


class Fuse:
    """Ends this process, after writing its stacks to `log`, if no watchdog runs for too long.

    That is the mark of code that hangs while it holds the GIL, which faulthandler does not need.
    A process has one such timer, so its tasks share the longest of their time-outs. It is off
    while `is_shared`, given the key prefixes of their jobs, says that other work is going on.
    """

    def __init__(self, log: TextIO) -> None:
        self.is_shared: Callable[[set[str]], bool] = lambda _: False
        self._log, self._lock = log, threading.Lock()
        self._tasks: list[tuple[float, tuple[str, ...]]] = []
        self._renewed = 0.0

    @contextmanager
    def lit(self, timeout: float, key_prefixes: tuple[str, ...] = ()) -> Iterator[None]:
        with self._lock:
            self._tasks.append((timeout, key_prefixes))
            self._set()
        try:
            yield
        finally:
            with self._lock:
                self._tasks.remove((timeout, key_prefixes))
                self._set()

    def renew(self) -> None:
        if time.monotonic() - self._renewed > _FUSE_MARGIN_SECONDS / 4:
            self.reset()

    def reset(self) -> None:
        with self._lock:
            if self._tasks:
                self._set()

    def _set(self) -> None:
        self._renewed = time.monotonic()
        timeouts = [timeout for timeout, _ in self._tasks]
        own = {prefix for _, prefixes in self._tasks for prefix in prefixes}
        if timeouts and all(timeouts) and not self.is_shared(own):
            seconds = min(max(timeouts), 1e8) + _FUSE_MARGIN_SECONDS
            faulthandler.dump_traceback_later(seconds, exit=True, file=self._log)
        else:
            faulthandler.cancel_dump_traceback_later()


class _Helper:
    """A thread that runs another thread's tasks. A new one for each would reuse no memory."""

    def __init__(self) -> None:
        self.calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self.thread = threading.Thread(target=_serve, args=(self.calls,), daemon=True)
        self.thread.start()
        self.dismiss = weakref.finalize(self, self.calls.put, None)


def _serve(calls: SimpleQueue[Callable[[], None] | None]) -> None:
    with suppress(Stopped):
        while call := calls.get():
            call()
            del call  # It holds the task's input and its result.


_own = threading.local()


def watched(run: Callable[[], T], timeout: float, tick: Callable[[], None]) -> T:
    """What `run` gives, unless it stalls for `timeout` seconds (0: never) or `tick` raises."""
    outcome: Future[T] = Future()
    state = dict(vars(thread_state))

    def work() -> None:
        vars(thread_state).update(state)
        try:
            outcome.set_result(run())
        except BaseException as error:
            outcome.set_exception(error)

    helper = _own.helper = getattr(_own, "helper", None) or _Helper()
    helper.calls.put(partial(contextvars.copy_context().run, work))
    thread = helper.thread
    try:
        seen: Any = None
        stalled, then = 0.0, time.monotonic()
        while not wait([outcome], TICK_SECONDS).done:
            tick()
            task, now = process.task_of(thread), time.monotonic()
            progress = task and (id(task), task.progress())
            # A long gap means that the process was suspended, or that another task held the GIL.
            stalled = stalled + min(now - then, 1, timeout / 4) if progress == seen else 0
            seen, then = progress, now
            if timeout and stalled >= timeout:
                raise _hung(thread, timeout)
    except BaseException:
        _own.helper = None
        helper.dismiss()
        _leave_behind(thread)
        raise
    return outcome.result()


def _hung(thread: threading.Thread, timeout: float) -> TaskLost:
    lines = [timed_out(timeout)]
    if task := process.task_of(thread):
        (records, _), (_, left) = task.pending, task.progress()
        if task.kind == "map" and left < len(records):
            record = records[-left - 1]
            if isinstance(record, str | bytes):
                lines.append(f"  record: {printable(record)}")
        if task.status:
            lines.append(f"  status: {printable(task.status)}")
    top = sys._current_frames().get(thread.ident or 0)
    stack = traceback.walk_stack(top) if top else ()
    frames = [Frame(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in stack]
    return TaskLost("\n".join(lines), users_frames(frames))


def _leave_behind(thread: threading.Thread) -> None:
    """Ask the task to stop, then break into its Python code. It can write no more in any case."""
    if task := process.task_of(thread):
        task.stop()
    thread.join(_GRACE_SECONDS)
    if thread.is_alive():
        ident = ctypes.c_ulong(thread.ident or 0)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(Stopped))
        thread.join(TICK_SECONDS)
    process.forget(thread)
