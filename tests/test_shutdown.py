"""However a script ends, short of `kill -9`, it ends soon and leaves no files."""

import os
import random
import signal
import time

import psutil
import pytest

from tests.cluster.rig import Rig, said
from tests.support import names, wait_until, write

SCRIPT = """
import pathlib, sys, time
from mr_dask import Job

def wait(*_):
    pathlib.Path("waiting").touch()
    time.sleep(60)

how = eval(sys.argv[2])
kept = Job().run([(1, 2)], quiet=True, **how)
if sys.argv[1] == "during a job":
    Job(wait).run([(1, 2)], "results/out", quiet=True, **how)
wait()
"""


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path / "rig") as rig:
        yield rig


@pytest.mark.parametrize(
    ("when", "how", "number"),
    [
        ("during a job", {}, signal.SIGTERM),
        ("during a job", {"workers": 0}, signal.SIGHUP),
        ("during a job", {"workers": 2}, signal.SIGTERM),
        ("between jobs", {}, signal.SIGTERM),
    ],
)
def test_a_killed_script_removes_its_files_and_dies_by_the_signal(rig, tmp_path, when, how, number):
    folder = write(tmp_path / "work" / "job.py", SCRIPT).parent
    script = rig.start("job.py", when, repr(how), cwd=folder)
    wait_until((folder / "waiting").exists, 60)
    assert names(script.home / "tmp")
    script.send_signal(number)
    assert (script.wait(30), said(script)) == (-number, "")
    assert (names(folder), names(script.home / "tmp")) == (["job.py", "waiting"], [])


OWN_HANDLER = """
import signal
from mr_dask import Job

signal.signal(signal.SIGTERM, mine := lambda *_: print("mine"))
Job(lambda key, value: signal.raise_signal(signal.SIGTERM)).run([(1, 2)], workers=0, quiet=True)
assert signal.getsignal(signal.SIGTERM) is mine
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
"""


def test_a_scripts_own_handlers_are_left_alone(rig):
    script = rig.start("-c", OWN_HANDLER)
    assert (script.wait(60), (script.home / "out").read_text()) == (0, "mine\n"), said(script)


STARTING = """
import time
from mr_dask import Job
Job(lambda key, value: time.sleep(60)).main()
"""


@pytest.mark.ci
@pytest.mark.parametrize("option", ["--workers=2", "--memory-limit=1GB"])
@pytest.mark.parametrize("seed", range(5))
def test_two_interrupts_while_the_cluster_starts_end_the_job(rig, tmp_path, option, seed):
    draw, folder = random.Random(seed), write(tmp_path / "work" / "in", "a\n").parent
    script = rig.start("-c", STARTING, "in", "out", option, cwd=folder)
    wait_until(psutil.Process(script.pid).children, 60)
    for longest in (0.4, 0.05):
        time.sleep(draw.uniform(0, longest))
        os.killpg(script.pid, signal.SIGINT)
    assert script.wait(30) != 0
    assert "The job was interrupted" in said(script)
    assert (names(folder), names(script.home / "tmp")) == (["in"], [])
