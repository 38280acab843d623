"""Random inputs and options, through real Hadoop and through mr-dask."""

import os
import subprocess
import zlib
from pathlib import Path

import pytest

from benchmarks import hadoop
from tests.streaming.random_jobs import case_of
from tests.support import parts

pytestmark = pytest.mark.ci

# For a longer search: STREAMING_SEEDS=1000:3000
SEEDS = range(*map(int, os.environ.get("STREAMING_SEEDS", "0:200").split(":")))


@pytest.fixture(scope="module")
def by_hadoop(tmp_path_factory):
    """A folder with what Hadoop did for each seed, all in one JVM."""
    root = tmp_path_factory.mktemp("hadoop")
    tuning = hadoop.TUNING | {"hadoop.tmp.dir": root / "tmp", "mapreduce.task.io.sort.mb": 1}
    tuning["fs.file.impl.disable.cache"] = "true"  # Or the first job's block size would stay.
    for seed in SEEDS:
        words = [f"-D{name}={value}" for name, value in tuning.items()]
        words += case_of(seed).words(root / str(seed), "theirs")
        (root / str(seed) / "words").write_text("\0".join(words), encoding="utf-8")
    source = str(Path(__file__).with_name("ManyJobs.java"))
    command = hadoop.java_command(source, *(f"{seed}/words" for seed in SEEDS))
    with (root / "log").open("w") as log:
        environment = os.environ | {"LC_ALL": "C.UTF-8"}
        subprocess.run(command, cwd=root, env=environment, stdout=log, stderr=log, check=True)
    return root


def comparable(folder, case):
    found = {}
    for name, data in parts(folder).items():
        lines = (zlib.decompress(data) if name.endswith(".deflate") else data).split(b"\n")
        keys = case.key_separator and [line.split(case.key_separator)[0] for line in lines]
        found[name] = lines if case.exact else (keys, sorted(lines))
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_exit_code_and_parts_are_hadoops(seed, by_hadoop, streaming):
    case, folder = case_of(seed), by_hadoop / str(seed)
    ran = streaming(case.words(folder, "ours"))
    about = f"{case.conf} {case.options}\n{ran.err}"
    assert ran.status == int((folder / "words.status").read_text()), about
    if not ran.status:
        assert comparable(folder / "ours", case) == comparable(folder / "theirs", case), about
