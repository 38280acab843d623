"""Ending tidily: on Ctrl-C, on `kill`, and when Python, a child process or a kernel exits.

Python runs signal handlers in the main thread alone, so only a job there can set one. A handler
that the user's program has set is never replaced.
"""

import atexit
import functools
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.util import Finalize
from types import FrameType

_KILLS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# For so long after the first signal, a second one does not break into the cleaning up.
_PATIENCE_SECONDS = 5


class Killed(KeyboardInterrupt):
    """What SIGTERM or SIGHUP raises during a job, so that the job ends as it does on Ctrl-C."""

    def __init__(self, number: int) -> None:
        self.number = number


class _Signals:
    """The signal handler, and what it must know of the main thread."""

    def __init__(self) -> None:
        self.in_job = self.deferring = False
        self.first_at: float | None = None
        self.deferred: KeyboardInterrupt | None = None

    def __call__(self, number: int, _: FrameType | None) -> None:
        if not self.in_job:
            _die(number)
        stop = KeyboardInterrupt() if number == signal.SIGINT else Killed(number)
        is_first, now = self.first_at is None, time.monotonic()
        self.first_at = self.first_at or now
        if (is_first and not self.deferring) or now - self.first_at > _PATIENCE_SECONDS:
            raise stop
        if is_first or isinstance(stop, Killed):
            self.deferred = stop


_signals = _Signals()
_cleanups: list[Callable[[], object]] = []


def at_exit(cleanup: Callable[[], object]) -> None:
    """Call `cleanup` when this process ends in any way but `kill -9`, before earlier ones."""
    if cleanup not in _cleanups:
        _cleanups.append(cleanup)
    _watch_for_exit()
    # Handlers run last in, first out, and ours must come before those of Dask and the stores.
    atexit.unregister(_clean_up)
    atexit.register(_clean_up)
    _handle(_KILLS, signal.SIG_DFL)


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Around a job: Ctrl-C or a kill raises once, so that `finally` blocks can do their work.

    A `Killed` that leaves the block then ends the process by its signal.
    """
    if _signals.in_job or not _in_main_thread():
        yield
        return
    _signals.in_job, _signals.first_at, _signals.deferred = True, None, None
    try:
        _handle(_KILLS, signal.SIG_DFL)
        _handle([signal.SIGINT], signal.default_int_handler)
        yield
    except Killed as killed:
        _signals.deferred = killed
    finally:
        _release([signal.SIGINT], signal.default_int_handler)
        _release([] if _cleanups else _KILLS, signal.SIG_DFL)
        _signals.in_job = False
        if isinstance(_signals.deferred, Killed):
            _die(_signals.deferred.number)


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Around what must not be left half done: the exception comes when the block has ended."""
    if _signals.deferring or not _in_main_thread():
        yield
        return
    with stopping_on_signals():
        _signals.deferring = True
        try:
            yield
        finally:
            _signals.deferring = False
            stop, _signals.deferred = _signals.deferred, None
            if stop:
                raise stop


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _handle(numbers: list[int], default: object) -> None:
    for number in numbers:
        if _in_main_thread() and signal.getsignal(number) == default:
            signal.signal(number, _signals)


def _release(numbers: list[int], default: "signal._HANDLER") -> None:
    for number in numbers:
        if signal.getsignal(number) is _signals:
            signal.signal(number, default)


def _clean_up() -> None:
    with suppress(KeyboardInterrupt), signals_deferred():
        while _cleanups:
            with suppress(Exception):
                _cleanups.pop()()


def _die(number: int) -> None:
    """End as the signal would have ended the process, but leave no files."""
    _clean_up()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # The first process of a container is immune to its own signals.


@functools.cache
def _watch_for_exit() -> None:
    """Children of `multiprocessing` and Jupyter's kernels can end without running `atexit`."""
    Finalize(None, _clean_up, exitpriority=0)
    if in_notebook():
        sys.modules["IPython"].get_ipython().observe(_at_kernel_exit, "exit_now")


def in_notebook() -> bool:
    return "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _at_kernel_exit(_: object) -> None:
    """A kernel waits for its children before it exits. Jupyter loses patience and kills it."""
    from multiprocessing import resource_tracker

    _clean_up()
    # This child of multiprocessing ignores SIGTERM. Stopping it waits for the user's own too.
    stop = resource_tracker._resource_tracker._stop  # type: ignore[attr-defined]
    threading.Thread(target=stop, daemon=True).start()


def _forget_parent() -> None:
    """A forked child must neither remove its parent's files nor finish its parent's job."""
    _cleanups.clear()
    _watch_for_exit.cache_clear()
    _release([signal.SIGINT], signal.default_int_handler)
    _release(_KILLS, signal.SIG_DFL)
    _signals.in_job = _signals.deferring = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parent)
