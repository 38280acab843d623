"""dask.bag, combining in each partition. A fifth argument is `processes` or `distributed`."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from itertools import chain
from operator import add
from pathlib import Path
from typing import Any

import dask.bag

from benchmarks.peers import lines

Pairs = Iterable[tuple[str, Any]]


def words(text: Iterable[str]) -> Pairs:
    return Counter(chain.from_iterable(map(str.split, text))).items()


def combine(merge: Callable[[Any, Any], Any], pairs: Pairs) -> Pairs:
    totals: dict[str, Any] = {}
    for key, value in pairs:
        totals[key] = merge(totals[key], value) if key in totals else value
    return list(totals.items())


# For each job: what makes pairs of lines, what merges two values, and what finishes one.
JOBS: dict[str, tuple[Callable[..., Pairs], Callable[..., Any], Callable[..., Any]]] = {
    "wordcount": (words, add, int),
    "average": (lines.scores, lines.add_tallies, lines.mean),
    "max_temperature": (lines.readings, max, int),
}


def main(job: str, source: str, output: str, _reducers: str, scheduler: str) -> None:
    to_pairs, merge, finish = JOBS[job]
    totals = (
        dask.bag.read_text(source, blocksize="32MiB", encoding="utf-8")
        .map_partitions(to_pairs)
        .reduction(partial(combine, merge), lambda parts: combine(merge, chain(*parts)))
    )
    # By default one process is handed six partitions at a time, while other cores idle.
    with dask.config.set(chunksize=1), ExitStack() as stack:
        if scheduler == "distributed":
            from distributed import Client

            # Threads, since they start sooner than processes.
            stack.enter_context(
                Client(
                    processes=False,
                    host="127.0.0.1",
                    protocol="tcp://",
                    dashboard_address="127.0.0.1:0",
                )
            )
        text = "".join(f"{key}\t{finish(value)}\n" for key, value in totals.compute())
    Path(output).mkdir()
    Path(output, "part-00000").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
