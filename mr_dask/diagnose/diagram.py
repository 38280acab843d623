"""A trace as a diagram: map tasks on the left, reduce tasks on the right."""

from collections.abc import Sequence

from mr_dask.diagnose.findings import shown
from mr_dask.diagnose.trail import (
    SHOWN,
    Group,
    Line,
    MapTask,
    ReduceTask,
    Trace,
    Traced,
    first,
    value_text,
)
from mr_dask.run import markup
from mr_dask.run.markup import FAINT, Html, div, tag

_LINE_COLOURS = (markup.BLUE, markup.ORANGE, markup.PURPLE, markup.GREEN, markup.RED, markup.TEAL)
_RULE = f"border-top:1px solid rgba({markup.GREY},0.25);"


def diagram(trace: Trace) -> str:
    combines = any(task.combined is not None for task in trace.maps)
    stages = {"split": 3, "map": 3} | ({"combine": 3} if combines else {})
    sides = [_side(stages, [_map_task(task, combines) for task in trace.maps], 420)]
    if trace.reduces:
        tasks = [_reduce_task(task) for task in trace.reduces]
        sides.append(_side({"shuffle": 1, "reduce": 1}, tasks, 300))
    return markup.page(
        tag("b", trace.headline),
        markup.row(*sides, gap=12),
        *(div(note, style=FAINT) for note in trace.notes),
    )


def _side(stages: dict[str, int], tasks: list[Html], width: int) -> Html:
    heads = []
    for stage, share in stages.items():
        style = markup.tint(markup.STAGE_COLOURS.get(stage, markup.GREY), 0.28)
        style += "font-weight:bold;text-align:center;border-radius:4px;margin:0 2px;"
        arrow = "" if stage == "reduce" else f" {markup.ARROW}"
        heads.append(_cell(share, div(stage + arrow, style=style)))
    size = f"flex-grow:{width};flex-basis:{width}px;min-width:0;max-width:{1.6 * width:.0f}px;"
    return div(_cells(*heads), *tasks, style=size)


def _cells(*cells: str, style: str = "") -> Html:
    return div(*cells, style="display:flex;" + style)


def _cell(share: int, *content: str, style: str = "") -> Html:
    return div(*content, style=f"flex-grow:{share};flex-basis:0;min-width:0;{style}")


def _task(title: str, *content: str) -> Html:
    heading = div(title, style=FAINT + "overflow-wrap:anywhere;")
    return markup.box(markup.GREY, heading, *content, style="margin-top:6px;font-size:12px;")


def _map_task(task: MapTask, combines: bool) -> Html:
    records, more = first(task.records, 2 * SHOWN)
    rows = [
        _cells(
            _cell(1, _badges([r.line] if r.line else []), " ", markup.code(r.text)),
            _cell(1, _pairs(r.pairs), style="padding-left:8px;"),
            style=_RULE + "padding:2px 0;",
        )
        for r in records
    ]
    cells = [_cell(2, *rows, *map(_faint, more))]
    if combines:
        pairs = _pairs(task.combined or (), 4 * SHOWN)
        cells.append(_cell(1, div(pairs, style=_RULE + "padding:2px 0 2px 8px;")))
    return _task(f"map task {task.number}: {task.place}", _cells(*cells))


def _reduce_task(task: ReduceTask) -> Html:
    groups, more = first(task.groups, 4 * SHOWN)
    rows = [
        _cells(_cell(1, *_values(group)), _cell(1, _pairs(group.written)), style=_RULE)
        for group in groups
    ]
    return _task(f"reduce task {task.number}", *rows or [_faint("no keys")], *map(_faint, more))


def _values(group: Group) -> list[Html]:
    if not group.values:
        return [_faint("for no one key")]
    values, more = first(group.values)
    chips = (_chip(value_text(group, value), value.lines) for value in values)
    return [markup.code(shown(group.key) + ": "), *chips, *map(_faint, more)]


def _pairs(pairs: Sequence[Traced], most: int = SHOWN) -> Html:
    some, more = first(pairs, most)
    chips = [_chip(f"{shown(p.key)}, {shown(p.value)}", p.lines) for p in some]
    return div(*map(div, chips or [_faint("nothing")]), *map(_faint, more))


def _chip(text: str, lines: Sequence[Line]) -> Html:
    style = "display:inline-block;margin:1px 4px 1px 0;padding:0 2px 0 4px;border-radius:4px;"
    style += markup.tint(markup.GREY, 0.16)
    return tag("span", markup.code(text + " "), _badges(lines), style=style)


def _badges(lines: Sequence[Line]) -> Html:
    style = "display:inline-block;font-size:10px;padding:0 5px;margin-right:1px;border-radius:8px;"
    badges = (
        tag(
            "span",
            line.label,
            style=style + markup.tint(_LINE_COLOURS[(line.number - 1) % len(_LINE_COLOURS)], 0.45),
            title=f"{line.file}:{line.number}",
        )
        for line in lines[:4]
    )
    return tag("span", *badges, _faint("...") if lines[4:] else "")


def _faint(text: str) -> Html:
    return tag("span", " " + text, style=FAINT)
