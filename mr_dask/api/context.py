"""A step's view of its task."""

import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any, Literal, NoReturn

import numpy as np
import pyarrow as pa

from mr_dask.api.outbox import Outbox, SideOutbox
from mr_dask.api.threads import TaskLock
from mr_dask.errors import brief
from mr_dask.records import Array, Pairs, Spans, columns, to_arrow
from mr_dask.records.arrays import is_text

_MOST_ROWS = 2**19


class Skip(BaseException):
    """Ends the current record. It is no `Exception`, so that `except Exception` lets it pass."""


class Stopped(BaseException):
    """Ends a task whose job has ended."""


@dataclass
class Task:
    """One attempt at a map or reduce task."""

    kind: Literal["map", "reduce"]
    number: int
    run_id: str = ""
    attempt: int = 0
    maps: int = 1
    reducers: int = 1
    #: A map task's byte range in its current input file.
    input_range: tuple[int, int] = (0, 0)
    side_files: Mapping[str, Path] = field(default_factory=dict)
    status: str = ""
    counters: defaultdict[tuple[str, str], int] = field(default_factory=lambda: defaultdict(int))
    stopping: Event = field(default_factory=Event)
    #: What a record loop is working through: its place shows progress, and emptying it ends it.
    pending: tuple[list[Any], Iterator[Any]] = field(default_factory=lambda: ([], iter(())))
    beats: int = 0
    #: Seconds that it may go without progress, or 0 for no limit.
    timeout: float = 600.0

    def beat(self) -> None:
        """Show that the task is getting on, and end it if its job has ended."""
        self.beats += 1
        if self.stopping.is_set():
            raise Stopped

    def progress(self) -> tuple[int, int]:
        """A value that changes while the task gets on."""
        return self.beats, operator.length_hint(self.pending[1])

    def stop(self) -> None:
        """Called from another thread. The task ends at its next record or batch."""
        self.stopping.set()
        self.pending[0].clear()


class Context:
    """Where a step writes, counts and finds its settings.

    `write(key, value)` writes one pair, as it is at that moment. `conf` is the job's
    configuration, and `input_file` the path or URL that a mapper is reading. A step's own threads
    may use it too.
    """

    def __init__(
        self,
        task: Task,
        conf: Mapping[str, Any],
        deliver: Callable[[Pairs], None],
        open_output: Callable[[str], Callable[[Pairs], None]],
    ) -> None:
        self.task = task
        self.conf = conf
        self.input_file: str | None = None
        self.outbox = Outbox(deliver, TaskLock())
        self.write = self.outbox.write
        self.write_pairs = self.outbox.write_pairs
        self._counters = task.counters
        self._open_output = open_output
        self._named: dict[str, SideOutbox] = {}

    def write_batch(self, keys: Any, values: Any, output: str | None = None) -> None:
        """Write many pairs, to the job's output or to a named one.

        Each side is an Arrow or NumPy array, a list, one value for every row, or a tuple of those.
        """
        lengths = {len(side) for side in _sides((keys, values)) if _is_many(side)}
        if len(lengths) != 1:
            raise ValueError(f"write_batch needs arrays of one length, not of {sorted(lengths)}")
        (length,) = lengths
        outbox = self.outbox if output is None else self._outbox_of(output)
        for start in range(0, length or 1, _MOST_ROWS):
            rows = range(length)[start : start + _MOST_ROWS]
            uncopied = isinstance(keys, Spans)
            some_keys = keys[rows.start : rows.stop] if uncopied else _column(keys, rows)
            outbox.write_pairs(Pairs(some_keys, _column(values, rows)))

    def write_to(self, output: str, key: Any, value: Any) -> None:
        """Write one pair to a named side output, past the shuffle."""
        self._outbox_of(output).write(key, value)

    def increment(self, group: str, name: str, by: int = 1) -> None:
        count = operator.index(by)  # Within the next line, this call would let another thread in.
        self._counters[group, name] += count

    def file(self, name: str) -> Path:
        """The local copy of one of the job's `files`."""
        if name not in self.task.side_files:
            raise KeyError(f"{name!r} is not among the job's files {list(self.task.side_files)}")
        return self.task.side_files[name]

    def skip(self, reason: str) -> NoReturn:
        """Leave the current record out, with all that it wrote, and count it under `reason`."""
        raise Skip(reason)

    def set_status(self, text: str) -> None:
        """Say what the task is doing. That restarts its time-out, and shows if it fails."""
        self.task.status = text
        self.task.beat()

    def _outbox_of(self, name: str) -> Outbox:
        with self.outbox.lock.held:
            if name not in self._named:
                if not re.fullmatch("[A-Za-z0-9]+", name) or name.lower() == "part":
                    raise ValueError(f"an output's name is letters and digits, not {brief(name)}")
                self._named[name] = SideOutbox(self._open_output(name), self.outbox, self._named)
            outbox = self._named[name]
            outbox.mark()
        return outbox

    def outboxes(self) -> list[Outbox]:
        """The named outputs' boxes, then the main one."""
        return [*self._named.values(), self.outbox]


def _sides(side: Any) -> list[Any]:
    return [leaf for part in side for leaf in _sides(part)] if type(side) is tuple else [side]


def _is_many(side: Any) -> bool:
    arrays = pa.Array | pa.ChunkedArray | Spans | list | range
    return isinstance(side, arrays) or getattr(side, "ndim", 0) > 0


def _column(side: Any, rows: range) -> Array:
    if type(side) is tuple:
        return columns.tuples([_column(part, rows) for part in side])
    if not _is_many(side):
        if isinstance(side, Iterable | Sized) and not isinstance(side, str | bytes):
            raise TypeError(f"write_batch takes arrays and lists, not a {type(side).__name__}")
        return columns.repeated(side.as_py() if isinstance(side, pa.Scalar) else side, len(rows))
    if len(side) > len(rows):
        side = getattr(side, "iloc", side)[rows.start : rows.stop]
    if isinstance(side, Spans):
        return side.to_arrow()
    if getattr(side, "ndim", 1) > 1:
        raise TypeError("write_batch takes flat arrays. For rows, give a tuple of the columns")
    if isinstance(side, list | range):
        return columns.from_python(list(side))
    if isinstance(dtype := getattr(side, "dtype", None), np.dtype):
        side = np.asarray(side) if type(side).__module__.startswith("pandas") else side
        if dtype.kind in "OSU":
            return columns.from_python(side.tolist())
    if type(side) is np.ndarray and side.ndim == 1 and side.dtype.kind in "biuf":
        side = to_arrow(side.astype(side.dtype.newbyteorder("="), copy=False))
    column = columns.from_arrow(
        side if isinstance(side, pa.Array | pa.ChunkedArray) else pa.array(side)
    )
    # Numbers may share their memory with a NumPy array that the mapper will fill again.
    return column if is_text(column.type) else pa.concat_arrays([column])
