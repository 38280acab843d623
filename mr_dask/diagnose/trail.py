"""What `trace` saw, and the same as text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mr_dask.diagnose.findings import shown
from mr_dask.errors import printable

#: How many records, pairs or values of one kind are shown side by side.
SHOWN = 12


@dataclass(frozen=True, order=True)
class Line:
    """A record's place. `label` is its number, after a letter for its file if there are several."""

    file: str
    number: int
    label: str


@dataclass(frozen=True)
class Traced:
    """A pair and the lines that it came from. With none, it came from its task as a whole."""

    key: Any
    value: Any
    lines: tuple[Line, ...]


@dataclass(frozen=True)
class Record:
    """A record and what the mapper wrote for it. With no `line`: for no one record."""

    line: Line | None
    text: str
    pairs: tuple[Traced, ...]


@dataclass(frozen=True)
class MapTask:
    """`combined` is None if nothing combines."""

    number: int
    place: str
    records: tuple[Record, ...]
    combined: tuple[Traced, ...] | None


@dataclass(frozen=True)
class Group:
    """One call of the reducer. With no `values`, what it wrote for no one key."""

    key: Any
    values: tuple[Traced, ...]
    written: tuple[Traced, ...]


@dataclass(frozen=True)
class ReduceTask:
    number: int
    groups: tuple[Group, ...]


@dataclass(frozen=True, repr=False)
class Trace:
    """Each task of a job, with the pairs that pass through it."""

    headline: str
    maps: tuple[MapTask, ...]
    reduces: tuple[ReduceTask, ...]
    notes: tuple[str, ...]

    @property
    def output(self) -> list[tuple[Any, Any]]:
        """The traced pairs that the job would write."""
        mapped = (p for task in self.maps for record in task.records for p in record.pairs)
        reduced = (p for task in self.reduces for group in task.groups for p in group.written)
        return [(pair.key, pair.value) for pair in (reduced if self.reduces else mapped)]

    def __repr__(self) -> str:
        return "\n".join([self.headline, *self._lines(), "", *self.notes]).rstrip()

    def _repr_html_(self) -> str:
        from mr_dask.diagnose.diagram import diagram

        return diagram(self)

    def _lines(self) -> Iterator[str]:
        for task in self.maps:
            yield from ("", f"split {task.number}: {task.place}")
            records, more = first(task.records, 2 * SHOWN)
            for record in records:
                yield f"  {_from([record.line] if record.line else [])} {record.text}"
                yield f"      map      {_pairs(record.pairs, False)}"
            yield from (f"  {text}" for text in more)
            if task.combined is not None:
                yield f"  combine      {_pairs(task.combined, True, 4 * SHOWN)}"
        for part in self.reduces:
            yield from ("", f"reducer {part.number}")
            groups, more = first(part.groups, 4 * SHOWN)
            for group in groups:
                if group.values:
                    values, rest = first(group.values)
                    texts = [f"{value_text(group, v)} {_from(v.lines)}" for v in values]
                    yield f"  shuffle  {shown(group.key)}: {', '.join([*texts, *rest])}"
                yield f"    reduce   {_pairs(group.written, False)}"
            yield from (f"  {text}" for text in more)


def first(items: Sequence[Any], most: int = SHOWN) -> tuple[Sequence[Any], list[str]]:
    """The items to show, and a remark on any others."""
    return items[:most], [f"and {len(items) - most:,} more"] if len(items) > most else []


def value_text(group: Group, value: Traced) -> str:
    """With `group_by`, each value has a key of its own."""
    own = "" if value.key == group.key else f"{shown(value.key)} "
    return own + shown(value.value)


def place_of(lines: Sequence[Line], unit: str) -> str:
    """As in "a.txt, lines 1 to 3"."""
    start, end = lines[0], lines[-1]
    if start.file != end.file:
        return f"{printable(start.file)} to {printable(end.file)}"
    span = f"{unit} {end.number}" if start == end else f"{unit}s {start.number} to {end.number}"
    return f"{printable(start.file)}, {span}"


def _from(lines: Sequence[Line]) -> str:
    labels = [line.label for line in lines[:6]] + ["..."] * (len(lines) > 6)
    return f"[{' '.join(labels) or 'task'}]"


def _pairs(pairs: Sequence[Traced], with_lines: bool, most: int = SHOWN) -> str:
    some, more = first(pairs, most)
    texts = [
        f"({shown(p.key)}, {shown(p.value)})" + f" {_from(p.lines)}" * with_lines for p in some
    ]
    return "  ".join([*texts, *more]) or "nothing"
