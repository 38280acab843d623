"""Counters: flat while tasks add to them, grouped for users."""

from collections import Counter, defaultdict
from collections.abc import Mapping

FRAMEWORK = "Map-Reduce Framework"
SKIPPED = "Skipped records"
BAD_RECORDS = (SKIPPED, "Bad records")

Counts = Mapping[tuple[str, str], int]
Grouped = Mapping[str, Mapping[str, int]]


def added(first: Counts, second: Counts) -> Counts:
    total = Counter(first)
    total.update(second)
    return dict(total)


def grouped(counts: Counts) -> Grouped:
    """`counters[group][name]`, sorted. A counter that nothing raised reads 0, as in Hadoop."""
    groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (group, name), count in counts.items():
        groups[str(group)][str(name)] += count
    return _Groups((group, _Group(sorted(groups[group].items()))) for group in sorted(groups))


class _Group(dict[str, int]):
    def __missing__(self, name: str) -> int:
        return 0


class _Groups(dict[str, _Group]):
    def __missing__(self, group: str) -> _Group:
        return _Group()
