"""What is timed: each workload's input, and the command line of each engine that runs it."""

import os
import sys
import sysconfig
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import hadoop, inputs

REDUCERS = 2
SCRIPTS = Path(__file__).parent / "scripts"

# From a job's name, its input and its output folder to a command line.
Command = Callable[[str, Path, Path], list[str]]


@dataclass(frozen=True)
class Engine:
    title: str
    command: Command
    ours: bool = False


@dataclass(frozen=True)
class Workload:
    title: str
    job: str
    generator: inputs.Generator
    megabytes: float
    engines: tuple[str, ...]
    ordered: bool = False
    """Whether engines must agree on the order of the lines, too."""
    scales: bool = True

    def input(self, scale: float) -> Path:
        size = self.megabytes * (scale if self.scales else 1)
        return inputs.cached(self.generator, round(size * inputs.MB))


def _job_in(package: str) -> Command:
    options = ["--reducers", str(REDUCERS), "--quiet"]
    return lambda job, *paths: [
        sys.executable,
        "-m",
        f"{package}.{job}",
        *map(str, paths),
        *options,
    ]


def _peer(module: str, *options: str) -> Command:
    start = [sys.executable, "-m", f"benchmarks.peers.{module}"]
    return lambda job, *paths: [*start, job, *map(str, paths), str(REDUCERS), *options]


def _block_size(source: Path) -> int:
    """HDFS's 128 MiB beats the local disk's 32 MiB, as long as every core still gets a split."""
    share = source.stat().st_size // (os.cpu_count() or 1)
    return min(max(share, 32 << 20), 128 << 20)


def _hadoop(job: str, source: Path, output: Path) -> list[str]:
    conf = {"fs.local.block.size": _block_size(source)}
    return hadoop.job_command(job, source, output, REDUCERS, conf)


def _streaming_arguments(job: str, source: Path, output: Path) -> list[str]:
    arguments = ["-input", str(source), "-output", str(output), "-numReduceTasks", str(REDUCERS)]
    if job == "sort":
        return [*arguments, "-mapper", "cat", "-reducer", "cat"]
    for step, script in (("-mapper", "words.py"), ("-reducer", "totals.py")):
        arguments += [step, f'"{sys.executable}" {script}', "-file", str(SCRIPTS / script)]
    return arguments


def _hadoop_streaming(job: str, source: Path, output: Path) -> list[str]:
    blocks = f"-Dfs.local.block.size={_block_size(source)}"
    return hadoop.streaming_command([blocks, *_streaming_arguments(job, source, output)])


def _streaming(job: str, source: Path, output: Path) -> list[str]:
    program = os.path.join(sysconfig.get_path("scripts"), "mr-dask")
    return [program, "streaming", *_streaming_arguments(job, source, output)]


def _mrjob(job: str, source: Path, output: Path) -> list[str]:
    script = Path(__file__).parent / "peers" / f"mrjob_{job}.py"
    options = ["--runner=local", "--no-conf", "--no-bootstrap-mrjob", f"--output-dir={output}"]
    return [
        sys.executable,
        str(script),
        *options,
        f"-Dmapreduce.job.reduces={REDUCERS}",
        str(source),
    ]


ENGINES: Mapping[str, Engine] = {
    "pipeline": Engine("mr_dask pipeline", _job_in("pipelines"), ours=True),
    "record": Engine("mr_dask by record", _job_in("benchmarks.by_record"), ours=True),
    "streaming": Engine("mr-dask streaming", _streaming, ours=True),
    "hadoop": Engine("Hadoop, Java", _hadoop),
    "hadoop_streaming": Engine("Hadoop Streaming", _hadoop_streaming),
    "rdd": Engine("PySpark RDD", _peer("spark", "rdd")),
    "spark_sql": Engine("Spark SQL", _peer("spark", "sql")),
    "bag": Engine("dask.bag", _peer("bag", "processes")),
    "bag_cluster": Engine("dask.bag on distributed", _peer("bag", "distributed")),
    "duckdb": Engine("DuckDB", _peer("duck")),
    "mrjob": Engine("mrjob", _mrjob),
}


_SORTERS = ("pipeline", "record", "hadoop", "rdd", "spark_sql", "duckdb")
_ALL = (*_SORTERS, "bag")  # A bag has no sort.
_STREAMERS = ("streaming", "hadoop_streaming")

CLASSICS: Mapping[str, Workload] = {
    "wordcount": Workload("word count", "wordcount", inputs.words, 256, _ALL),
    "average": Workload("average", "average", inputs.scores, 256, _ALL),
    "max_temperature": Workload("max. temperature", "max_temperature", inputs.weather, 1000, _ALL),
    "sort": Workload("sort", "sort", inputs.keyed_lines, 500, _SORTERS, ordered=True),
}
LARGE: Mapping[str, Workload] = {
    f"{name}_x4": replace(
        classic,
        title=f"{classic.title} ×4",
        megabytes=classic.megabytes * 4,
        engines=("pipeline", "duckdb"),
    )
    for name, classic in CLASSICS.items()
}
STREAMED: Mapping[str, Workload] = {
    "streaming_wordcount": Workload(
        "Streaming word count", "wordcount", inputs.words, 64, _STREAMERS, ordered=True
    ),
    "streaming_sort": Workload(
        "Streaming sort", "sort", inputs.keyed_lines, 500, _STREAMERS, ordered=True
    ),
}
WORKLOADS: Mapping[str, Workload] = {
    **CLASSICS,
    "nine_lines": Workload(
        "nine lines",
        "average",
        inputs.nine_scores,
        1,
        ("pipeline", "hadoop", "rdd", "bag_cluster", "duckdb"),
        scales=False,
    ),
    **LARGE,
    **STREAMED,
    "small_wordcount": Workload(
        "small word count", "wordcount", inputs.words, 8, ("pipeline", "record", "mrjob")
    ),
}
