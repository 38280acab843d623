"""A job never ends a worker for work that is not its own."""

import ctypes
import os
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, WorkerPlugin

from mr_dask import Job
from tests.support import wait_until


@pytest.mark.ci
@pytest.mark.parametrize("other", ["task", "run", "plugin", "thread"])
def test_someone_else_may_hold_the_gil_beside_a_healthy_job(rig, here, other):
    def hold_the_gil(after=0):
        time.sleep(after)
        ctypes.PyDLL(None).sleep(5)
        (here / "done").touch()

    class Slow(WorkerPlugin):
        def setup(self, worker):
            hold_the_gil()

    def healthy(key, value, context):
        (here / "begun").touch()
        while not (here / "done").exists():
            time.sleep(0.05)
            context.set_status("fine")
        yield key, os.getpid()

    (worker,) = rig.start_scheduler().add_workers(1, threads=2)
    with Client(rig.address, set_as_default=False) as client, ThreadPoolExecutor(1) as pool:
        run = Job(healthy).run
        job = pool.submit(run, [(0, 0)], client=client, task_timeout=1, quiet=True)
        wait_until((here / "begun").exists)
        if other == "task":
            client.submit(hold_the_gil).result(60)
        elif other == "run":
            client.run(hold_the_gil)
        elif other == "plugin":
            client.register_plugin(Slow())
        else:
            client.submit(
                lambda: threading.Thread(target=hold_the_gil, args=[0.2]).start()
            ).result()
        assert list(job.result(60)) == [(0, worker.pid)]


def test_watching_for_other_work_keeps_no_data_of_a_task_alive(scheduler):
    class Data:
        pass

    def work():
        data = Data()
        time.sleep(1.2)  # The hang timer is renewed meanwhile.
        return weakref.ref(data)

    job = Job(lambda key, value: [(key, work()() is None)])
    assert list(job.run([(0, 0)], client=scheduler, quiet=True)) == [(0, True)]
