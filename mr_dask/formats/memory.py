"""Input that is already in memory: a list, a DataFrame or a partition of a Bag."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from mr_dask.config import BATCH_BYTES, MB
from mr_dask.errors import JobRefused, brief
from mr_dask.formats.base import Format, Piece, Reading
from mr_dask.records import Batch, Pairs, from_python, to_arrow
from mr_dask.records.columns import is_tuple
from mr_dask.records.forms import is_marked
from mr_dask.records.pairs import cuts
from mr_dask.storage import Entry


@dataclass(frozen=True)
class InMemory(Format):
    """A piece's detail is its pairs and the number of its first."""

    unit: ClassVar[str] = "row"

    def read(self, piece: Piece, reading: Reading) -> Iterator[Batch]:
        pairs: Pairs = piece.detail[0]
        for start, stop in cuts(pairs.row_bytes() + 16, BATCH_BYTES):
            reading.lines = stop
            yield Batch(pairs.keys[start:stop], pairs.values[start:stop], np.arange(start, stop))

    def lines_before(self, piece: Piece, encoding: str) -> int:
        return int(piece.detail[1])


def pieces(pairs: Pairs, name: str, size: int | None) -> list[Piece]:
    sizes = pairs.row_bytes()
    offsets = np.append(0, np.cumsum(sizes)).tolist()
    file = Entry(name, "other", offsets[-1])
    # Taken, not sliced: the pickle of a slice holds its whole buffer.
    return [
        Piece(file, name, offsets[a], offsets[b], (pairs.take(np.arange(a, b)), a))
        for a, b in cuts(sizes, size or 8 * MB)
    ]


def are_pairs(items: Sequence[Any]) -> bool:
    tuples = all(issubclass(kind, tuple) for kind in set(map(type, items)))
    return tuples and set(map(len, items)) <= {2}


def pairs_of_items(items: Iterable[Any]) -> Pairs:
    """Pairs as they are. Other items become values, with their number as the key."""
    items = items if isinstance(items, Sequence) else list(items)
    if are_pairs(items):
        return Pairs(from_python([key for key, _ in items]), from_python([v for _, v in items]))
    if any(issubclass(kind, tuple) for kind in set(map(type, items))):
        pairs = [isinstance(item, tuple) and len(item) == 2 for item in items]
        if any(pairs):
            pair, other = (brief(items[pairs.index(answer)]) for answer in (True, False))
            raise JobRefused(f"The input has pairs, such as {pair}, and {other}, which is none.")
    return Pairs(to_arrow(np.arange(len(items))), from_python(items))


def pairs_of_frame(frame: Any) -> Pairs:
    """The index as keys, and each row as a dict. A missing value is None."""
    if not frame.columns.is_unique:
        raise JobRefused("The DataFrame has two columns of one name.")
    keys = from_python(frame.index.tolist())
    # An `object` column can hold anything, and Arrow would change some of that.
    loose = [name for name, kind in frame.dtypes.items() if kind == np.dtype(object)]
    plain = all(set(map(type, frame[name])) <= {str, type(None)} for name in loose)
    plain = plain and all(kind.kind != "c" for kind in frame.dtypes)
    if plain and len(frame.columns) and all(isinstance(name, str) for name in frame.columns):
        structs = pa.Table.from_pandas(frame, preserve_index=False).to_struct_array()
        # Periods and intervals are extension types, and columns "0", "1" would pass for a tuple.
        kind = structs.type
        if "extension<" not in str(kind) and not is_tuple(kind) and not is_marked(kind):
            return Pairs(keys, structs.combine_chunks())
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    return Pairs(keys, from_python(rows or [{}] * len(frame)))


@dataclass(frozen=True)
class Items:
    """A list that is data whatever it holds. Given bare, a list of strings is a list of paths."""

    items: Sequence[Any]
