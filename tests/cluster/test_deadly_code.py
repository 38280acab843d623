"""Code that raises, exits, crashes the interpreter or hangs, on worker processes."""

import ctypes
import os
import re
import sys
import time

import pytest

from mr_dask import Job, JobFailed, Mapper
from tests.support import names, wait_until, write

ci = pytest.mark.ci


def crash():
    ctypes.string_at(0)


def vanish():
    os._exit(7)


def spin():
    while True:
        pass


def sleep():
    time.sleep(1000)


def hold_the_gil():
    ctypes.PyDLL(None).sleep(1000)


def hoard():
    kept = []
    while len(kept) < 100:
        kept.append(b"x" * 20_000_000)
        time.sleep(0.02)


def fail(deed, folder, *, in_reducer=False, pace=0.0, **options):
    """The message of a job that does the deed for one record, in the third of six files."""

    def step(key, value):
        time.sleep(pace)
        if (key if in_reducer else value) == "line 2":
            with open(folder / "deeds", "a") as log:
                log.write("x")
            deed()
        yield key, 1

    for number in range(6):
        write(folder / "in" / f"{number}.txt", f"first\nline {number}\nlast\n")
    job = Job(lambda _, line: [(line, 1)], step) if in_reducer else Job(step)
    with pytest.raises(JobFailed) as failure:
        job.run(folder / "in", folder / "job" / "out", split_size=1000, quiet=True, **options)
    assert not (folder / "job").exists(), names(folder / "job")
    return str(failure.value)


def healthy(**options):
    return list(Job().run([(1, 2)], quiet=True, **options)) == [(1, 2)]


@pytest.mark.parametrize(
    ("deed", "reason"),
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: sys.exit(0), "the code called sys.exit(0)")],
)
def test_an_exception_or_an_exit_fails_the_job_at_once(scheduler, here, deed, reason):
    message = fail(deed, here, client=scheduler)
    assert message.startswith(f"in/2.txt:2: {reason}")
    assert __file__ in message
    assert (here / "deeds").read_text() == "x"


@pytest.mark.parametrize(
    ("deed", "how"),
    [(crash, "Segmentation fault"), pytest.param(vanish, "exit status 7", marks=ci)],
)
def test_a_record_that_kills_workers_names_its_split_and_costs_one_worker(rig, here, deed, how):
    rig.start_scheduler().add_workers(2)
    message = fail(deed, here, client=rig.address)
    assert message.startswith("in/2.txt (map task 2): the task ended its worker's process")
    assert how in message
    assert ("ctypes.string_at(0)" in message) == (deed is crash)
    assert len(rig.living()) == 1
    assert healthy(client=rig.address)


@ci
def test_tasks_that_die_beside_a_deadly_one_are_not_blamed(rig, here):
    rig.start_scheduler().add_workers(1, nanny=True, threads=6)
    message = fail(crash, here, client=rig.address, pace=0.3)
    assert re.findall(r"\d\.txt", message) == ["2.txt"]
    assert healthy(client=rig.address)


@ci
def test_a_crash_in_a_reducer_names_its_task_and_its_line(here):
    message = fail(crash, here, in_reducer=True, workers=2)
    assert message.startswith("reduce task 0: ")
    assert "ctypes.string_at(0)" in message
    assert healthy(workers=2)


@ci
def test_code_that_outgrows_a_workers_memory_names_its_split(here):
    message = fail(hoard, here, workers=2, memory_limit="400MB")
    assert message.startswith("in/2.txt (map task 2): the task took more than a worker's 400 MB")


@pytest.mark.parametrize("deed", [spin, sleep])
def test_a_hang_is_timed_out_with_its_record_and_line_and_frees_its_worker(scheduler, here, deed):
    message = fail(deed, here, client=scheduler, task_timeout=1)
    assert message.startswith("in/2.txt (map task 2): the task made no progress for 1 s")
    assert "record: line 2" in message
    assert f"in {deed.__name__}" in message
    assert healthy(client=scheduler)


def test_a_loop_that_is_timed_out_in_a_thread_stops_spinning(here):
    ended = here / "ended"

    def deed():
        try:
            spin()
        finally:
            ended.touch()

    assert "no progress for 0.5 s" in fail(deed, here, task_timeout=0.5)
    wait_until(ended.exists)


@ci
@pytest.mark.parametrize("embedded", [False, True])
def test_a_hang_that_holds_the_gil_is_timed_out_too(rig, here, embedded):
    if not embedded:
        rig.start_scheduler().add_workers(1, nanny=True, threads=3)
    where = {"workers": 2} if embedded else {"client": rig.address}
    message = fail(hold_the_gil, here, pace=0.1, task_timeout=1, **where)
    assert message.startswith("in/2.txt (map task 2): the task made no progress for 1 s")
    assert "in hold_the_gil" in message
    assert healthy(**where)


def test_a_slow_task_that_gets_on_is_not_timed_out(scheduler):
    class Slow(Mapper):
        def map(self, key, value, context):
            time.sleep(0.1)

        def cleanup(self, context):
            for step in range(12):
                context.set_status(f"step {step}")
                time.sleep(0.1)
            yield "done", 1

    records = [(number, 0) for number in range(12)]
    result = Job(Slow).run(records, client=scheduler, task_timeout=0.9, quiet=True)
    assert dict(result) == {"done": 1}
