"""The lines that end a job."""

from mr_dask import storage
from mr_dask.counters import FRAMEWORK
from mr_dask.errors import printable
from mr_dask.run.result import Result
from mr_dask.shutdown import in_notebook

# A reducer is skewed if it is given this many times the others' mean, and enough to matter.
_SKEW_FACTOR, _SKEW_VALUES = 3, 100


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


def skew(result: Result) -> str | None:
    """A remark on the reducer that the job must wait for, if there is one."""
    total = sum(load.values for load in result.loads)
    if len(result.loads) < 2:
        return None
    top = max(result.loads, key=lambda load: load.values)
    others = (total - top.values) / (len(result.loads) - 1)
    if top.values < max(_SKEW_FACTOR * others, _SKEW_VALUES):
        return None
    reducer = f"reducer {top.reducer} of {len(result.loads)}"
    share = f"Skew: {reducer} got {top.values / total:.0%} of the values."
    if top.heaviest and (key := top.heaviest[0])[0] * 2 > top.values:
        return (
            f"{share} The key {key[1]} has {key[0]:,} of them: combine its values in the map "
            "tasks, or spread it over several keys."
        )
    return f"{share} Another partitioner or number of reducers may even that out."


def summary(result: Result) -> str:
    """The counters are laid out as Hadoop's are, for the programs that read those."""
    if in_notebook():  # There, the result shows them itself.
        return "\n".join([*result.notes, headline(result)])
    lines = [f"Counters: {sum(map(len, result.counters.values()))}"]
    for group, counts in result.counters.items():
        lines.append(f"\t{printable(group)}")
        lines += [f"\t\t{printable(name)}={count}" for name, count in counts.items()]
    return "\n".join([*lines, *filter(None, [skew(result)]), *result.notes, headline(result)])
