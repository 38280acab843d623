"""What a task says of a part that it wrote."""

from dataclasses import dataclass
from typing import Any, Protocol

from mr_dask.records import Pairs


@dataclass(frozen=True)
class Part:
    """`output` is a side output's name, or None. `detail` is what its reader needs to know."""

    output: str | None
    name: str
    url: str
    rows: int
    size: int
    detail: Any


class Writer(Protocol):
    def write(self, pairs: Pairs) -> None:
        """A `BadRecord` from here gives the row of the pair that cannot be written."""

    def finish(self) -> Any:
        """End the file, and return the part's detail."""
