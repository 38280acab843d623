"""What an input format is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from mr_dask.config import KB, MB, Settings
from mr_dask.records import Batch
from mr_dask.storage import Entry

# Opening a file costs about as much as reading this much of one.
FILE_COST = 16 * KB


@dataclass(frozen=True, slots=True)
class Piece:
    """The records of a file that belong to the bytes from `start` to `end`.

    `detail` is the format's own. `name` is the file as messages show it. `folders` has the names
    of the sub-folders that lead from the job's input down to the file.
    """

    file: Entry
    name: str
    start: int
    end: int
    detail: Any = None
    folders: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return self.end - self.start


@dataclass(frozen=True, slots=True)
class Split:
    """One map task's input. `source` is the number of the job's input that it is from."""

    number: int
    source: int
    pieces: tuple[Piece, ...]


@dataclass
class Reading:
    """A reader's link to its task, for one piece.

    `reject(line, record, reason)` reports a bad record by its line in the piece, from 0. It
    returns only if the job skips bad records. `note(text)` adds a line to the job's summary.
    The reader keeps `lines` at the number of lines that it has passed.
    """

    encoding: str
    reject: Callable[[int, str | bytes, str], None]
    note: Callable[[str], None]
    conf: Mapping[str, Any] = field(default_factory=dict)
    lines: int = 0


class Format:
    """Cuts files into pieces on the client, and reads a piece on a worker."""

    #: Whether reading takes Python work for each record, which calls for worker processes.
    holds_gil: ClassVar[bool] = False
    #: What `Batch.lines` counts, for messages.
    unit: ClassVar[str] = "line"

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        raise NotImplementedError

    def cut(self, whole: Piece, size: int, settings: Settings) -> list[Piece]:
        """A file as pieces of about `size` bytes."""
        return [whole]

    def lines_before(self, piece: Piece, encoding: str) -> int:
        """How many lines of the file come before the piece. Only a failure needs this."""
        return 0

    def sample(self, piece: Piece, encoding: str) -> list[Piece]:
        """Parts of a piece that stand for it, for a total order."""
        return [piece]

    def splits(self, files: Sequence[Piece], settings: Settings) -> list[tuple[Piece, ...]]:
        """Cut large files and pack small ones, in order. `settings.split_size` is set."""
        size = settings.split_size or 0
        splits: list[list[Piece]] = []
        room = 0
        for piece in (piece for file in files for piece in self.cut(file, size, settings)):
            cost = max(piece.size, FILE_COST)
            if cost > room or piece.start:
                splits.append([])
                room = size
            splits[-1].append(piece)
            room -= cost
        return list(map(tuple, splits))


def default_split_size(files: Sequence[Piece]) -> int:
    """An eighth of the input, so that the cores of one machine end together, within limits."""
    total = sum(max(file.size, FILE_COST) for file in files)
    return min(max(-(-total // 8), 2 * MB), 64 * MB)
