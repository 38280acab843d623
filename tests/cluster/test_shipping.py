"""The user's code travels with the job. The cluster here shares no import path with its clients."""

import importlib
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Client

from mr_dask import Job, JobFailed, Mapper
from tests.support import python, wait_until, write

SCRIPT = """
import importlib, sys
import beside
from kit.words import shout
from mr_dask import Job, Mapper

class Tag(Mapper):
    def map(self, key, line, context):
        import late
        from lazy.deep import leaf
        plugin = importlib.import_module("plugins." + context.conf["plugin"])
        side = context.file("side.txt").read_text()
        yield shout(line), (beside.TAG, late.tag(), leaf.Point().tag, plugin.TAG, side)

Job(Tag, files=["side.txt"], conf={"plugin": "one"}).main()
"""


def project(folder, tag):
    files = {
        "job.py": SCRIPT,
        "beside.py": f"TAG = 'beside{tag}'",
        "kit/__init__.py": "",
        "kit/words.py": "def shout(line):\n    from . import case\n    return case.up(line)",
        "kit/case.py": f"def up(line): return line.upper() + '{tag}'",
        "late.py": "def tag():\n    import later\n    return later.TAG",
        "later.py": f"TAG = 'later{tag}'",
        "lazy/__init__.py": "",
        "lazy/deep/__init__.py": "",
        "lazy/base.py": f"TAG = 'base{tag}'",
        "lazy/deep/leaf.py": (
            "import dataclasses\nfrom ..base import TAG\n"
            "@dataclasses.dataclass\nclass Point:\n    tag: 'str' = TAG"
        ),
        "plugins/one.py": f"TAG = 'one{tag}'",
        "side.txt": f"side{tag}",
        "in.txt": "hi\n",
    }
    for name, text in files.items():
        write(folder / name, text)
    return f"HI{tag}\tbeside{tag}\tlater{tag}\tbase{tag}\tone{tag}\tside{tag}\n"


def test_a_script_its_modules_and_its_files_travel_and_edits_are_seen(scheduler, tmp_path):
    for tag in ("1", "22"):
        expected = project(tmp_path, tag)
        done = python("job.py", "in.txt", "-", "--scheduler", scheduler, cwd=tmp_path)
        assert done.stdout == expected, done.stderr
    with Client(scheduler, set_as_default=False) as client:
        loaded = "{'beside', 'kit', 'late', 'lazy'} & set(__import__('sys').modules)"
        assert not any(client.run(eval, loaded).values())
        assert not client.run_on_scheduler(eval, loaded)


def lazy_job():
    def mapper(key, value):
        import shipped_lazily

        yield key, shipped_lazily.value()

    return Job(mapper)


@pytest.mark.parametrize("where", ["cluster", "threads", "processes"])
def test_one_session_sees_each_edit_of_a_module(scheduler, tmp_path, monkeypatch, where):
    monkeypatch.syspath_prepend(tmp_path)
    options = {"cluster": {"client": scheduler}, "threads": {}, "processes": {"workers": 2}}[where]
    for version in (1, 2):
        write(tmp_path / "shipped_lazily.py", f"def value(): return {version}")
        assert dict(lazy_job().run([(0, 0)], quiet=True, **options)) == {0: version}


def test_what_the_client_assigned_in_a_module_travels_until_the_module_is_edited(
    scheduler, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    text = (
        "import threading\nLOCK, UNSET, LIMIT = threading.Lock(), object(), {}\n"
        "def value(given=UNSET): return given is UNSET and LIMIT"
    )
    write(tmp_path / "shipped_lazily.py", text.format(1))
    importlib.import_module("shipped_lazily").LIMIT = 5
    try:
        for where in ({"workers": 0}, {"client": scheduler}):
            assert dict(lazy_job().run([(0, 0)], quiet=True, **where)) == {0: 5}
        write(tmp_path / "shipped_lazily.py", text.format(2))
        assert dict(lazy_job().run([(0, 0)], quiet=True, client=scheduler)) == {0: 2}
    finally:
        del sys.modules["shipped_lazily"]


def test_an_error_in_a_shipped_module_names_its_file_and_line(scheduler, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    module = write(tmp_path / "shipped_lazily.py", "def value():\n    return 1 / 0\n")
    with pytest.raises(JobFailed) as failure:
        lazy_job().run([(0, 0)], client=scheduler, quiet=True)
    assert f"{module}:2 in value\n            return 1 / 0" in str(failure.value)


TWIN = """
import pathlib, time
from mr_dask import Job

def mapper(key, line):
    import twin
    pathlib.Path(here, "began").touch()
    while not pathlib.Path(here, "..", "go").exists():
        time.sleep(0.02)
    time.sleep(0.05)
    import twin as again
    yield twin.TAG + again.TAG, 1

here = pathlib.Path.cwd()
Job(mapper).main()
"""


@pytest.mark.ci
def test_two_jobs_in_one_worker_keep_their_own_modules_of_one_name(rig, tmp_path):
    rig.start_scheduler().add_workers(1, threads=8)
    clients = {}
    for tag in "ab":
        for name, text in {"job.py": TWIN, "twin.py": f"TAG = {tag!r}", "in": "x\n" * 3}.items():
            write(tmp_path / tag / name, text)
        command = ["job.py", "in", "-", "--split-size", 2, "--scheduler", rig.address]
        clients[tag] = rig.start(*command, cwd=tmp_path / tag)
    with Client(rig.address, set_as_default=False) as client:

        def jobs_at_work():
            keys = [key for held in client.processing().values() for key in held]
            return {key[0] for key in keys if key[0].startswith("map-")}

        wait_until(lambda: len(jobs_at_work()) == 2, 60)
    (tmp_path / "go").touch()
    for tag, process in clients.items():
        assert process.wait(60) == 0
        assert (process.home / "out").read_text() == f"{tag}{tag}\t1\n" * 3


def test_a_class_from_a_notebook_cell_travels_and_can_be_defined_again(scheduler):
    cell = (
        "class Point:\n    def __init__(self): self.x = {}\n"
        "class Make(Mapper):\n    def map(self, key, value, context): yield key, Point()"
    )
    names = {"__name__": "__main__", "Mapper": Mapper}
    for x in (1, 2):
        exec(cell.format(x), names)
        ((_, point),) = Job(names["Make"]).run([(0, 0)], client=scheduler, quiet=True)
        assert (type(point), point.x) == (names["Point"], x)


def test_jobs_from_several_threads_do_not_mix(scheduler):
    def run(tag):
        job = Job(lambda key, value: [(key, tag)], reducers=2)
        return sorted(job.run([(n, 0) for n in range(9)], client=scheduler, quiet=True))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, "abc")) == [[(n, tag) for n in range(9)] for tag in "abc"]
