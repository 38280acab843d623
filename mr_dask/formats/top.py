"""The top of a file, which each of its tasks reads to learn the header."""

from collections.abc import Iterator
from dataclasses import replace

from mr_dask.config import BATCH_BYTES, KB
from mr_dask.errors import JobFailed
from mr_dask.formats.base import Piece, Reading
from mr_dask.formats.blocks import can_split

_USUALLY_ENOUGH = 64 * KB


class Top:
    """Lines that do not decode are passed over here: the task that they belong to reports them."""

    def __init__(self, piece: Piece, encoding: str) -> None:
        self._file, self._encoding = replace(piece, start=0, end=piece.file.size), encoding
        self._undecoded: tuple[int, str] | None = None
        self._lost = 0

    def tries(self) -> Iterator[tuple[Piece, Reading]]:
        """A little of the file, and then all of it, for a reader that has not seen enough."""
        short = self._file.size > _USUALLY_ENOUGH and can_split(self._file, self._encoding)
        for end in [_USUALLY_ENOUGH] * short + [self._file.size]:
            yield (
                replace(self._file, end=end),
                Reading(self._encoding, self._reject, lambda _: None),
            )

    def check_above(self, line: int) -> None:
        """Fail if a line above this one did not decode."""
        if self._undecoded and self._undecoded[0] < line:
            raise self.failure(*self._undecoded)

    def failure(self, line: int, reason: str) -> JobFailed:
        """A header in another encoding is the likelier cause of any trouble below it."""
        line, reason = min((line, reason), self._undecoded or (line, reason))
        return JobFailed(f"{self._file.name}:{line + 1}: {reason}.")

    def _reject(self, line: int, record: str | bytes, reason: str) -> None:
        self._undecoded = self._undecoded or (line, reason)
        self._lost += len(record)
        if self._lost > 2 * BATCH_BYTES:
            raise self.failure(line, reason)
