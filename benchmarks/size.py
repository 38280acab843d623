"""Run jobs far larger than their workers, check what they write, and print the costs as Markdown.

Each job has a process of its own, which is its client and its scheduler. It gets two Dask workers
of 512 MB with Dask's default settings, and 1,024 open files. Needs Linux and 17 GB of disk.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client, LocalCluster

from benchmarks import cache, inputs
from benchmarks.inputs import MB
from benchmarks.report import table
from benchmarks.results import describe_machine
from benchmarks.timing import BenchmarkFailed, compile_bytecode, measure, warm
from mr_dask import Batch, Context, Job, Mapper, Result
from mr_dask.counters import FRAMEWORK
from pipelines import sort, wordcount

WORKER_MB, CLIENT_MB, OPEN_FILES = 512, 400, 1024
MOST_TIME, MOST_MEMORY = 12, 1.25
SPLIT_BYTES = 20_000


def ones(random: np.random.Generator) -> Iterator[bytes]:
    while True:
        yield b"1\n" * inputs.LINES_IN_A_BLOCK


def serials(random: np.random.Generator) -> Iterator[bytes]:
    """Nine-digit numbers in no order, none twice."""
    for start in count(0, inputs.LINES_IN_A_BLOCK):
        numbers = range(start, start + inputs.LINES_IN_A_BLOCK)
        yield b"".join(b"%09d\n" % (number * 3**18 % 10**9) for number in numbers)


def small_files(number: int) -> Path:
    def make(folder: Path) -> None:
        for file in range(number):
            (folder / f"{file:06}.txt").write_text(f"file word{file % 1000}\n")

    return cache.once(f"inputs/small-files-{number}", make)


class OneKey(Mapper):
    def map_batch(self, batch: Batch, context: Context) -> None:
        context.write_batch("key", np.ones(len(batch), np.int64))


def add_up(key: str, values: Iterator[int]) -> Iterator[tuple[str, int]]:
    yield key, sum(values)


def _all_lines_in_order(result: Result, path: Path) -> bool:
    joined = subprocess.Popen(["cat", *result.parts], stdout=subprocess.PIPE)
    with joined:
        command = ["sort", "--check", "--stable", "-t", "\t", "-k1,1"]
        checked = subprocess.run(command, stdin=joined.stdout, env={**os.environ, "LC_ALL": "C"})
    return not checked.returncode and _all_lines(result, path)


def _all_lines(result: Result, path: Path) -> bool:
    return sum(map(os.path.getsize, result.parts)) == path.stat().st_size


def _all_words(result: Result, path: Path) -> bool:
    lines = result.counters[FRAMEWORK]["Map input records"]
    return bool(sum(number for _, number in result) == 10 * lines > 0)


def _all_files(result: Result, path: Path) -> bool:
    return bool(dict(result)["file"] == len(os.listdir(path)))


@dataclass(frozen=True)
class Row:
    """`size` is in the unit of `title`, and `make` gives an input of that size."""

    title: str
    size: int
    make: Callable[[int], Path]
    job: Job
    is_right: Callable[[Result, Path], bool]
    split_size: int | None = None


def _sort(size: int) -> Row:
    return Row(
        "Sort {:,} MB",
        size,
        lambda size: inputs.cached(inputs.keyed_lines, size * MB),
        sort.job.replace(reducers=4),
        _all_lines_in_order,
    )


ROWS = {
    "sort_tenth": _sort(500),
    "sort": _sort(5000),
    "one_key": Row(
        "One key with {:,} values, in a Python reducer",
        100_000_000,
        lambda size: inputs.cached(ones, 2 * size),
        Job(OneKey, add_up),
        lambda result, path: dict(result) == {"key": path.stat().st_size // 2},
    ),
    "many_keys": Row(
        "{:,} distinct keys, with `Sum`",
        20_000_000,
        lambda size: inputs.cached(serials, 10 * size),
        wordcount.job.replace(reducers=2),
        # Each line is a key, and gains a tab and a 1.
        lambda result, path: (
            10 * sum(map(os.path.getsize, result.parts)) == 12 * path.stat().st_size
        ),
    ),
    "wordcount": Row(
        "Count the words of {:,} MB",
        1024,
        lambda size: inputs.cached(inputs.words, size * MB),
        wordcount.job.replace(reducers=2),
        _all_words,
    ),
    "files": Row("{:,} small files", 100_000, small_files, wordcount.job, _all_files),
    "tasks": Row("{:,} maps of one line each", 2000, small_files, wordcount.job, _all_files, 1000),
    "wide": Row(
        "{:,} maps by 500 reducers",
        10_000,
        lambda size: inputs.cached(inputs.keyed_lines, size * SPLIT_BYTES),
        Job(sort.KeyedLines, reducers=500),
        _all_lines,
        SPLIT_BYTES,
    ),
}


@dataclass(frozen=True)
class Figures:
    """Of the job alone: its cluster's start is not in them."""

    size: int
    seconds: float
    client_cpu: float
    workers_cpu: float
    client_mb: float
    worker_mb: float
    restarts: int


