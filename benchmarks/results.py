"""The raw figures of a run, as they are kept in JSON."""

import json
import os
import platform
import subprocess
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Self

import psutil

from benchmarks import hadoop
from benchmarks.timing import Cost

PACKAGES = ("mr-dask", "dask", "distributed", "pyarrow", "numpy", "pyspark", "duckdb", "mrjob")


@dataclass(frozen=True)
class Run:
    workload: str
    engine: str
    input_bytes: int
    digest: str
    cost: Cost


@dataclass
class Results:
    machine: str
    versions: dict[str, str]
    scale: float
    runs: list[Run] = field(default_factory=list)

    def of(self, workload: str, engine: str | None = None) -> list[Run]:
        return [
            run for run in self.runs if run.workload == workload and engine in (None, run.engine)
        ]

    def best(self, workload: str, engine: str) -> float | None:
        """The fewest seconds that the engine took, or None if it did not run."""
        return min((run.cost.seconds for run in self.of(workload, engine)), default=None)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        raw = json.loads(path.read_text())
        runs = [Run(**run | {"cost": Cost(**run["cost"])}) for run in raw["runs"]]
        return cls(**raw | {"runs": runs})


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = psutil.virtual_memory().total / 2**30
    return f"{os.cpu_count()} cores of {next(models, platform.machine())}, {memory:.0f} GiB, Linux"


def find_versions(with_hadoop: bool) -> dict[str, str]:
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = {"Python": platform.python_version()}
    versions |= {name: installed[name] for name in PACKAGES if name in installed}
    if with_hadoop:
        jars = dict(jar.stem.rsplit("-", 1) for jar in hadoop.jars())
        versions["Hadoop"] = jars["hadoop-client-api"]
        versions["Hadoop Streaming"] = jars["hadoop-streaming"]
        versions["Java"] = subprocess.check_output(["java", "--version"], text=True).split()[1]
    return versions
