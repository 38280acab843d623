"""Lets engines take turns on a workload, and holds them to one answer."""

import hashlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks import cache
from benchmarks.results import Run
from benchmarks.timing import BenchmarkFailed, measure, warm
from benchmarks.workloads import Command


def digest(output: Path, ordered: bool) -> str:
    """A hash of the lines in a folder's parts, however they are cut into parts."""
    parts = sorted(output.glob("part-*"))
    if not any(part.stat().st_size for part in parts):
        raise BenchmarkFailed(f"{output} holds no output")
    lines = hashlib.sha256()
    if ordered:
        for part in parts:
            with part.open("rb") as file:
                hashlib.file_digest(file, lambda: lines)
    else:
        unordered = (line for part in parts for line in part.read_bytes().splitlines(keepends=True))
        lines.update(b"".join(sorted(unordered)))
    return lines.hexdigest()[:16]


def race(
    workload: str,
    job: str,
    source: Path,
    commands: Mapping[str, Command],
    *,
    ordered: bool,
    repeats: int,
) -> Iterator[Run]:
    """Yield each run as it ends. Raises `BenchmarkFailed` at one that differs from the first."""
    warm(source)
    cache.root().mkdir(parents=True, exist_ok=True)
    first: Run | None = None
    for engine, command in [*commands.items()] * repeats:
        # Beside the inputs, since the system's temporary folder may be memory and not disk.
        with tempfile.TemporaryDirectory(prefix="run-", dir=cache.root()) as folder:
            output = Path(folder, "out")
            cost = measure(command(job, source, output), Path(folder))
            run = Run(workload, engine, source.stat().st_size, digest(output, ordered), cost)
        first = first or run
        if run.digest != first.digest:
            raise BenchmarkFailed(f"{workload}: {engine} and {first.engine} disagree on {source}")
        yield run
