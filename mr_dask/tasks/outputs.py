"""The part files of one task: that of the job's output, and one for each side output."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import IO, Protocol

import numpy as np

from mr_dask.api import JobSpec, Task
from mr_dask.config import BATCH_BYTES
from mr_dask.errors import BadRecord
from mr_dask.formats import parts
from mr_dask.records import Pairs, Sorted
from mr_dask.shuffle.runs import Run, RunFile
from mr_dask.tasks import blame
from mr_dask.tasks.work import Work

Sink = Callable[[Pairs], None]

# An open part takes a file descriptor, and megabytes for its codec or its row group.
_MOST_OPEN = 8
_ARRAY_BYTES = 2048


class _Attempt(Protocol):
    task: Task
    work: Work
    spec: JobSpec
    exits: ExitStack

    def create(self, folder: str | None) -> tuple[str, IO[bytes]]: ...

    def run_file(self) -> AbstractContextManager[RunFile]: ...


def trial_writer(kind: str, spec: JobSpec) -> Sink:
    """Fails on the pairs that a part would fail on, and keeps nothing."""
    uncompressed = spec.changed(compression=None)
    return lambda pairs: parts.writer(kind, uncompressed, io.BytesIO()).write(pairs)


class OpenPart:
    """A part file that is being written. `output` is a side output's name, or None."""

    def __init__(
        self, output: str | None, kind: str, spec: JobSpec, url: str, stream: IO[bytes]
    ) -> None:
        self._output, self._kind, self._url, self._stream = output, kind, url, stream
        self._spec = spec if output is None else spec.changed(columns=None)
        self._writer, self._rows = parts.writer(kind, self._spec, stream), 0

    def write(self, pairs: Pairs) -> None:
        self._writer.write(pairs)
        self._rows += len(pairs)

    def finish(self, task: str, number: int) -> parts.Part:
        """Close the file. `task` is "map" or "reduce"."""
        detail, size = self._writer.finish(), self._stream.tell()
        self._stream.close()
        name = parts.name(self._output, task, number, self._kind, self._spec)
        return parts.Part(self._output, name, self._url, self._rows, size, detail)


class TaskParts:
    """Writes to a task's first few outputs at once. The others wait, and are written one by one."""

    def __init__(self, attempt: _Attempt) -> None:
        self._attempt = attempt
        self._open: dict[str | None, OpenPart] = {}
        self._waiting: _Spool | None = None

    def sink(self, output: str | None) -> Sink:
        if output not in self._open:
            if output is not None and len(self._open) >= _MOST_OPEN:
                self._waiting = self._waiting or _Spool(self._attempt)
                return partial(self._waiting.add, output)
            self._open[output] = self._opened(output)
        return partial(self._write, self._open[output])

    def _opened(self, output: str | None) -> OpenPart:
        attempt, work = self._attempt, self._attempt.work
        return OpenPart(output, work.kind, attempt.spec, *attempt.create(work.folder))

    def _write(self, part: OpenPart, pairs: Pairs) -> None:
        self._attempt.task.beat()
        part.write(pairs)

    def finish(self) -> list[parts.Part]:
        """End the parts. An empty one counts only for the job's output, unless that is lazy."""
        task, lazy = self._attempt.task, self._attempt.spec.settings.lazy_output
        written = [part.finish(task.kind, task.number) for part in self._open.values()]
        for output, blocks in self._waiting.outputs() if self._waiting else ():
            part = self._opened(output)
            try:
                for pairs in blocks:
                    self._write(part, pairs)
            except BadRecord as error:
                raise blame.failure(f"The side output {output}", error) from None
            written.append(part.finish(task.kind, task.number))
        return [part for part in written if part.rows or (part.output is None and not lazy)]


class _Spool:
    """The pairs of many side outputs: in memory up to a limit, and then in one scratch file."""

    def __init__(self, attempt: _Attempt) -> None:
        self._attempt = attempt
        self._check = trial_writer(attempt.work.kind, attempt.spec.changed(columns=None))
        self._held: defaultdict[str, list[Pairs]] = defaultdict(list)
        self._held_bytes = 0
        self._runs: defaultdict[str, list[Run]] = defaultdict(list)
        self._closing = attempt.exits.enter_context(ExitStack())
        self._file: RunFile | None = None

    def add(self, output: str, pairs: Pairs) -> None:
        self._check(pairs)  # Now, while the record that wrote a bad pair is known.
        # A copy, since a slice would keep its whole buffer alive.
        self._held[output].append(pairs.take(np.arange(len(pairs))))
        self._held_bytes += pairs.nbytes + _ARRAY_BYTES
        if self._held_bytes > self._attempt.spec.settings.memory_budget // 2:
            self._spill()

    def _spill(self) -> None:
        self._file = self._file or self._closing.enter_context(self._attempt.run_file())
        for output, held in self._held.items():
            rows = np.arange(len(pairs := Pairs.concat(held)))
            self._runs[output].append(self._file.append(Sorted(pairs, rows, rows), [0, len(rows)]))
        self._held.clear()
        self._held_bytes = 0

    def outputs(self) -> Iterator[tuple[str, Iterator[Pairs]]]:
        """Each output's pairs, in the order in which they were written."""
        self._closing.close()
        for output in sorted({*self._runs, *self._held}):
            yield output, self._pairs_of(output)

    def _pairs_of(self, output: str) -> Iterator[Pairs]:
        for run in self._runs.pop(output, ()):
            segment = run.segment(0)
            while segment and not segment.exhausted:
                yield from segment.read(BATCH_BYTES)
        if held := self._held.pop(output, None):
            yield Pairs.concat(held)
