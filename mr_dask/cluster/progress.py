"""Progress on standard error: bars on a terminal and in a notebook, a few lines in a log."""

import sys
import time
from typing import Any

_LOG_SECONDS = 10


class Progress:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._totals: dict[str, int] = {}
        self._done: dict[str, int] = {}
        self._bars: dict[str, Any] = {}
        self._logged = self._phase_began = time.perf_counter()
        #: How long each finished phase took.
        self.seconds: dict[str, float] = {}

    def say(self, text: str) -> None:
        if not self._quiet:
            for bar in self._bars.values():
                bar.clear()
            print(text, file=sys.stderr, flush=True)

    def begin(self, totals: dict[str, int]) -> None:
        """`totals` has the number of tasks in each phase."""
        self.end_phase("start")
        self._totals = {phase: total for phase, total in totals.items() if total}
        self._done = dict.fromkeys(self._totals, 0)
        if not self._quiet and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            from tqdm.auto import tqdm

            shape = "{desc:6} {percentage:3.0f}%|{bar}| {n}/{total} tasks [{elapsed}<{remaining}]"
            self._bars = {
                phase: tqdm(desc=phase, total=total, bar_format=shape, miniters=0)
                for phase, total in self._totals.items()
            }

    def advance(self, phase: str) -> None:
        self._done[phase] += 1
        done, total = self._done[phase], self._totals[phase]
        if done == total:
            self.end_phase(phase)
        if self._bars:
            self._bars[phase].update()
        elif done == total or time.perf_counter() - self._logged > _LOG_SECONDS:
            self._logged = time.perf_counter()
            self.say(f"{phase} {100 * done // total}% ({done}/{total} tasks)")

    def tick(self) -> None:
        """Keep the clock of each unfinished bar going."""
        for phase, bar in self._bars.items():
            if phase not in self.seconds:
                bar.refresh()

    def end_phase(self, phase: str) -> None:
        began, self._phase_began = self._phase_began, time.perf_counter()
        self.seconds[phase] = self._phase_began - began

    def close(self) -> None:
        for bar in self._bars.values():
            bar.close()
        self._bars = {}
