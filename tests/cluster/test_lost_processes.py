"""Workers, the scheduler and the client are killed while a task stands at a known point."""

import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from tests.cluster.rig import Trial, is_gone, kill, said
from tests.support import names, wait_until

ci = pytest.mark.ci
POINTS = [pytest.param("map-2", marks=ci), pytest.param("reduce-1", marks=ci), "write-1"]


@pytest.mark.parametrize("point", POINTS)
def test_a_killed_worker_changes_no_byte_and_no_counter(rig, trial, point):
    rig.start_scheduler().add_workers(2)
    pid = trial.start(hold=[point]).held_at(point)
    if point == "write-1":
        assert any(path.stat().st_size for path in trial.output.parent.rglob("reduce-1-*"))
    os.kill(pid, signal.SIGKILL)
    trial.expect_whole()
    assert len(rig.living()) == 1


@ci
def test_a_task_that_is_killed_again_and_again_from_outside_still_ends_well(rig, trial):
    rig.start_scheduler().add_workers(2, nanny=True)
    trial.start(hold=["map-2"])
    for again in (True, False):
        pid = trial.held_at("map-2")
        if again:
            trial.hold("map-2")
        os.kill(pid, signal.SIGKILL)
    trial.expect_whole()


@ci
def test_a_job_outlives_all_its_workers_when_new_ones_come(rig, trial):
    rig.start_scheduler().add_workers(2)
    trial.start(hold=["reduce-1"]).held_at("reduce-1")
    for worker in rig.workers:
        kill(worker)
    wait_until(lambda: "Waiting up to 60 s for a worker" in said(trial.client))
    rig.add_workers(2, wait=False)
    trial.expect_whole()


@ci
def test_a_job_whose_workers_never_return_ends_and_names_the_last_task(rig, trial):
    rig.start_scheduler().add_workers(1)
    trial.start(hold=["map-2"], env={"DASK_MR_DASK__WORKER_WAIT": "2s"}).held_at("map-2")
    kill(rig.workers[0])
    trial.expect_failure("had no worker for 2 s", "in.txt (bytes ", "map task 2)")


