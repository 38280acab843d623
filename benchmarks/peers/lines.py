"""The Python that PySpark's RDDs and dask.bag both run on records."""

from collections.abc import Iterable, Iterator

Tally = tuple[float, int]


def scores(lines: Iterable[str]) -> Iterator[tuple[str, Tally]]:
    for line in lines:
        name, _, score = line.split()
        yield name, (float(score), 1)


def add_tallies(left: Tally, right: Tally) -> Tally:
    return left[0] + right[0], left[1] + right[1]


def mean(tally: Tally) -> float:
    return tally[0] / tally[1]


def readings(lines: Iterable[str]) -> Iterator[tuple[str, int]]:
    for line in lines:
        tenths = int(line[87:92])
        if tenths != 9999 and line[92] in "01459":
            yield line[15:19], tenths


def as_line(pair: tuple[str, object]) -> str:
    return f"{pair[0]}\t{pair[1]}"
