import gc
import shlex
from dataclasses import dataclass

import pytest

from mr_dask.cli import main
from tests.support import parts, write

collect_ignore = ["cases"]


@dataclass
class Ran:
    status: int
    out: str
    err: str
    parts: dict

    @property
    def text(self):
        assert self.status == 0, self.err
        return b"".join(self.parts.values())


@pytest.fixture
def streaming(here, capfd, monkeypatch):
    """Run `mr-dask streaming` in this thread. With `data`, it reads that and writes "out"."""
    for name in ("HADOOP_HOME", "HADOOP_CONF_DIR"):
        monkeypatch.delenv(name, raising=False)

    def run(words, data=None):
        words = shlex.split(words) if isinstance(words, str) else list(words)
        if data is not None:
            write(here / "in.txt", data)
            words += ["-input", "in.txt", "-output", "out", "--overwrite", "-Dmapred.map.tasks=1"]
        status = main(["streaming", *words, "--workers", "0"])
        gc.unfreeze()
        return Ran(status, *capfd.readouterr(), parts(here / "out"))

    return run