@ci
def test_a_task_that_keeps_losing_its_worker_is_not_called_the_cause(rig, trial):
    rig.start_scheduler(env={"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}).add_workers(2)
    os.kill(trial.start(hold=["map-2"]).held_at("map-2"), signal.SIGKILL)
    assert "in.txt" not in trial.expect_failure("keeps losing workers", "workers' logs")


@ci
def test_a_worker_that_joins_late_gets_work(rig, trial):
    rig.start_scheduler().add_workers(1)
    trial.start_and_hold_the_first_map()
    (late,) = rig.add_workers(1)
    wait_until(lambda: list(trial.gate.glob(f"map-*.{late.pid}")))
    trial.open_gates()
    trial.expect_whole()


@ci
@pytest.mark.parametrize("point", ["map-2", "write-1"])
def test_a_killed_scheduler_fails_the_job_and_leaves_nothing(rig, trial, point):
    rig.start_scheduler().add_workers(2)
    trial.start(hold=[point]).held_at(point)
    kill(rig.scheduler)
    trial.expect_failure(f"The scheduler at {rig.address} was lost")
    wait_until(lambda: not rig.living())
    assert not trial.left()


@ci
def test_what_a_killed_client_left_is_not_whole_and_is_named_by_the_next_run(rig, trial):
    rig.start_scheduler().add_workers(1)
    trial.start(hold=["write-1"]).held_at("write-1")
    kill(trial.client)
    (left,) = trial.left()
    assert not trial.output.exists()
    assert not any("_SUCCESS" in name or "part-" in name for name in names(trial.output.parent))
    # The old task is never released: the one worker is free only if it gave that up by itself.
    trial.start().expect_whole(beside=[left])
    assert left in said(trial.client)


def unhindered_clock(process):
    """The time, less all that the process has waited for a core on a busy machine."""
    queued = Path(f"/proc/{process.pid}/schedstat").read_text().split()[1]
    return time.monotonic() - int(queued) / 1e9


@ci
@pytest.mark.parametrize("where", ["cluster", "deaf cluster", "processes", "nannies"])
def test_ctrl_c_returns_within_two_seconds_and_leaves_nothing(rig, trial, where):
    options = {"processes": ["--workers", 2], "nannies": ["--workers", 2, "--memory-limit", "1GB"]}
    if where not in options:
        rig.start_scheduler().add_workers(2)
    pid = trial.start(*options.get(where, []), hold=["write-1"]).held_at("write-1")
    if where == "deaf cluster":
        rig.scheduler.send_signal(signal.SIGSTOP)
    began = unhindered_clock(trial.client)
    os.killpg(trial.client.pid, signal.SIGINT)  # As a terminal does.
    client = psutil.Process(trial.client.pid)
    wait_until(lambda: is_gone(client))
    assert unhindered_clock(client) - began < 2
    if where == "deaf cluster":
        rig.scheduler.send_signal(signal.SIGCONT)
    trial.expect_failure("interrupted")
    if where == "cluster":
        assert pid in [worker.pid for worker in rig.living()]
        trial.start().expect_whole()


@pytest.mark.parametrize("limit", [[], pytest.param(["--memory-limit", "1GB"], marks=ci)])
def test_the_embedded_cluster_replaces_a_killed_worker(trial, limit):
    pid = trial.start("--workers", 1, *limit, hold=["map-2"]).held_at("map-2")
    os.kill(pid, signal.SIGKILL)
    trial.expect_whole()


def test_two_jobs_share_a_cluster_and_one_may_be_stopped_alone(rig, calm, scheduler, tmp_path):
    rig.address = scheduler
    stopped, other = (Trial(rig, calm, tmp_path / name) for name in ("stopped", "other"))
    stopped.start(hold=["map-2"]).held_at("map-2")
    other.start(hold=["reduce-1"]).held_at("reduce-1")
    stopped.client.terminate()
    stopped.expect_failure("interrupted")
    other.release()
    other.expect_whole()


STUCK = """
import ctypes, os, pathlib, sys
from mr_dask import Job

def hang(key, value):
    pathlib.Path(folder, "stuck").write_text(str(os.getpid()))
    library.sleep(1000)

folder, how = os.getcwd(), sys.argv[1]
class library:
    def sleep(seconds):
        (ctypes.CDLL if how == "threads" else ctypes.PyDLL)(None).sleep(seconds)

options = {"threads": {}, "forked": {"workers": 2}, "nannies": {"memory_limit": "1GB"}}[how]
try:
    Job(hang).run([(1, 2)], "output", **options)
except KeyboardInterrupt:
    sys.exit(3)
"""


@pytest.mark.parametrize(
    ("how", "number"),
    [
        ("forked", signal.SIGKILL),
        ("threads", signal.SIGINT),
        pytest.param("forked", signal.SIGINT, marks=ci),
        pytest.param("nannies", signal.SIGKILL, marks=ci),
        pytest.param("nannies", signal.SIGINT, marks=ci),
    ],
)
def test_the_embedded_cluster_ends_with_its_process_though_a_task_hangs(rig, how, number):
    client = rig.start("-c", STUCK, how)
    wait_until(lambda: (client.home / "stuck").exists() or client.poll() is not None, 60)
    family = psutil.Process(client.pid).children(recursive=True)
    assert bool(family) == (how != "threads"), said(client)
    client.send_signal(number)
    assert client.wait(20) == (3 if number == signal.SIGINT else -number)
    wait_until(lambda: all(map(is_gone, family)), 10)
    if (how, number) != ("nannies", signal.SIGKILL):
        wait_until(lambda: not names(client.home / "tmp"), 10)
