"""Run a task that was on a worker when that died, in a process of its own.

If the task was the cause, only that process dies, and its stack shows where.
"""

import faulthandler
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle
import psutil

from mr_dask.cluster import children, logs
from mr_dask.cluster.watchdog import TICK_SECONDS, Fuse, TaskLost, timed_out, users_frames, watched
from mr_dask.config import MB
from mr_dask.errors import Frame, JobFailed
from mr_dask.tasks import process

# What is killed from outside may have been unlucky. Its second such death is no accident.
_TRIES_IF_KILLED = 2
_KILLED = -9


def quarantined(
    run: Callable[[], Any],
    timeout: float,
    tick: Callable[[], None],
    memory_limit: int | None,
    route: logs.Route,
) -> Any:
    with tempfile.TemporaryDirectory(dir=process.local_folder) as name:
        folder = Path(name)
        (folder / "task").write_bytes(cloudpickle.dumps((run, timeout, route.client)))
        (folder / "stack").touch()
        (folder / "log").touch()
        for _ in range(_TRIES_IF_KILLED):
            if (status := _run_child(folder, tick, memory_limit)) != _KILLED:
                break
        with (folder / "log").open() as records:
            for record in records:
                if route.sender and record.endswith("\n"):
                    route.sender.send(record)
        if not (folder / "outcome").exists():
            raise _verdict(status, (folder / "stack").read_text(errors="replace"), timeout)
        outcome = pickle.loads((folder / "outcome").read_bytes())
    if isinstance(outcome, JobFailed):
        raise outcome
    return outcome


def _run_child(folder: Path, tick: Callable[[], None], memory_limit: int | None) -> int:
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()", folder],
        stdin=subprocess.DEVNULL,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    try:
        while True:
            with suppress(subprocess.TimeoutExpired):
                return child.wait(TICK_SECONDS)
            tick()
            if memory_limit and psutil.Process(child.pid).memory_info().rss > memory_limit:
                raise TaskLost(
                    f"the task took more than a worker's {memory_limit / MB:,.0f} MB of memory. "
                    "Hold less in its code, or give the workers more (--memory-limit)."
                )
    finally:
        children.kill(child.pid)
        child.wait()


def _verdict(status: int, stack: str, timeout: float) -> TaskLost:
    found = re.findall(r'^  File "(.*)", line (\d+) in (.*)$', stack, re.MULTILINE)
    frames = users_frames([Frame(file, int(line), function) for file, line, function in found])
    if stack.startswith("Timeout"):
        return TaskLost(timed_out(timeout), frames)
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    hint = " Did the host run out of memory?" if status == _KILLED else ""
    return TaskLost(
        f"the task ended its worker's process, and then a process of its own ({how}).{hint}", frames
    )


def serve() -> None:
    """The child's side."""
    children.bind_to_parent()
    process.local_folder, process.is_single_threaded = sys.argv[1], True
    folder = Path(sys.argv[1])
    run, timeout, client_logging = pickle.loads((folder / "task").read_bytes())
    with (folder / "stack").open("w") as log, (folder / "log").open("w", buffering=1) as records:
        sender = logs.Sender(lambda record: records.write(record + "\n"))
        faulthandler.enable(log)
        fuse = Fuse(log)
        try:
            with fuse.lit(timeout), logs.routed(logs.Route("", client_logging, sender, True)):
                outcome = watched(run, timeout, fuse.renew)
        except JobFailed as error:
            outcome = error
        (folder / "draft").write_bytes(cloudpickle.dumps(outcome))
        (folder / "draft").rename(folder / "outcome")
    process.flush_output()
    os._exit(0)  # A thread that the task left behind must not hold up the exit.
