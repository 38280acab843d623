"""A job's progress: bars in a notebook and on a terminal, a few lines in a log."""

import sys
import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from mr_dask.shutdown import in_notebook

_LOG_SECONDS = 10
_REDRAW_SECONDS = 0.1


def above_bars(stream: Any) -> AbstractContextManager[Any]:
    """What is printed within this does not run into the bars that are drawn on `stream`."""
    if "tqdm" not in sys.modules:
        return nullcontext()
    return sys.modules["tqdm"].tqdm.external_write_mode(stream)  # type: ignore[no-any-return]


class _Panel:
    """One output of a cell, drawn again as the job goes on. It needs no widgets."""

    def __init__(self) -> None:
        self._handle: Any = None
        self._began, self._drawn = time.perf_counter(), 0.0
        self._bars: list[tuple[str, int, int]] = []
        self.lines: list[str] = []

    def draw(self, bars: list[tuple[str, int, int]] | None = None, now: bool = True) -> None:
        from html import escape

        from IPython.display import display

        self._bars = self._bars if bars is None else bars
        if not now and time.perf_counter() - self._drawn < _REDRAW_SECONDS:
            return
        self._drawn = time.perf_counter()
        rows = [
            f'<span style="display:inline-block;width:4em">{phase}</span>'
            f'<progress value="{done}" max="{total}" style="width:20em"></progress> '
            f"{done:,}/{total:,} tasks"
            for phase, done, total in self._bars
        ]
        if rows:
            rows[0] += f", {self._drawn - self._began:.0f} s"
        html = "".join(f"<div>{row}</div>" for row in [*rows, *map(escape, self.lines)])
        plain = [f"{phase} {done}/{total} tasks" for phase, done, total in self._bars]
        bundle = {
            "text/plain": "\n".join(plain + self.lines),
            "text/html": '<div class="tex2jax_ignore mathjax_ignore" '
            f'style="font-size:13px;opacity:0.8">{html}</div>',
        }
        if self._handle:
            self._handle.update(bundle, raw=True)
        else:
            self._handle = display(bundle, raw=True, display_id=True)


class Progress:
    def __init__(self, quiet: bool) -> None:
        # While tasks run in this process, `sys.stderr` is a stand-in.
        self._quiet, self._stream = quiet, sys.stderr
        self._totals: dict[str, int] = {}
        self._done: dict[str, int] = {}
        self._bars: dict[str, Any] = {}
        self._panel = _Panel() if not quiet and in_notebook() else None
        self._logged = self._phase_began = time.perf_counter()
        #: How long each finished phase took.
        self.seconds: dict[str, float] = {}

    def say(self, text: str) -> None:
        if self._panel:
            self._panel.lines += text.splitlines()
            self._panel.draw()
        elif not self._quiet:
            with above_bars(self._stream):
                print(text, file=self._stream, flush=True)

    def begin(self, totals: dict[str, int]) -> None:
        """`totals` has the number of tasks in each phase."""
        self.end_phase("start")
        self._totals = {phase: total for phase, total in totals.items() if total}
        self._done = dict.fromkeys(self._totals, 0)
        if self._panel:
            self._panel.draw(self._counts())
        elif not self._quiet and sys.stderr.isatty():
            from tqdm import tqdm

            shape = "{desc:6} {percentage:3.0f}%|{bar}| {n}/{total} tasks [{elapsed}<{remaining}]"
            self._bars = {
                phase: tqdm(
                    desc=phase, total=total, bar_format=shape, miniters=0, file=self._stream
                )
                for phase, total in self._totals.items()
            }

    def advance(self, phase: str) -> None:
        self._done[phase] += 1
        done, total = self._done[phase], self._totals[phase]
        if done == total:
            self.end_phase(phase)
        if self._panel:
            self._panel.draw(self._counts(), now=False)
        elif self._bars:
            self._bars[phase].update()
        elif done == total or time.perf_counter() - self._logged > _LOG_SECONDS:
            self._logged = time.perf_counter()
            self.say(f"{phase} {100 * done // total}% ({done}/{total} tasks)")

    def tick(self) -> None:
        """Keep the clock of each unfinished bar going."""
        if self._panel:
            self._panel.draw(now=False)
        for phase, bar in self._bars.items():
            if phase not in self.seconds:
                bar.refresh()

    def end_phase(self, phase: str) -> None:
        began, self._phase_began = self._phase_began, time.perf_counter()
        self.seconds[phase] = self._phase_began - began

    def close(self) -> None:
        """In a notebook, bars stay only to show where a job stopped."""
        if self._panel and self._totals:
            self._panel.draw([] if self._done == self._totals else self._counts())
        for bar in self._bars.values():
            bar.close()
        self._bars = {}

    def _counts(self) -> list[tuple[str, int, int]]:
        return [(phase, self._done[phase], total) for phase, total in self._totals.items()]
