"""The lines that end a job."""

from mr_dask import storage
from mr_dask.counters import FRAMEWORK, Grouped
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


def _counter_lines(counters: Grouped) -> list[str]:
    """Laid out as Hadoop's are, for the programs that read those."""
    lines = [f"Counters: {sum(map(len, counters.values()))}"] if counters else []
    for group, counts in counters.items():
        lines.append(f"\t{printable(group)}")
        lines += [f"\t\t{printable(name)}={count}" for name, count in counts.items()]
    return lines


def summary(result: Result, in_chain: bool = False) -> str:
    """For an inner job of a chain, which may be one of many, it has no framework counters."""
    if in_notebook() and not in_chain:  # There, the result shows its counters and skew itself.
        return "\n".join([*result.notes, headline(result)])
    shown = {g: counts for g, counts in result.counters.items() if g != FRAMEWORK or not in_chain}
    # The runner has said that records were skipped, as it does however quiet it is.
    notes = result.notes[:-1] if in_chain and result.skipped else result.notes
    remarks = [*filter(None, [skew(result)]), *notes]
    return "\n".join([*_counter_lines(shown), *remarks, headline(result)])
