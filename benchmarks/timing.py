"""Times a whole process, on Linux: its seconds, and the CPU and peak memory of all it starts."""

import compileall
import json
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent


class BenchmarkFailed(Exception):
    """A command failed, or engines disagree: the figures would mean nothing."""


@dataclass(frozen=True)
class Cost:
    """Linux keeps no account of a child whose parent ignores SIGCHLD, as PySpark's daemon does, so
    CPU and memory leave out PySpark's Python workers. Seconds are not affected.
    """

    seconds: float
    cpu_seconds: float
    peak_mb: float
    """The resident memory of the largest single process."""


def compile_bytecode() -> None:
    """Without it, imports take three times as long, for the peers too."""
    ours = [CHECKOUT / package for package in ("mr_dask", "pipelines", "benchmarks")]
    for folder in [*ours, Path(sysconfig.get_path("purelib"))]:
        compileall.compile_dir(folder, quiet=2)


def warm(path: Path) -> None:
    """Bring a file into the page cache."""
    with path.open("rb") as file:
        while file.read(1 << 22):
            pass


def measure(command: Sequence[str], cwd: Path, timeout: float = 900) -> Cost:
    """Run `command` in `cwd`. Raises `BenchmarkFailed`, with its last words, unless it exits 0."""
    slowing = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE")
    env = {name: value for name, value in os.environ.items() if name not in slowing}
    env["PYTHONPATH"] = str(CHECKOUT)
    with tempfile.NamedTemporaryFile() as report, tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            [sys.executable, "-S", "-m", "benchmarks.stopwatch", report.name, *command],
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout)
        finally:
            if overdue := process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if process.returncode:
            log.seek(0)
            fate = f"took over {timeout} s" if overdue else f"exited with {process.returncode}"
            last_words = log.read()[-3000:].decode(errors="replace")
            raise BenchmarkFailed(f"{shlex.join(command)}\n{fate}:\n{last_words}")
        return Cost(*json.load(report))
