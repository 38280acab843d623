"""PageRank, from lines of a page and then the pages that it links to. The ranks add up to 1."""

from collections.abc import Iterable, Iterator

from mr_dask import CommandLine, Context, Job
from pipelines import DATA

DAMPING, TOLERANCE = 0.85, 1e-6
UNIT = 10**12  # Counters hold whole numbers.

# A page's rank, on a scale where the mean is 1, and its links. A share of rank has no links.
Page = tuple[float, str | None]


def links(_: int, line: str) -> Iterator[tuple[str, str]]:
    pages = line.split()
    for page in pages:
        yield page, ""  # So that a page which links nowhere exists too.
    for target in pages[1:]:
        yield pages[0], target


def start(page: str, targets: Iterable[str], context: Context) -> None:
    keep(page, 1.0, " ".join(sorted(set(targets) - {""})), context)


def share(page: str, value: tuple[float, str], context: Context) -> None:
    context.write(page, value)
    targets = value[1].split()
    for target in targets:
        context.write(target, (value[0] / len(targets), None))


def gather(page: str, values: Iterable[Page], context: Context) -> None:
    received, old, targets = context.conf["spread"], 0.0, ""
    for rank, own_links in values:
        if own_links is None:
            received += rank
        else:
            old, targets = rank, own_links
    rank = 1 - DAMPING + DAMPING * received
    context.increment("PageRank", "Pages that moved", abs(rank - old) > TOLERANCE * old)
    keep(page, rank, targets, context)


def keep(page: str, rank: float, targets: str, context: Context) -> None:
    context.increment("PageRank", "Rank with no way out", 0 if targets else round(rank * UNIT))
    context.write(page, (rank, targets))


def steps(command: CommandLine) -> None:
    graph = command.run(first, command.inputs)
    pages, moved = max(len(graph), 1), True
    while moved:
        spread = graph.counters["PageRank"]["Rank with no way out"] / UNIT / pages
        graph = command.run(Job(share, gather, conf={"spread": spread}, name="pagerank"), graph)
        moved = graph.counters["PageRank"]["Pages that moved"] > 0
    last = Job(lambda page, v: [(page, v[0] / pages)], columns=["page", "rank"], name="pagerank")
    command.finish(last, graph)


first = Job(links, start, name="pagerank graph")

if __name__ == "__main__":
    first.main(sample=DATA / "links.txt", steps=steps)
