"""What many tests need: files, commands and a real cluster."""

import os
import subprocess
import sys
import time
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
