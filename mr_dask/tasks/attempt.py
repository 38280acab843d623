"""One try at a task: its files, its context, and what happens when it fails."""

import errno
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import IO, Literal, TypeVar

from mr_dask import storage
from mr_dask.api import Context, Task
from mr_dask.api.context import Stopped
from mr_dask.counters import FRAMEWORK
from mr_dask.errors import JobFailed, JobRefused, printable
from mr_dask.records import Pairs
from mr_dask.shuffle.runs import RunFile
from mr_dask.tasks import blame, parcel, process
from mr_dask.tasks.outputs import TaskParts
from mr_dask.tasks.work import Program, Report, Work

T = TypeVar("T")
Kind = Literal["map", "reduce"]

_STORAGE_WAITS = (0.2, 1.0, 3.0)
_FULL = (errno.ENOSPC, errno.EDQUOT)


class StartAgain(BaseException):
    """The task must run again, and look for bad records before its mapper sees them."""


class Attempt:
    """It writes under names of its own, so that attempts never meet."""

    def __init__(self, task: Task, work: Work, program: Program, careful: bool) -> None:
        self.task, self.work, self.program, self.careful = task, work, program, careful
        self.spec = program.spec
        self.notes: list[str] = []
        self.exits = ExitStack()
        self._created: list[str] = []
        self._parts = TaskParts(self)

    def count(self, name: str, by: int) -> None:
        self.task.counters[FRAMEWORK, name] += by

    def context(self, deliver: Callable[[Pairs], None]) -> Context:
        return Context(self.task, self.spec.conf, deliver, self.part)

    def create(self, folder: str | None) -> tuple[str, IO[bytes]]:
        if folder is None:
            raise JobFailed("A job that runs as a Bag writes no files: it has no side outputs.")
        self.task.beat()
        url = storage.join(folder, f"{self.task.kind}-{self.task.number}-{secrets.token_hex(6)}")
        self._created.append(url)
        return url, self.exits.enter_context(storage.open_file(url, "wb"))

    @contextmanager
    def run_file(self) -> Iterator[RunFile]:
        url, stream = self.create(self.work.scratch)
        with stream:
            yield RunFile(url, stream, self.task.beat)

    def part(self, output: str | None = None) -> Callable[[Pairs], None]:
        """What writes to this task's part of the job's output, or of a named one."""
        return self._parts.sink(output)

    def report(self) -> Report:
        """End the parts."""
        written = self._parts.finish()
        counts = {name: int(count) for name, count in self.task.counters.items()}
        return Report(counts, parts=tuple(written), notes=tuple(self.notes))

    def discard(self) -> None:
        # The failure that led here is the one to report, and the job's folder goes in any case.
        with suppress(Exception):
            self.exits.close()
        for url in self._created:
            with suppress(Exception):
                storage.remove(url)


def attempted(kind: Kind, number: int, work: Work, body: Callable[[Attempt], T]) -> T:
    """Run a task. A storage error is tried again, any other up to the job's `attempts`.

    Only `JobFailed` leaves here, as Dask would take a `SystemExit` for its own.
    """
    run = partial(_through_storage_errors, kind, number, work, body)
    result: T = work.guard(kind, number, work, run) if work.guard else run()
    return result


def retried(action: Callable[[], T]) -> T:
    """Try again, for a few seconds, after a storage error that may pass."""
    for seconds in _STORAGE_WAITS:
        try:
            return action()
        except OSError as error:
            if storage.lasts(error):
                raise
        time.sleep(seconds)
    return action()


def _through_storage_errors(kind: Kind, number: int, work: Work, body: Callable[[Attempt], T]) -> T:
    try:
        return retried(partial(_tries, kind, number, work, body))
    except OSError as error:
        message = f"{kind} task {number}: storage failed: {blame.reason_of(error)}"
        if error.errno in _FULL:
            folders = {storage.shown(url) for url in (work.folder, work.scratch) if url}
            message += (
                f"\n  The job writes in {' and '.join(sorted(folders))}. Make room, or give "
                "--scratch (scratch=) a folder on a larger disk."
            )
        raise JobFailed(message) from None


def _tries(kind: Kind, number: int, work: Work, body: Callable[[Attempt], T]) -> T:
    failures, careful, allowed = 0, False, 1
    while True:
        task = Task(kind, number, work.run_id, failures, work.maps)
        try:
            stream = f"{kind} {number} {work.random_salt}"
            opened = parcel.opened(work.parcel, task, stream, process.runs_one_task())
            with process.running(task), opened as program:
                task.reducers, settings = program.spec.reducers, program.spec.settings
                task.timeout, allowed = settings.task_timeout, settings.attempts
                return _once(Attempt(task, work, program, careful), body)
        except StartAgain:
            careful = True
        except Stopped:
            raise JobFailed("The job was stopped.") from None
        except JobFailed as error:
            failures += 1
            if failures >= allowed or isinstance(error, JobRefused):
                status = f"\n  status: {printable(task.status)}" if task.status else ""
                raise JobFailed(error.message + status, error.frames) from None
        except BaseException as error:
            if isinstance(error, OSError) or is_interrupt(error):
                raise
            raise blame.failure(f"{kind} task {number}", error) from error


def _once(attempt: Attempt, body: Callable[[Attempt], T]) -> T:
    try:
        attempt.task.side_files = process.side_files(attempt.work)
        result = body(attempt)
        attempt.task.beat()
        attempt.exits.close()
        return result
    except BaseException:
        attempt.discard()
        raise


def is_interrupt(error: BaseException) -> bool:
    """Whether this is Ctrl-C in a task that runs in the user's own thread."""
    in_main = threading.current_thread() is threading.main_thread()
    return in_main and isinstance(error, KeyboardInterrupt)
