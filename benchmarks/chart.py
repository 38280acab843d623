"""A run's seconds on the four classic workloads, as one picture."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.inputs import MB
from benchmarks.results import Results
from benchmarks.timing import BenchmarkFailed
from benchmarks.workloads import CLASSICS, ENGINES

# Middle tones on a clear background can be read on a white page and on a black one.
INK, OURS, THEIRS = "#768089", "#e8702a", "#8c99a6"
STYLE = {"text.color": INK, "ytick.color": INK, "font.size": 11, "svg.hashsalt": "mr-dask"}


def draw(results: Results, path: Path) -> None:
    """Write an SVG or a PNG, as the name of `path` says."""
    names = [name for name in CLASSICS if results.of(name)]
    engines = [key for key in ENGINES if any(results.of(name, key) for name in names)]
    if not names:
        raise BenchmarkFailed(f"a chart needs one of these workloads: {', '.join(CLASSICS)}")
    with rc_context(STYLE):
        figure = Figure((2 + 2.2 * len(names), 1 + 0.33 * len(engines)), layout="constrained")
        panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
        for name, panel in zip(names, panels, strict=True):
            seconds = [results.best(name, engine) or 0 for engine in engines]
            colors = [OURS if ENGINES[engine].ours else THEIRS for engine in engines]
            bars = panel.barh([ENGINES[engine].title for engine in engines], seconds, color=colors)
            panel.bar_label(bars, [f"{s:.1f}" if s else "n/a" for s in seconds], padding=3)
            size = results.of(name)[0].input_bytes / MB
            panel.set_title(f"{CLASSICS[name].title}\n{size:,.0f} MB", loc="left", fontsize=11)
            panel.set(xlim=(0, max(seconds) * 1.3), xticks=[], frame_on=False)
            panel.tick_params(length=0)
        panels[0].invert_yaxis()
        figure.supxlabel("Seconds from start to exit; shorter is better", fontsize=11)
        figure.savefig(path, transparent=True, dpi=150, metadata={"Date": None})
