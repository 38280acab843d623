"""The lines that end a job."""

from mr_dask import storage
from mr_dask.counters import FRAMEWORK
from mr_dask.errors import printable
from mr_dask.run.result import Result


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def headline(result: Result) -> str:
    read = result.counters[FRAMEWORK]["Map input records"]
    where = f" in {storage.shown(result.output)}" if result.output else ""
    return (
        f"{printable(result.spec.name)}: read {plural(read, 'record')} and wrote "
        f"{len(result):,} to {plural(len(result.parts), 'part')}{where}, "
        f"in {sum(result.seconds.values()):.2f} s."
    )


def summary(result: Result) -> str:
    """The counters are laid out as Hadoop's are, for the programs that read those."""
    lines = [f"Counters: {sum(map(len, result.counters.values()))}"]
    for group, counts in result.counters.items():
        lines.append(f"\t{printable(group)}")
        lines += [f"\t\t{printable(name)}={count}" for name, count in counts.items()]
    return "\n".join([*lines, *result.notes, headline(result)])
