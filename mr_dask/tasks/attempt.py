"""One try at a task: its files, its context, and what happens when it fails."""

import errno
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Literal, TypeVar

from mr_dask import storage
from mr_dask.api import Context, Task
from mr_dask.api.context import Stopped
from mr_dask.counters import FRAMEWORK
from mr_dask.errors import BadRecord, JobFailed
from mr_dask.formats import parts
from mr_dask.records import Pairs
from mr_dask.records.pickling import Classes
from mr_dask.shuffle.runs import RunFile
from mr_dask.tasks import blame, process
from mr_dask.tasks.parcel import unpack
from mr_dask.tasks.work import Program, Report, Work

T = TypeVar("T")

_STORAGE_WAITS = (0.2, 1.0, 3.0)
_LASTING = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.ENOENT)


class StartAgain(BaseException):
    """The task must run again, and look for bad records before its mapper sees them."""


@dataclass
class _OpenPart:
    url: str
    stream: IO[bytes]
    writer: parts.Writer
    rows: int = 0


class Attempt:
    """It writes under names of its own, so that attempts never meet."""

    def __init__(self, task: Task, work: Work, program: Program, careful: bool) -> None:
        self.task, self.work, self.program, self.careful = task, work, program, careful
        self.spec = program.spec
        self.notes: list[str] = []
        self.exits = ExitStack()
        self._created: list[str] = []
        self._parts: dict[str | None, _OpenPart] = {}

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
        if output not in self._parts:
            url, stream = self.create(self.work.folder)
            spec = self.spec if output is None else self.spec.changed(columns=None)
            self._parts[output] = _OpenPart(url, stream, parts.writer(self.work.kind, spec, stream))
        part = self._parts[output]

        def write(pairs: Pairs) -> None:
            self.task.beat()
            part.writer.write(pairs)
            part.rows += len(pairs)

        return write

    def report(self) -> Report:
        """End the parts."""
        written = []
        for output, part in self._parts.items():
            detail = part.writer.finish()
            if part.rows or (output is None and not self.spec.settings.lazy_output):
                name = parts.name(
                    output, self.task.kind, self.task.number, self.work.kind, self.spec
                )
                written.append(
                    parts.Part(output, name, part.url, part.rows, part.stream.tell(), detail)
                )
        counts = {name: int(count) for name, count in self.task.counters.items()}
        return Report(counts, parts=tuple(written), notes=tuple(self.notes))

    def discard(self) -> None:
        # The failure that led here is the one to report, and the job's folder goes in any case.
        with suppress(Exception):
            self.exits.close()
        for url in self._created:
            with suppress(Exception):
                storage.remove(url)


def attempted(
    kind: Literal["map", "reduce"], number: int, work: Work, body: Callable[[Attempt], T]
) -> T:
    """Run a task. A storage error is tried again, any other up to the job's `attempts`.

    Only `JobFailed` leaves here, as Dask would take a `SystemExit` for its own.
    """
    waits, failures, careful = list(_STORAGE_WAITS), 0, False
    where = f"{kind} task {number}"
    while True:
        program, classes = _opened(work)
        task = Task(kind, number, work.run_id, failures, work.maps, program.spec.reducers)
        attempt = Attempt(task, work, program, careful)
        try:
            with process.running(task), classes.in_use():
                try:
                    task.side_files = process.side_files(work)
                    result = body(attempt)
                    task.beat()
                    attempt.exits.close()
                    return result
                except BaseException:
                    attempt.discard()
                    raise
        except StartAgain:
            careful = True
        except Stopped:
            raise JobFailed("The job was stopped.") from None
        except JobFailed as error:
            failures += 1
            if failures >= program.spec.settings.attempts:
                status = f"\n  status: {task.status}" if task.status else ""
                raise JobFailed(error.message + status, error.frames) from None
        except OSError as error:
            if not waits or error.errno in _LASTING:
                raise JobFailed(f"{where}: storage failed: {blame.reason_of(error)}") from None
            time.sleep(waits.pop(0))
        except BadRecord as error:
            raise blame.failure(where, error) from None
        except BaseException as error:
            if is_interrupt(error):
                raise
            raise blame.failure(where, error) from error


def is_interrupt(error: BaseException) -> bool:
    """Whether this is Ctrl-C in a task that runs in the user's own thread."""
    in_main = threading.current_thread() is threading.main_thread()
    return in_main and isinstance(error, KeyboardInterrupt)


def _opened(work: Work) -> tuple[Program, Classes]:
    try:
        return unpack(work.parcel)
    except Exception as error:
        raise JobFailed(
            f"A worker cannot load the job's code: {blame.reason_of(error)}. Install on the "
            "workers the packages that the job imports."
        ) from None
