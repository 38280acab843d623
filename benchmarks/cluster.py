"""A real `dask scheduler` and its `dask worker`s, on loopback."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def dask_cluster(folder: Path, workers: int = 2) -> Iterator[str]:
    """Yields the scheduler's address. The processes run in `folder`, and log there."""
    from distributed import Client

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
        while not (file.exists() and file.read_text().endswith("}")):
            if started[0].poll() is not None:
                raise RuntimeError((folder / "cluster.log").read_text())
            time.sleep(0.02)
        address = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=60)
        yield address
    finally:
        for process in reversed(started):
            process.terminate()
            process.wait(30)
