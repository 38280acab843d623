"""Merge sorted runs within a memory budget. Equal keys keep the order of their runs."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from mr_dask import storage
from mr_dask.records import Pairs, Sorted, columns
from mr_dask.shuffle.ordering import Ordering
from mr_dask.shuffle.runs import Run, RunFile, Segment


class _Source:
    """Segments that follow each other in key order, and the blocks read from them."""

    def __init__(self, segments: list[Segment]) -> None:
        self.least_memory = max(segment.least_memory for segment in segments)
        self.unread = segments[::-1]
        self.blocks: list[Pairs] = []

    def fill(self, quota: int) -> None:
        held = sum(block.nbytes for block in self.blocks)
        while self.unread and (not self.blocks or held < quota * 2 // 5):
            blocks = self.unread[-1].read(quota - held)
            held += sum(block.nbytes for block in blocks)
            self.blocks += blocks
            if self.unread[-1].exhausted:
                self.unread.pop()

    def last_key(self) -> Any:
        return _last_key(self.blocks[-1])

    def take_until(self, is_past: Callable[[Any], bool]) -> list[Pairs]:
        whole = bisect_left(self.blocks, True, key=lambda block: is_past(_last_key(block)))
        taken, self.blocks = self.blocks[:whole], self.blocks[whole:]
        if self.blocks:
            block = self.blocks[0]
            rows = range(len(block))
            cut = bisect_left(rows, True, key=lambda row: is_past(columns.item(block.keys, row)))
            if cut:
                taken.append(block.slice(0, cut))
                self.blocks[0] = block.slice(cut, len(block))
        return taken


def _last_key(block: Pairs) -> Any:
    return columns.item(block.keys, len(block) - 1)


def _merged(sources: list[_Source], ordering: Ordering, budget: int) -> Iterator[Sorted]:
    """Each round sorts all that lies before the first key that any source has yet to read."""
    while sources := [source for source in sources if source.blocks or source.unread]:
        # Smaller rounds are as fast, and leave room for their copy and for the last round.
        spare = max(0, budget // 4 - sum(source.least_memory for source in sources)) // len(sources)
        for source in sources:
            source.fill(source.least_memory + spare)
        yield ordering.sort(Pairs.concat(_safe_blocks(sources, ordering)))


def _safe_blocks(sources: list[_Source], ordering: Ordering) -> list[Pairs]:
    first, limit = None, None
    for number, source in enumerate(sources):
        if source.unread and (first is None or ordering.before(source.last_key(), limit)):
            first, limit = number, source.last_key()
    blocks = []
    for number, source in enumerate(sources):
        if first is None or number == first:
            blocks += source.blocks
            source.blocks = []
        elif number < first:
            blocks += source.take_until(lambda key: ordering.before(limit, key))
        else:
            # Its values for the limit must wait for the earlier source's.
            blocks += source.take_until(lambda key: not ordering.before(key, limit))
    return blocks


def merge(
    runs: Sequence[Run],
    reducer: int,
    ordering: Ordering,
    budget: int,
    new_file: Callable[[], AbstractContextManager[RunFile]],
) -> Iterator[Sorted]:
    """One reducer's pairs, in order and in groups. Too many runs are first merged into fewer."""
    sources = [_Source([segment]) for run in runs if (segment := run.segment(reducer))]
    temporary: list[str] = []
    while len(teams := _teams(sources, budget)) > 1:
        with new_file() as file:
            merged = [
                [file.append(chunk, [0, len(chunk)]) for chunk in _merged(team, ordering, budget)]
                for team in teams
            ]
        for url in temporary:
            storage.remove(url)
        temporary = [merged[0][0].url]
        sources = [_Source([s for run in team if (s := run.segment(0))]) for team in merged]
    last: list[Any] = []
    for chunk in map(ordering.regroup, _merged(sources, ordering, budget)):
        continues = last == [ordering.group_key(chunk.key(0))]
        last = [ordering.group_key(chunk.key(-1))]
        yield replace(chunk, continues=continues)
    for url in temporary:
        storage.remove(url)


def _teams(sources: list[_Source], budget: int) -> list[list[_Source]]:
    """Neighbouring sources that can be merged at once."""
    teams: list[list[_Source]] = [[]]
    memory = 0
    for source in sources:
        if len(teams[-1]) >= 2 and memory + source.least_memory > budget:
            teams.append([])
            memory = 0
        teams[-1].append(source)
        memory += source.least_memory
    return teams