def _usage() -> tuple[float, float]:
    """This process's CPU seconds and peak MB. `getrusage` would count in its parent's peak."""
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return time.process_time(), int(peak) * 1024 / MB


def run_here(row: Row, size: int) -> Figures:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    path = row.make(size)
    loopback: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit=WORKER_MB * MB, **loopback
        ) as cluster,
        Client(cluster) as client,
    ):
        before, (cpu, _), began = client.run(_usage), _usage(), time.perf_counter()
        result = row.job.run(path, "out", split_size=row.split_size, quiet=True)
        seconds, own, after = time.perf_counter() - began, _usage(), client.run(_usage)
    if not row.is_right(result, path):
        raise BenchmarkFailed("The output is wrong.")
    spent = sum(used - before.get(worker, (0,))[0] for worker, (used, _) in after.items())
    peak = max(peak for _, peak in after.values())
    return Figures(size, seconds, own[0] - cpu, spent, own[1], peak, len(before - after.keys()))


def run_apart(name: str, scale: float) -> Figures:
    size = max(1, round(ROWS[name].size * scale))
    if (path := ROWS[name].make(size)).is_file():
        warm(path)
    with tempfile.TemporaryDirectory(dir=cache.root()) as folder:
        measure([sys.executable, "-m", __spec__.name, "--one", name, str(size)], Path(folder))
        return Figures(**json.loads(Path(folder, "figures.json").read_text()))


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def _line(name: str, f: Figures) -> list[str]:
    numbers = [f"{seconds:.1f}" for seconds in (f.seconds, f.workers_cpu, f.client_cpu)]
    numbers += [f"{f.worker_mb:.0f}", f"{f.client_mb:.0f}", str(f.restarts)]
    met = not f.restarts and f.worker_mb <= WORKER_MB and f.client_mb < CLIENT_MB
    return [ROWS[name].title.format(f.size), *numbers, _verdict(met)]


def _growth(small: Figures, large: Figures) -> str:
    slower = large.seconds / small.seconds
    larger = max(large.worker_mb / small.worker_mb, large.client_mb / small.client_mb)
    return (
        f"Ten times the input to sort took {slower:.1f} times as long (at most {MOST_TIME}: "
        f"{_verdict(slower <= MOST_TIME)}) and {larger:.2f} times the peak memory (at most "
        f"{MOST_MEMORY}: {_verdict(larger <= MOST_MEMORY)})."
    )


def _costs(found: Mapping[str, Figures]) -> Iterator[list[str]]:
    for name, what in (("sort", "A GB sorted"), ("wordcount", "A GB of words counted")):
        if f := found.get(name):
            yield [what, *(f"{1000 * cpu / f.size:.2f} s" for cpu in (f.workers_cpu, f.client_cpu))]
    for name, what in (
        ("files", "A small file"),
        ("tasks", "A map task"),
        ("wide", "A map task that writes for 500 reducers, with its share of their work"),
    ):
        if f := found.get(name):
            each = (1000 * cpu / f.size for cpu in (f.workers_cpu, f.client_cpu))
            yield [what, *(f"{milliseconds:.2f} ms" for milliseconds in each)]


def markdown(found: Mapping[str, Figures]) -> str:
    cpu = ["Workers' CPU", "Client's and scheduler's CPU"]
    head = ["Job", "Seconds", *cpu, "Largest worker, MB", "Client, MB", "Workers restarted", ""]
    blocks = [
        "## Size",
        table(head, (_line(name, figures) for name, figures in found.items())),
        f"The targets: two workers of {WORKER_MB} MB, neither restarted, and a client under "
        f"{CLIENT_MB} MB with the scheduler in it, each with at most {OPEN_FILES:,} open files.",
    ]
    if {"sort", "sort_tenth"} <= found.keys():
        blocks.append(_growth(found["sort_tenth"], found["sort"]))
    if costs := list(_costs(found)):
        blocks += ["## The cost of each byte and each task", table(["", *cpu], costs)]
    return "\n\n".join([*blocks, f"{describe_machine()}."])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.size", description=__doc__)
    add, names = parser.add_argument, list(ROWS)
    add("--rows", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("--scale", type=float, default=1, help="a factor for the size of the inputs (1)")
    add("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.one:
        figures = run_here(ROWS[options.one[0]], int(options.one[1]))
        Path("figures.json").write_text(json.dumps(asdict(figures)))
        return
    if options.scale <= 0:
        parser.error("--scale must be above 0")
    compile_bytecode()
    found = {}
    for name in options.rows:
        try:
            found[name] = run_apart(name, options.scale)
        except BenchmarkFailed as error:
            sys.exit(f"{name}: {error}")
        print(" | ".join(_line(name, found[name])), file=sys.stderr)
    print(markdown(found))


if __name__ == "__main__":
    main()
