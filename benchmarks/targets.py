"""The speed and memory that mr_dask aims for. A speed is always a ratio within one run."""

from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.results import Results
from benchmarks.workloads import CLASSICS, LARGE, STREAMED

PEAK_MB = 600


@dataclass(frozen=True)
class Target:
    engine: str
    workloads: tuple[str, ...]
    rivals: tuple[str, ...]
    times: float

    def ratio(self, results: Results) -> float | None:
        """How many times as fast as the fastest rival, as a geometric mean over the workloads.

        None unless every rival ran, since the one that is missing may be the fastest.
        """
        ratios = []
        for workload in self.workloads:
            ours = results.best(workload, self.engine)
            theirs = [best for rival in self.rivals if (best := results.best(workload, rival))]
            if ours is None or len(theirs) < len(self.rivals):
                return None
            ratios.append(min(theirs) / ours)
        return geometric_mean(ratios)


def _on_classics(engine: str, rivals: tuple[str, ...], *times: float) -> list[Target]:
    return [
        Target(engine, (name,), tuple(r for r in rivals if r in workload.engines), goal)
        for (name, workload), goal in zip(CLASSICS.items(), times, strict=True)
    ]


TARGETS = (
    *_on_classics("pipeline", ("hadoop", "rdd", "spark_sql", "bag"), 6, 8, 3, 3),
    Target("pipeline", tuple(LARGE), ("duckdb",), 1),
    *_on_classics("record", ("rdd", "bag"), 2.5, 3, 1.5, 3),
    *_on_classics("record", ("hadoop",), 1, 1, 1, 1),
    *(Target("streaming", (name,), ("hadoop_streaming",), 3) for name in STREAMED),
    Target("pipeline", ("nine_lines",), ("bag_cluster",), 1.2),
)
