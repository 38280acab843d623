"""Jobs that are started from unusual places work, or are refused at once."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client, get_client

from mr_dask import Job, JobFailed, Sum
from tests.support import python, write

FORKS = """
import faulthandler, multiprocessing, os, sys
from distributed import Client
from mr_dask import Job, JobFailed, Sum

def go(how={}):
    try:
        # So many pairs make a message that Dask hands to another thread.
        kept.append(Job(reducer=Sum()).run([("a", 1)] * 2_000_000, quiet=True, **how))
    except JobFailed as error:
        return str(error).split()[0]
    return dict(kept[-1])["a"] // 1_000_000

def say(how={}):
    print(go(how), flush=True)

kept, fork = [], multiprocessing.get_context("fork")
if sys.argv[1:]:
    client = Client(sys.argv[1])
how = {"scratch": "."} if sys.argv[1:] else {}
say(how)
child = fork.Process(target=say, args=[how])
child.start()
child.join()
if not sys.argv[1:]:
    faulthandler.dump_traceback_later(1000)  # Its thread holds a lock, which the pool inherits.
    with fork.Pool(1) as pool:
        print(*pool.map(go, [{}, {"workers": 1}, {"memory_limit": "1GB"}]), flush=True)
    faulthandler.cancel_dump_traceback_later()
    if not os.fork():
        say()
        sys.exit()
    os.wait()
say(how)
print(len(kept[0]))
"""


def test_a_job_runs_in_a_forked_child_and_in_a_pool_and_leaves_no_files(tmp_path):
    done = python("-c", FORKS, cwd=tmp_path, env={"TMPDIR": str(tmp_path)})
    assert (done.stdout, done.stderr) == ("2\n2\n2 2 memory_limit\n2\n2\n1\n", "")
    assert not list(tmp_path.glob("mr-dask*"))


@pytest.mark.ci
def test_a_forked_child_uses_the_scheduler_of_its_parents_client(scheduler, tmp_path):
    done = python(write(tmp_path / "forks.py", FORKS), scheduler, cwd=tmp_path)
    assert done.stdout == "2\n2\n2\n1\n", done.stderr


def total(count, **how):
    return dict(Job(reducer=Sum()).run([("a", 1)] * count, quiet=True, **how))["a"]


def in_a_thread(count):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(total, count).result()


@pytest.mark.parametrize(
    ("place", "inner"),
    [("threads", total), ("threads", in_a_thread), ("processes", total), ("cluster", total)],
)
def test_every_mapper_may_run_a_job_of_its_own(scheduler, place, inner):
    how = {"threads": {}, "processes": {"workers": 2}, "cluster": {"client": scheduler}}[place]
    job = Job(lambda key, value: [(key, inner(key))])
    result = job.run([(n, 0) for n in range(1, 5)], split_size=1, quiet=True, **how)
    assert list(result) == [(n, n) for n in range(1, 5)]


def test_a_step_is_refused_the_cluster_that_it_runs_on(scheduler):
    job = Job(lambda key, value: [(key, total(1, client=scheduler))])
    with pytest.raises(JobFailed, match="cannot run a job on the cluster that it is running on"):
        job.run([(0, 0)], client=scheduler, quiet=True)


def test_dask_tasks_that_take_every_thread_may_each_run_a_job(scheduler):
    def task(count):
        def total(**how):
            return dict(Job(reducer=Sum()).run([("a", 1)] * count, quiet=True, **how))["a"]

        return total(), total(client=get_client())

    with Client(scheduler, set_as_default=False) as client:
        assert client.gather(client.map(task, [1, 2, 3])) == [(1, 1), (2, 2), (3, 3)]


def test_an_asynchronous_client_is_refused_with_a_way_that_works(scheduler):
    async def main():
        async with Client(scheduler, asynchronous=True) as client:
            for how in ({}, {"client": client}):
                with pytest.raises(JobFailed, match=r"asynchronous.*asyncio\.to_thread"):
                    total(1, **how)
            return await asyncio.to_thread(total, 2, client=client.scheduler.address)

    assert asyncio.run(main()) == 2
