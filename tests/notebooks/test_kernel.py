import psutil
import pytest

from tests.notebooks.kernels import Page, started
from tests.support import names, wait_until, write

SETUP = """
import os, sys, time
sys.modules["ipywidgets"] = None  # As if it were not installed.
from mr_dask import Job, Mapper, Sum
from distributed import Client, get_worker
"""
PLACES = ["", "workers=2", "client=ADDRESS"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("kernel") / "in", "a b\nb c\n").parent


@pytest.fixture(scope="module")
def cell(folder, scheduler):
    with started(folder) as kernel:
        assert not kernel(SETUP + f"ADDRESS = {scheduler!r}").error
        yield kernel


@pytest.mark.parametrize("place", PLACES)
def test_a_changed_cell_or_global_takes_effect_on_the_next_run(cell, place):
    mapper = "class M(Mapper):\n def map(self, key, line): yield {!r}, scaled(1)\n"
    job, run = "job = Job(M, Sum())", f"dict(job.run('in', {place}))"
    cell("factor = 1\ndef scaled(x): return x * factor")
    cell(mapper.format("old") + job)
    assert cell(run).text == "{'old': 2}"
    cell("factor = 10")
    assert cell(run).text == "{'old': 20}"
    cell("def scaled(x): return -factor")
    assert cell(run).text == "{'old': -20}"
    cell(mapper.format("new") + job)
    assert cell(run).text == "{'new': -20}"


def test_the_embedded_cluster_starts_once(cell):
    run = "list(Job(lambda k, v: [(get_worker().scheduler.address, 0)], Sum()).run('in'))"
    assert cell(run).text == cell(run).text


def test_bars_move_while_a_job_runs_with_no_widgets_and_no_warning(cell):
    shown = cell("Job(lambda k, v: time.sleep(0.4) or [(v, 1)]).run('in', split_size=3)")
    drawn = [display["text/plain"] for display in shown.displays]
    assert drawn[0] == "map 0/3 tasks\nreduce 0/1 tasks"
    assert any(text.startswith(("map 1/3", "map 2/3")) for text in drawn)
    assert "progress" in Page(shown.displays[0]["text/html"]).tags
    assert drawn[-1].startswith("job: read 2 records and wrote 2")
    assert (shown.stderr, shown.stdout) == ("", "")
    assert "a b" in Page(shown.value["text/html"]).texts


def test_a_quiet_job_shows_nothing(cell):
    shown = cell("result = Job().run('in', quiet=True)")
    assert (shown.displays, shown.stderr, shown.error) == ([], "", "")


@pytest.mark.parametrize("place", PLACES)
def test_what_tasks_print_reaches_their_cell_up_to_a_limit(cell, place):
    cell("def loud(key, line):\n print('saw', line)\n print(key, file=sys.stderr, end=';')")
    shown = cell(f"Job(loud).run('in', {place})")
    assert (shown.stdout, shown.stderr) == ("saw a b\nsaw b c\n", "0;4;\n")
    flood = "lambda k, v: [print(i) for i in range(10_000)] and []"
    shown = cell(f"Job({flood}).run('in', split_size=3, {place})")
    assert len(shown.stdout.splitlines()) == 200
    assert shown.stderr.count("the most that is shown") == 1
    assert cell("print(type(sys.stdout).__name__)").stdout == "OutStream\n"


@pytest.mark.parametrize("place", PLACES)
def test_what_tasks_log_appears_under_their_cell(cell, place):
    cell("import logging\nlog = logging.getLogger('mine')\nlog.setLevel('INFO')")
    cell("log.handlers = [logging.StreamHandler()]")
    for _ in range(2):
        shown = cell(f"Job(lambda key, line: log.info('saw %s', line)).run('in', {place})")
        assert shown.stderr == "saw a b\nsaw b c\n"


@pytest.mark.parametrize("place", PLACES)
def test_an_error_is_short_and_shows_the_users_line_and_the_record(cell, place):
    cell("def deep(n, line): return deep(n - 1, line) if n else int(line)")
    cell("def bad(key, line):\n print('before')\n yield deep(50, line), 1")
    shown = cell(f"Job(bad).run('in', {place})")
    assert len(shown.error.splitlines()) < 20
    for wanted in ("in:1: ValueError", "record: a b", "else int(line)", "Cell In["):
        assert wanted in shown.error
    assert (shown.stdout, shown.stderr) == ("before\n", "")


@pytest.mark.parametrize("place", PLACES)
def test_an_interrupt_stops_the_job_and_the_next_one_runs(cell, folder, place):
    sent = []

    def interrupt(shown):
        if shown.stdout and not sent:
            sent.append(cell.manager.interrupt_kernel())

    cell("def endless(key, line):\n print('begun')\n while True: time.sleep(0.01)")
    shown = cell(f"Job(endless).run('in', 'out', split_size=3, {place})", interrupt)
    assert shown.error == "KeyboardInterrupt: the job was stopped."
    assert names(folder) == ["in"]
    assert cell(f"len(Job().run('in', {place}))").text == "2"


def test_the_users_own_client_is_used_and_left_open(cell, scheduler):
    cell("client = Client(ADDRESS)")
    try:
        run = "dict(Job(lambda k, v: [(get_worker().scheduler.address, 1)], Sum()).run('in'))"
        assert cell(run).text == repr({scheduler: 2})
        assert cell("client.submit(abs, -3).result()").text == "3"
    finally:
        cell("client.close()")


@pytest.mark.parametrize("ending", ["shut down", pytest.param("killed", marks=pytest.mark.ci)])
def test_the_cluster_ends_with_the_kernel(here, ending, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(here))
    with started(here) as kernel:
        kernel(SETUP)
        run = "Job(lambda k, v: [(os.getpid(), 1)]).run([(0, 0)], workers=1)"
        worker = int(kernel(f"result = {run}; next(iter(result))[0]").text)
        process = psutil.Process(int(kernel("os.getpid()").text))
        children = process.children(recursive=True)
        assert worker in [child.pid for child in children]
        if ending == "killed":
            process.kill()
        else:
            assert list(here.glob("mr-dask-*"))
            kernel.manager.shutdown_kernel()
            assert not list(here.glob("mr-dask-*"))
        wait_until(lambda: not any(map(is_alive, children)))


@pytest.mark.ci
def test_a_kernel_with_a_cluster_of_its_own_leaves_no_result_behind(here):
    with started(here) as kernel:
        kernel(SETUP + "Client(n_workers=1, host='127.0.0.1', dashboard_address='127.0.0.1:0')")
        assert not kernel("result = Job().run([(0, 0)], scratch='.')").error
        assert list(here.glob("mr-dask-*"))
        kernel.manager.shutdown_kernel()
        assert not list(here.glob("mr-dask-*"))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
