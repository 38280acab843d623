"""What tasks print, on its way to the client: line by line, as Dask events, up to a limit."""

import contextvars
import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, Worker

from mr_dask.cluster.progress import above_bars
from mr_dask.scoping import scoped

MOST_LINES, MOST_CHARACTERS = 200, 50_000
_STREAMS = ("stdout", "stderr")
_OVER = (
    f"Tasks have printed the most that is shown: {MOST_LINES} lines or {MOST_CHARACTERS:,} "
    "characters. With workers=0 (--workers 0) there is no limit.\n"
)


class _Allowance:
    """It lets one line more than the limit pass, so that the client knows to say so."""

    def __init__(self) -> None:
        self.lines, self.characters = MOST_LINES, MOST_CHARACTERS

    @property
    def exceeded(self) -> bool:
        return self.lines < 0 or self.characters < 0

    def spend(self, line: str) -> None:
        self.lines -= 1
        self.characters -= len(line)


@functools.lru_cache(maxsize=64)
def _allowance(run_id: str) -> _Allowance:
    """The tasks of one worker share it, so a job of many tasks sends no more than one of few."""
    return _Allowance()


class _Capture:
    """One task's output. Whole lines are sent, so that those of two tasks never mix."""

    def __init__(self, send: Callable[[list[str]], None], allowance: _Allowance) -> None:
        self._send, self._allowance = send, allowance
        self.process = os.getpid()
        self._open = dict.fromkeys(_STREAMS, "")

    def write(self, stream: str, text: str) -> None:
        if self._allowance.exceeded:
            return
        *lines, rest = (self._open[stream] + text[: MOST_CHARACTERS + 1]).split("\n")
        if len(rest) > MOST_CHARACTERS:
            lines, rest = [*lines, rest], ""
        self._open[stream] = rest
        for line in lines:
            if not self._allowance.exceeded:
                self._allowance.spend(line)
                self._send([stream, line.encode(errors="backslashreplace").decode()])

    def finish(self) -> None:
        for stream, rest in self._open.items():
            if rest:
                self.write(stream, "\n")


_capture: contextvars.ContextVar[_Capture | None] = contextvars.ContextVar("capture", default=None)


def _current() -> _Capture | None:
    """A forked child has no line to the scheduler, so it prints to the worker's own streams."""
    capture = _capture.get()
    return capture if capture and capture.process == os.getpid() else None


class _Switch:
    """Stands in for a standard stream, and passes on all that is not a task's."""

    def __init__(self, stream: str) -> None:
        self._stream, self.original = stream, getattr(sys, stream)

    def write(self, text: str) -> int:
        if (capture := _current()) is None:
            return self.original.write(text)  # type: ignore[no-any-return]
        capture.write(self._stream, text)
        return len(text)

    def writelines(self, texts: list[str]) -> None:
        for text in texts:
            self.write(text)

    def flush(self) -> None:
        if _current() is None:
            self.original.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)


_lock = threading.Lock()
_capturing: list[_Capture] = []
# `print` holds no reference to its stream, so one that is freed under it crashes Python.
_retired: deque[_Switch] = deque(maxlen=64)


@contextmanager
def captured(worker: Worker, run_id: str) -> Iterator[None]:
    """Around a task."""
    capture = _Capture(functools.partial(worker.log_event, _topic(run_id)), _allowance(run_id))
    with _lock:
        _capturing.append(capture)
        for stream in _STREAMS:
            if not isinstance(getattr(sys, stream), _Switch):
                setattr(sys, stream, _Switch(stream))
    try:
        with scoped(_capture, capture):
            yield
    finally:
        capture.finish()
        with _lock:
            _capturing.remove(capture)
            for stream in _STREAMS:
                if not _capturing and isinstance(switch := getattr(sys, stream), _Switch):
                    _retired.append(switch)
                    setattr(sys, stream, switch.original)


@contextmanager
def relayed(client: Client, run_id: str) -> Iterator[None]:
    """Around a job, on the client. A task's events arrive before the news that it has ended."""
    streams = {stream: getattr(sys, stream) for stream in _STREAMS}
    # Jupyter tells by the context which cell some output belongs to.
    allowance, cell = _Allowance(), contextvars.copy_context()

    def show(event: tuple[float, list[str]]) -> None:
        stream, line = event[1]
        if allowance.exceeded or not streams:
            return
        room = allowance.characters if allowance.lines else 0
        allowance.spend(line)
        with above_bars(streams["stderr"]):
            if room or not allowance.exceeded:
                streams[stream].write(line[:room] + "\n")
            if allowance.exceeded:
                streams["stderr"].write(_OVER)
            if "ipykernel" not in sys.modules:  # There, a flush waits for another thread.
                streams[stream].flush()

    client.subscribe_topic(_topic(run_id), lambda event: cell.run(show, event))
    try:
        yield
    finally:
        streams.clear()
        with suppress(Exception):  # The scheduler may be what failed.
            client.unsubscribe_topic(_topic(run_id))


def _topic(run_id: str) -> str:
    return f"mr-dask-prints-{run_id}"
