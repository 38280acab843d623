"""What the tasks in one process share: who is running, and local copies of side files."""

import atexit
import shutil
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from weakref import WeakSet

from mr_dask import storage
from mr_dask.api import Task
from mr_dask.startup import suit_tasks
from mr_dask.tasks.work import Work

_IDLE_SECONDS = 5

_changed = threading.Condition()
_running: dict[threading.Thread, Task] = {}
_left_behind: WeakSet[threading.Thread] = WeakSet()
_ended: deque[str] = deque(maxlen=1000)
_settings = ExitStack()

#: Where this process keeps files of its own. None is the system's temporary folder.
local_folder: str | None = None

#: Whether this process is a worker with one thread, or has only one task to run.
is_single_threaded = False

_copying = threading.Lock()
_copies: dict[str, Path] = {}


@contextmanager
def running(task: Task) -> Iterator[None]:
    thread = threading.current_thread()
    with _changed:
        outer = _running.get(thread)  # A task may run a job of its own.
        if task.run_id in _ended:
            task.stop()
        if not _running:
            _settings.callback(suit_tasks())
        _running[thread] = task
        _changed.notify_all()
    try:
        task.beat()
        yield
    finally:
        with _changed:
            if outer:
                _running[thread] = outer
            else:
                forget(thread)


def runs_one_task() -> bool:
    """Whether a task in this thread has the process to itself."""
    return is_single_threaded or threading.current_thread() is threading.main_thread()


def _tasks_of(run_id: str) -> list[Task]:
    with _changed:
        return [task for task in _running.values() if task.run_id == run_id]


def task_of(thread: threading.Thread) -> Task | None:
    return _running.get(thread)


def forget(thread: threading.Thread) -> None:
    """The thread's task has ended, or is no longer waited for."""
    with _changed:
        if thread is not threading.current_thread():
            _left_behind.add(thread)
        if _running.pop(thread, None) and not _running:
            _settings.close()
        _changed.notify_all()


def flush_output() -> None:
    """A worker is killed when it is no longer needed, and would lose what tasks printed."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def end_job(run_id: str, patience: float) -> bool:
    """Stop a job's tasks and forget its side files. False if one is left behind or slow to end."""
    with _changed:
        _ended.append(run_id)
        for task in _tasks_of(run_id):
            task.stop()
        stopped = _changed.wait_for(lambda: not _tasks_of(run_id), patience)
        stopped = stopped and not any(thread.is_alive() for thread in _left_behind)
    _drop_copies(run_id)
    return stopped


def side_files(work: Work) -> dict[str, Path]:
    """A job's side files on this host. The first task to ask fetches them."""
    if not work.side_files:
        return {}
    with _copying:
        if work.run_id not in _copies:
            folder = Path(tempfile.mkdtemp(prefix="mr-dask-files-", dir=local_folder))
            _copies[work.run_id] = folder
            try:
                for name, url in work.side_files.items():
                    storage.copy(url, storage.absolute(folder / name))
            except BaseException:
                _drop_copies(work.run_id)
                raise
            threading.Thread(target=_drop_when_idle, args=(work.run_id,), daemon=True).start()
        return {name: _copies[work.run_id] / name for name in work.side_files}


def _drop_when_idle(run_id: str) -> None:
    """A client that is killed or cut off never says that its job has ended."""
    while run_id in _copies:
        with _changed:
            if _changed.wait_for(lambda: _tasks_of(run_id) or run_id not in _copies, _IDLE_SECONDS):
                _changed.wait_for(lambda: not _tasks_of(run_id))
                continue
        with _copying:
            if not _tasks_of(run_id):
                _drop_copies(run_id)


def _drop_copies(run_id: str) -> None:
    if folder := _copies.pop(run_id, None):
        shutil.rmtree(folder, ignore_errors=True)
        with _changed:
            _changed.notify_all()


@atexit.register
def _drop_all_copies() -> None:
    for run_id in list(_copies):
        _drop_copies(run_id)
