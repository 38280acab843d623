"""A run's results as Markdown."""

import math
from collections.abc import Callable, Iterable, Sequence

from benchmarks.inputs import MB
from benchmarks.results import Results, Run
from benchmarks.targets import PEAK_MB, TARGETS, Target
from benchmarks.workloads import CLASSICS, ENGINES, LARGE, STREAMED, WORKLOADS


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def _grid(results: Results, workloads: Iterable[str], cell: Callable[[list[Run]], str]) -> str:
    """Engines down, workloads across. Rows and columns with nothing in them are left out."""
    names = [name for name in workloads if results.of(name)]
    rows = [
        [engine.title, *(cell(runs) if (runs := results.of(name, key)) else "" for name in names)]
        for key, engine in ENGINES.items()
    ]
    rows = [row for row in rows if any(row[1:])]
    return table(["", *(_heading(results, name) for name in names)], rows) if rows else ""


def _heading(results: Results, name: str) -> str:
    workload, size = WORKLOADS[name], results.of(name)[0].input_bytes / MB
    return (
        f"{workload.title}, {size:,.{0 if size > 1 else 2}f} MB"
        if workload.scales
        else workload.title
    )


def _seconds(runs: list[Run]) -> str:
    return f"{min(run.cost.seconds for run in runs):.2f}"


def _throughput(runs: list[Run]) -> str:
    return f"{max(run.input_bytes / MB / run.cost.seconds for run in runs):.1f}"


def _peak(runs: list[Run]) -> str:
    return f"{max(run.cost.peak_mb for run in runs):.0f}" if ENGINES[runs[0].engine].ours else ""


def _verdict(results: Results, target: Target) -> list[str]:
    ratio = target.ratio(results)
    return [
        ENGINES[target.engine].title,
        ", ".join(WORKLOADS[name].title for name in target.workloads),
        "; ".join(ENGINES[rival].title for rival in target.rivals),
        f"{target.times:g}",
        # Rounded down, so that a near miss does not read as the target itself.
        "" if ratio is None else f"{math.floor(ratio * 100 + 1e-9) / 100:.2f}",
        "not run" if ratio is None else "met" if ratio >= target.times else "**missed**",
    ]


def _memory_verdict(results: Results) -> str:
    peaks = [run.cost.peak_mb for run in results.runs if ENGINES[run.engine].ours]
    if not peaks:
        return ""
    verdict = "met" if max(peaks) <= PEAK_MB else "**missed**"
    return f"The largest took {max(peaks):.0f} MB. The target is {PEAK_MB} MB at most: {verdict}."


def markdown(results: Results) -> str:
    repeats = min((len(results.of(run.workload, run.engine)) for run in results.runs), default=0)
    head = ["Interface", "Workload", "Against the fastest of", "Target", "Times as fast", ""]
    versions = ", ".join(f"{name} {version}" for name, version in results.versions.items())
    sections = {
        f"Seconds, best of {repeats}": [
            _grid(results, group, _seconds)
            for group in ([*CLASSICS, "nine_lines"], LARGE, STREAMED)
        ],
        "MB a second": [_grid(results, ["small_wordcount"], _throughput)],
        "Targets": [
            f"They are set for scale 1; this run had {results.scale:g}." * (results.scale != 1),
            table(head, (_verdict(results, target) for target in TARGETS)),
            "Over several workloads, the ratio is their geometric mean.",
        ],
        "MB of memory in the largest process": [
            _grid(results, [*CLASSICS, *LARGE, *STREAMED], _peak),
            _memory_verdict(results),
        ],
        "Machine": [f"{results.machine}. {versions}."],
    }
    blocks = [[f"## {title}", *filter(None, body)] for title, body in sections.items() if any(body)]
    return "\n\n".join(block for section in blocks for block in section)
