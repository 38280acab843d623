"""What is checked before any work, waiting for workers, and TLS."""

import errno
import os
import shutil
import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

import mr_dask
from mr_dask import Job, JobFailed
from mr_dask.cluster import checks
from tests.cluster.rig import address_of, said
from tests.support import ROOT, wait_until, write

ci = pytest.mark.ci


def test_an_address_with_no_scheduler_is_refused():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(JobFailed, match="No scheduler answers at nonsense://"):
            Job().run([(1, 2)], client=f"nonsense://127.0.0.1:{unused.getsockname()[1]}")


def test_waiting_for_workers_is_said_and_has_a_limit_and_ends_when_one_comes(rig, trial):
    rig.start_scheduler()
    trial.start(env={"DASK_MR_DASK__WORKER_WAIT": "0.5s"})
    trial.expect_failure("had no worker for 0.5 s", f"`dask worker {rig.address}`")
    trial.start()
    wait_until(
        lambda: f"Waiting up to 60 s for a worker to join {rig.address}" in said(trial.client)
    )
    rig.add_workers(1, wait=False)
    trial.expect_whole()


def test_the_embedded_cluster_pays_for_no_check(monkeypatch):
    monkeypatch.delattr(checks, "check")
    monkeypatch.delattr(checks, "touch")
    assert list(Job().run([(1, 2)], quiet=True)) == [(1, 2)]


def test_workers_that_do_not_see_the_input_are_named(scheduler, here):
    write(here / "in.txt", "a\n")
    path = "/proc/self/cwd/in.txt"  # To each process, that is in its own working folder.
    message = f"Each of the workers tcp://.*, tcp://.* does not see the input {path}. Put it in"
    with pytest.raises(JobFailed, match=message):
        Job().run(path, "out", client=scheduler)
    assert os.listdir(here) == ["in.txt"]


def test_a_worker_that_may_not_write_is_told_to_share_the_clients_user(tmp_path, monkeypatch):
    def denied(url):
        raise PermissionError(errno.EACCES, "Permission denied")

    write(tmp_path / "witness", "")
    monkeypatch.setattr(checks, "touch", denied)
    folder = (str(tmp_path), "the folder", "Mount it.")
    lack = checks.Needs((), (folder,), (checks.PYTHON, checks.VERSION)).lack()
    assert "run workers as its user" in lack and "Mount it" not in lack


def other_version(folder):
    shutil.copytree(Path(mr_dask.__file__).parent, folder / "mr_dask")
    config = folder / "mr_dask" / "config.py"
    config.write_text(config.read_text().replace(mr_dask.__version__, "0.0.1"))
    return {"PYTHONPATH": str(folder)}


@ci
def test_a_worker_with_another_mr_dask_is_named_and_so_is_a_late_one(rig, trial, tmp_path):
    env = other_version(tmp_path / "old")
    rig.start_scheduler().add_workers(1)
    trial.start_and_hold_the_first_map()
    (odd,) = rig.add_workers(1, env=env)
    remedy = f"has mr-dask 0.0.1, and the client {mr_dask.__version__}. Install"
    trial.expect_failure(f"The worker {address_of(odd)} {remedy}")
    trial.open_gates()
    trial.start(hold=["map-0"]).expect_failure(f"The worker {address_of(odd)} {remedy}")
    assert (trial.gate / "map-0").exists()


@pytest.fixture(scope="module")
def other_python(tmp_path_factory):
    """Another minor version of Python, with Dask and Arrow and without mr-dask."""
    minors = [minor for minor in (12, 13, 11) if minor != sys.version_info.minor]
    found = [p for m in minors for p in Path.home().glob(f".pyenv/versions/3.{m}.*/bin/python")]
    found += filter(None, (shutil.which(f"python3.{minor}") for minor in minors))
    assert found, "this test needs a second Python, of 3.11 or later"
    venv = tmp_path_factory.mktemp("venv")
    subprocess.run([found[0], "-m", "venv", "--without-pip", venv], check=True)
    packages = [f"{name}=={version(name)}" for name in ("distributed", "numpy", "pyarrow")]
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", *packages], check=True)
    return venv / "bin/python"


@ci
def test_workers_with_another_python_or_no_mr_dask_are_named(rig, trial, other_python):
    (good,) = rig.start_scheduler().add_workers(1)
    (bare,) = rig.add_workers(1, interpreter=other_python)
    (other,) = rig.add_workers(1, interpreter=other_python, env={"PYTHONPATH": str(ROOT)})
    ours = f"Python 3.{sys.version_info.minor}"
    message = trial.start().expect_failure(
        f"The worker {address_of(bare)} cannot load mr-dask",
        f"Install mr-dask {mr_dask.__version__} there, under {ours}",
        f"The worker {address_of(other)} runs Python 3.",
        f"Start it with {ours}.",
    )
    assert address_of(good) not in message


@ci
def test_a_scheduler_with_no_mr_dask_is_named(rig, trial, other_python):
    rig.start_scheduler(interpreter=other_python).add_workers(1)
    trial.start().expect_failure(f"The scheduler {rig.address} cannot load mr-dask")


@ci
def test_a_tls_cluster_works_through_dasks_own_settings(rig, trial, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True)
    tls = "DASK_DISTRIBUTED__COMM__TLS__"
    env = {f"{tls}CA_FILE": certificate, "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        env |= {f"{tls}{role}__KEY": key, f"{tls}{role}__CERT": certificate}
    rig.start_scheduler(env=env).add_workers(1, env=env)
    assert rig.address.startswith("tls://")
    trial.start().expect_failure(f"No scheduler answers at {rig.address}", "distributed.comm.tls")
    trial.start(env=env).expect_whole()


@ci
def test_a_late_worker_with_no_mr_dask_leaves_and_the_job_goes_on(rig, trial, other_python):
    rig.start_scheduler().add_workers(1)
    trial.start_and_hold_the_first_map()
    (bare,) = rig.add_workers(1, interpreter=other_python)
    bare.wait(60)
    assert "No module named 'mr_dask'" in said(bare)
    trial.open_gates()
    trial.expect_whole()
