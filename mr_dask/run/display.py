"""A job and a result, as a notebook shows them."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from mr_dask.api import Aggregate, JobSpec, Mapper, Partitioner, Reducer
from mr_dask.api.steps import entry_point
from mr_dask.counters import FRAMEWORK
from mr_dask.errors import JobFailed, brief, printable
from mr_dask.run import markup
from mr_dask.run.markup import FAINT, STAGE_COLOURS, Html, code, div, table, tag
from mr_dask.run.result import Result
from mr_dask.run.summary import plural, skew

_ROWS, _PARTS, _COUNTERS, _KEYS = 10, 12, 30, 5


def job_html(spec: JobSpec) -> str:
    boxes: list[Html] = []
    for stage, name, *details in _stages(spec):
        colour = STAGE_COLOURS.get(stage, markup.GREY)
        lines = [div(stage, style=FAINT), div(printable(name), style="font-weight:bold;")]
        lines += [div(printable(detail), style="font-size:12px;") for detail in details if detail]
        box = markup.box(colour, *lines, style="min-width:70px;text-align:center;")
        boxes += [div(markup.ARROW, style="font-size:18px;" + FAINT), box]
    return markup.page(
        tag("b", f"Job {printable(spec.name)}"), markup.row(*boxes[1:], align="center")
    )


def _stages(spec: JobSpec) -> Iterator[tuple[str, ...]]:
    form = spec.input_format
    yield "split", form if isinstance(form, str) else type(form).__name__
    manner = {"map": "by record", "map_batch": "by batch", "map_stream": "by stream"}
    yield "map", _name(spec.mapper), manner[entry_point(spec.mapper)]
    if spec.reducers:
        if isinstance(spec.reducer, Aggregate):
            yield "combine", _name(spec.reducer), "partial results"
        elif spec.combiner:
            yield "combine", _name(spec.combiner), "0 or more times"
        order = spec.order if isinstance(spec.order, str) else ", ".join(spec.order or ())
        yield (
            "shuffle",
            _name(spec.partitioner) if spec.partitioner else "by hash",
            f"sorted {order}" if order else "sorted by key",
            f"grouped by {plural(spec.group_by, 'field')}" if spec.group_by else "",
        )
        yield "reduce", _name(spec.reducer), plural(spec.reducers, "reducer")
    yield "output", spec.output_format, spec.compression or "", ", ".join(spec.columns or ())


def _name(step: Any) -> str:
    if type(step) not in (Mapper, Reducer, Partitioner):
        return type(step).__name__
    for function in vars(step).values():
        return getattr(function, "__name__", type(function).__name__).strip("<>")
    return "identity"


def result_html(result: Result) -> str:
    panels = [_rows(result), _parts(result), _heaviest(result), _phases(result)]
    uneven = skew(result)
    return markup.page(
        tag("b", repr(result)[1:-1]),
        markup.row(*filter(None, panels), gap=20),
        *([markup.remark(markup.ORANGE, uneven)] if uneven else []),
        *(markup.remark(markup.GREY, note) for note in result.notes),
        _counters(result),
    )


def _rows(result: Result) -> Html:
    try:
        pairs = list(islice(result, _ROWS))
    except (JobFailed, OSError) as error:
        return div(f"The rows cannot be shown. {printable(str(error), 400)}", style=FAINT)
    names = list(result.spec.columns or ())
    rows = [list(pair) for pair in pairs]
    if names:
        flat = [[field for side in pair for field in _fields(side)] for pair in pairs]
        if all(len(row) == len(names) for row in flat):
            rows = flat
        elif len(names) != 2:
            names = []
    names = names or ["key", "value"]
    numeric = (all(isinstance(row[i], int | float) for row in rows) for i in range(len(names)))
    cells = [[tag("b", printable(name)) for name in names]]
    cells += [[code(_cell(field)) for field in row] for row in rows]
    title = f"First {_ROWS} rows" if len(result) > _ROWS else "Rows"
    return table(cells, "".join("r" if number else "l" for number in numeric), title)


def _fields(side: Any) -> list[Any]:
    if isinstance(side, tuple):
        return [leaf for field in side for leaf in _fields(field)]
    return [side]


def _cell(value: Any) -> str:
    return printable(value, 60) if isinstance(value, str | bytes) else printable(brief(value), 60)


def _parts(result: Result) -> Html:
    written = result.written
    shown = sorted(sorted(written, key=lambda p: -p.size)[:_PARTS], key=lambda p: p.name)
    largest = max((part.size for part in written), default=0) or 1
    rows = [
        (
            part.name.removesuffix(".arrow"),
            plural(part.rows, "row"),
            _size(part.size),
            markup.bar(part.size / largest, markup.GREEN),
        )
        for part in shown
    ]
    title = "Parts" if len(written) <= _PARTS else f"Largest {_PARTS} of {len(written):,} parts"
    return table(rows, "lrrl", title)


def _size(size: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if size < 1024 or unit == "GB":
            break
        size /= 1024
    return f"{size:,.{int(unit != 'B')}f} {unit}"


def _heaviest(result: Result) -> Html | None:
    keys = sorted((key for load in result.loads for key in load.heaviest), key=lambda k: -k[0])
    title = "Heaviest keys" + ", once combined" * bool(result.spec.combiner)
    if mapped := [key for load in result.loads for key in load.uncombined]:
        keys, title = mapped, "Heaviest keys before combining (estimate)"
    rows = [
        (code(key), plural(count, "value"), markup.bar(count / keys[0][0], markup.ORANGE))
        for count, key in keys[:_KEYS]
    ]
    return table(rows, "lrl", title) if rows else None


def _phases(result: Result) -> Html:
    longest = max(result.seconds.values())
    rows = [
        (phase, f"{s:.2f} s", markup.bar(s / longest, STAGE_COLOURS.get(phase, markup.GREY)))
        for phase, s in result.seconds.items()
    ]
    return table(rows, "lrl", "Time")


def _counters(result: Result) -> Html:
    groups = sorted(result.counters.items(), key=lambda group: group[0] == FRAMEWORK)
    tables = [
        table(
            [(printable(name), f"{n:,}") for name, n in islice(counts.items(), _COUNTERS)]
            + [(f"and {len(counts) - _COUNTERS:,} more", "")] * (len(counts) > _COUNTERS),
            "lr",
            printable(group),
        )
        for group, counts in groups[:_COUNTERS]
    ]
    # The user's own counters are worth the room. The framework's are a click away.
    own = groups and groups[0][0] != FRAMEWORK
    summary = tag("summary", "Counters", style="cursor:pointer;")
    return tag("details", summary, markup.row(*tables, gap=20), open="open" if own else "")
