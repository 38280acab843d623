"""What crosses the wire: a job's work on the way out, its reports on the way back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from mr_dask import counters
from mr_dask.api import JobSpec, Mapper
from mr_dask.formats.base import Format
from mr_dask.formats.parts import Part
from mr_dask.shuffle.runs import Run
from mr_dask.tasks.load import Load, Weights


@dataclass(frozen=True)
class Source:
    """How one of a job's inputs is read and mapped. `classes` are those that its data names."""

    format: Format
    mapper: Mapper
    encoding: str
    classes: tuple[type, ...] = ()


@dataclass(frozen=True)
class Program:
    """All of a job that may hold the user's code. It travels as a parcel."""

    spec: JobSpec
    sources: tuple[Source, ...]


@dataclass(frozen=True)
class Work:
    """What every task of a job is given. It is sent once to each worker.

    Parts, of the given `kind`, are written in `folder`, and runs in `scratch`. With no folder
    nothing is written, and all pairs travel in the graph.
    """

    run_id: str
    parcel: bytes
    maps: int
    kind: str = "arrow"
    folder: str | None = None
    scratch: str | None = None
    side_files: Mapping[str, str] = field(default_factory=dict)
    #: On a cluster: called with (kind, number, work, run) to watch over each task.
    guard: Callable[..., Any] | None = None
    #: Another number gives tasks other random numbers, as `check` needs for its second run.
    random_salt: int = 0


@dataclass(frozen=True)
class Report:
    """What one task did, or several. Only what a report names is ever read or committed."""

    counts: counters.Counts = field(default_factory=dict)
    runs: tuple[Run, ...] = ()
    parts: tuple[Part, ...] = ()
    notes: tuple[str, ...] = ()
    #: Files of skipped bad records, and (source, file, start, lines) of each piece to place them.
    bad_record_logs: tuple[str, ...] = ()
    piece_lines: tuple[tuple[int, str, int, int], ...] = ()
    loads: tuple[Load, ...] = ()
    uncombined: Weights = ()

    def __add__(self, other: "Report") -> "Report":
        joined: dict[str, Any] = {
            f.name: getattr(self, f.name) + getattr(other, f.name) for f in fields(self)[1:]
        }
        return Report(counters.added(self.counts, other.counts), **joined)

    @property
    def bad_records(self) -> int:
        return self.counts.get(counters.BAD_RECORDS, 0)
