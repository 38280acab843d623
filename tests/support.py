"""What many tests need: files, commands and a real cluster."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"


def run(job, inputs, output=None, **options):
    """Run a job quietly in this thread."""
    return job.run(inputs, output, **{"workers": 0, "quiet": True, **options})


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def parts(folder):
    """The bytes of each part, by name."""
    return {path.name: path.read_bytes() for path in sorted(Path(folder).glob("part-*"))}


def names(folder):
    """Everything below a folder, hidden or not."""
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*"))


def python(*args, cwd, env=None, timeout=120):
    """Run Python as a user would, with the checkout importable."""
    return subprocess.run(
        [sys.executable, *map(str, args)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
    )


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


@contextmanager
def dask_cluster(folder, workers=2):
    """A `dask scheduler` and its `dask worker`s on loopback. Yields the address."""
    file = folder / "scheduler.json"
    common = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    commands = [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1"]] * workers]
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with (folder / "cluster.log").open("w") as log:
        started = [
            subprocess.Popen(
                [sys.executable, "-m", "dask", *command, *common, "--scheduler-file", file],
                cwd=folder,
                env=env,
                stdout=log,
                stderr=log,
            )
            for command in commands
        ]
    try:
        from distributed import Client

        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address
    finally:
        for process in reversed(started):
            process.terminate()
            process.wait(30)
