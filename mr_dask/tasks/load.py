"""How much one reducer is given, and for which keys."""

from dataclasses import dataclass

import numpy as np

from mr_dask.errors import brief
from mr_dask.records import Sorted
from mr_dask.shuffle.ordering import Ordering

_KEYS = 5


@dataclass(frozen=True)
class Load:
    """`heaviest` has the number of values and the `repr` of the keys that have the most."""

    reducer: int
    values: int
    heaviest: tuple[tuple[int, str], ...]


class Scales:
    """Weighs the groups of a reducer's chunks, at the cost of one pass over their sizes."""

    def __init__(self, ordering: Ordering) -> None:
        self._ordering = ordering
        self._values = 0
        self._heaviest: list[tuple[int, str]] = []
        # The last group, which the next chunk may continue.
        self._open = (0, "")

    def add(self, chunk: Sorted) -> None:
        self._values += len(chunk)
        sizes = chunk.sizes
        if chunk.continues:
            sizes[0] += self._open[0]
        else:
            self._keep([self._open])
        closed, least = sizes[:-1], self._least
        heavy = np.flatnonzero(closed > least)
        groups = heavy[np.argsort(-closed[heavy], kind="stable")[:_KEYS]].tolist()
        self._keep([(int(sizes[group]), self._key(chunk, group)) for group in groups])
        self._open = (int(sizes[-1]), self._key(chunk, -1))

    def load(self, reducer: int) -> Load:
        self._keep([self._open])
        return Load(reducer, self._values, tuple(self._heaviest))

    @property
    def _least(self) -> int:
        return self._heaviest[-1][0] if len(self._heaviest) == _KEYS else 1

    def _keep(self, keys: list[tuple[int, str]]) -> None:
        heavy = [key for key in keys if key[0] > 1]
        self._heaviest = sorted(self._heaviest + heavy, key=lambda key: -key[0])[:_KEYS]

    def _key(self, chunk: Sorted, group: int) -> str:
        return brief(self._ordering.group_key(chunk.key(int(chunk.starts[group]))))
