"""Output is all or nothing, on every kind of store."""

import errno
import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from mr_dask import Job, JobFailed, storage
from mr_dask.errors import JobRefused
from mr_dask.run import claim
from mr_dask.run.commit import Commit
from tests.stores.files import NEW, OLD, load, prepared, save
from tests.support import python, run


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("mr_dask.tasks.attempt._STORAGE_WAITS", (0, 0, 0))
    monkeypatch.setattr(claim, "LEASE_SECONDS", 0.02)


def inside(folder, files):
    return {f"{folder}/{name}": data for name, data in files.items()}


def breaking(monkeypatch, at, error, for_good):
    """Make the store's call number `at` fail, and with `for_good` all later ones."""
    calls, real, struck = itertools.count(), storage.store_of, []

    def store_of(url):
        counted = threading.current_thread().name != "claim"
        if (counted and next(calls) == at) or (for_good and struck):
            struck.append(url)
            raise error
        return real(url)

    monkeypatch.setattr(storage, "store_of", store_of)
    return struck


def steps(store):
    return itertools.count(0, 1 if store.startswith(("/", "local:")) else 5)


@pytest.mark.parametrize("before", [{}, OLD], ids=["new", "overwrite"])
@pytest.mark.parametrize("error", [OSError(errno.EIO, "broken"), KeyboardInterrupt()], ids=repr)
def test_a_commit_that_fails_at_any_step_leaves_all_as_it_was(store, before, error, monkeypatch):
    for at in steps(store):
        home = save(f"{store}/{at}", {"keep": b"", **inside("out", before)})
        done = False
        with (
            suppress(type(error), JobFailed),
            prepared(f"{home}/out", NEW, bool(before)) as publish,
            monkeypatch.context() as patch,
        ):
            struck = breaking(patch, at, error, for_good=False)
            publish()
            done = True
        # Once `_SUCCESS` is there, only the claim is left to remove.
        left = {name: data for name, data in load(home).items() if "_COMMITTING" not in name}
        whole = left == {"keep": b"", **inside("out", NEW)}
        if at and isinstance(error, OSError) and store.startswith(("/", "hdfs:")):
            assert done, at  # An error that passes must not cost a finished job.
        if done or (whole and isinstance(error, KeyboardInterrupt)):
            assert whole, at
        else:
            assert load(home) == {"keep": b"", **inside("out", before)}, at
        if not struck:
            break
    assert at > 5


@pytest.mark.parametrize("before", [{}, OLD], ids=["new", "overwrite"])
def test_a_client_cut_off_at_any_step_loses_nothing_and_blocks_nobody(store, before, monkeypatch):
    for at in steps(store):
        home = save(f"{store}/{at}", inside("out", before))
        with (
            monkeypatch.context() as patch,
            suppress(OSError, JobFailed),
            prepared(f"{home}/out", NEW, bool(before)) as publish,
        ):
            struck = breaking(patch, at, OSError(errno.EIO, "gone"), for_good=True)
            publish()
        left = {name: data for name, data in load(f"{home}/out").items() if "_COMM" not in name}
        if "_SUCCESS" in left:
            assert left in (before, NEW), at
        elif before:
            (hidden,) = storage.names(home, ".out.mr-dask-")
            assert load(f"{home}/{hidden}/old") == before, at
        last = {"_SUCCESS": b"", "part-r-00003": b"last"}
        with prepared(f"{home}/out", last, overwrite="_SUCCESS" in left) as publish:
            publish()
        assert load(f"{home}/out") == last, at
        if not struck:
            break
    assert at > 5


@pytest.mark.parametrize("gone", ["out", "out/part-r-00000"])
def test_an_output_that_goes_just_after_its_commit_is_a_clear_error(disk, gone, monkeypatch):
    def publish(*arguments, real=Commit.publish):
        real(*arguments)
        storage.remove(f"{disk}/{gone}")

    monkeypatch.setattr(Commit, "publish", publish)
    with pytest.raises(JobFailed, match="whole, but cannot list it now"):
        run(Job(), [(1, 2)], f"{disk}/out")


KILLED = """
import os, signal, sys
from mr_dask import Job, storage

def dying(action):
    def act(source, target):
        if target.endswith("part-r-00001"):
            os.kill(os.getpid(), signal.SIGKILL)
        action(source, target)
    return act

storage.rename, storage.copy_file = dying(storage.rename), dying(storage.copy_file)
Job(reducers=3).run(sys.argv[1], sys.argv[2], scratch=sys.argv[3], workers=0)
"""


def test_the_run_after_a_killed_one_succeeds_and_names_what_is_left(store, tmp_path, capsys):
    save(store, {"in": b"a\nb\n"})
    paths, scratch = (f"{store}/in", f"{store}/out"), f"{store}/scratch"
    assert python("-c", KILLED, *paths, scratch, cwd=tmp_path).returncode == -9
    assert "_SUCCESS" not in load(f"{store}/out")
    left = storage.names(store, ".out") + [f"scratch/{name}" for name in storage.names(scratch)]
    with pytest.raises(JobFailed, match="ZeroDivisionError"):
        Job(lambda key, line: 1 / 0).run(*paths, scratch=scratch, workers=0)
    result = run(Job(), *paths, scratch=scratch)
    assert load(f"{store}/out") == {"_SUCCESS": b"", "part-r-00000": b"0\ta\n2\tb\n"}
    for said in (capsys.readouterr().err, " ".join(result.notes)):
        assert [name in said for name in left] == [True, True]


@pytest.mark.parametrize("before", [{}, OLD], ids=["new", "overwrite"])
def test_of_racing_jobs_one_wins_whole(store, before, monkeypatch):
    monkeypatch.setattr(claim, "LEASE_SECONDS", 3)

    def files(who):
        return {"_SUCCESS": b"", **{f"part-r-0000{i}": b"%d" % who for i in range(who + 1)}}

    def race(who):
        with suppress(JobFailed), prepared(f"{home}/out", files(who), bool(before)) as publish:
            start.wait(60)
            publish()
            return files(who)
        return None

    for number in range(3):
        home, start = save(f"{store}/{number}", inside("out", before)), threading.Barrier(4)
        with ThreadPoolExecutor(4) as pool:
            winners = [inside("out", won) for won in pool.map(race, range(4)) if won]
        assert load(home) in winners
        assert before or len(winners) == 1


@pytest.mark.parametrize("beating", [True, False])
def test_a_slow_commit_is_waited_for_and_a_stalled_one_cannot_come_back(
    other, beating, monkeypatch
):
    monkeypatch.setattr(claim, "LEASE_SECONDS", 0.6)
    if not beating:
        monkeypatch.setattr(claim.Claim, "_keep_alive", lambda self: None)
    real, stalled, rival_done = storage.copy_file, threading.Event(), threading.Event()

    def copy_file(source, target):
        if target.endswith("part-r-00001"):
            stalled.set()
            time.sleep(1) if beating else rival_done.wait(60)
        real(source, target)

    def commit(files):
        with suppress(JobFailed), prepared(f"{other}/out", files) as publish:
            publish()
            return True
        return False

    monkeypatch.setattr(storage, "copy_file", copy_file)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(commit, NEW)
        stalled.wait(60)
        second = commit(OLD)
        rival_done.set()
        assert (first.result(), second) == (beating, not beating)
    assert load(other) == inside("out", NEW if beating else OLD)


@pytest.mark.parametrize(
    ("held", "reason"),
    [
        ({"out": b"mine"}, "not a folder"),
        ({"out/part-r-00000": b"mine"}, "no _SUCCESS"),
        ({"out/_SUCCESS": b"", "out/notes.txt": b"mine"}, "notes.txt"),
        ({"out/_SUCCESS": b"", "out/part-r-00000/x": b"mine"}, "no job wrote"),
        ({"out/_COMMITTING-1": b"", "out/notes.txt": b"mine"}, "notes.txt"),
    ],
)
def test_overwrite_refuses_what_no_job_wrote_before_any_work(store, held, reason):
    save(store, {"in": b"a\n", **held})
    with pytest.raises(JobRefused, match=reason):
        run(Job(mapper=lambda key, line: 1 / 0), f"{store}/in", f"{store}/out", overwrite=True)
    assert load(store) == {"in": b"a\n", **held}


def test_an_output_is_kept_without_overwrite_or_when_it_holds_the_input(store):
    save(store, inside("out", OLD) | {"in": b"a\n"})
    with pytest.raises(JobRefused, match="already exists"):
        run(Job(), f"{store}/in", f"{store}/out")
    alias = store.replace("s3://", "s3a://").replace("127.0.0.1", "localhost")
    with pytest.raises(JobRefused, match="holds the input"):
        run(Job(), f"{alias}/out/part-*", f"{store}/out", overwrite=True)
    with pytest.raises(JobRefused, match="scratch folder lies in the output"):
        run(Job(), f"{store}/in", f"{store}/out", overwrite=True, scratch=f"{store}/out")
    assert load(f"{store}/out") == OLD


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_folder_that_appears_during_the_job_is_kept(store, overwrite):
    with pytest.raises(JobFailed, match="appeared"), prepared(f"{store}/out", NEW, overwrite) as go:
        save(store, {"out/mine": b"1"})
        go()
    assert load(store) == {"out/mine": b"1"}


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_job_that_fails_takes_away_the_folders_that_it_made(store, error):
    def mapper(key, line):
        raise error

    save(store, {"in": b"a\n"})
    storage.make_folder(f"{store}/empty")
    with pytest.raises((JobFailed, KeyboardInterrupt)):
        run(Job(mapper=mapper), f"{store}/in", f"{store}/empty/a/b/out", scratch=f"{store}/c/d")
    assert load(store) == {"in": b"a\n", "empty": None}


def test_an_output_that_is_a_link_is_replaced_where_it_leads(disk):
    save(disk, inside("real", OLD) | {"in": b"a\n"})
    os.symlink("real", f"{disk}/out")
    os.symlink("real/part-r-00000", f"{disk}/alias")
    with pytest.raises(JobRefused, match="holds the input"):
        run(Job(), f"{disk}/alias", f"{disk}/out", overwrite=True)
    run(Job(), f"{disk}/in", f"{disk}/out", overwrite=True)
    assert os.path.islink(f"{disk}/out")
    assert load(f"{disk}/real") == {"_SUCCESS": b"", "part-r-00000": b"0\ta\n"}


def test_a_broken_link_or_a_file_in_the_way_is_refused(disk):
    save(disk, {"in": b"a\n"})
    os.symlink("nowhere", f"{disk}/out")
    for output, reason in [("out", "not a folder"), ("in/out", "Cannot write in")]:
        with pytest.raises(JobRefused, match=reason):
            run(Job(), f"{disk}/in", f"{disk}/{output}", overwrite=True)
    assert sorted(os.listdir(disk)) == ["in", "out"]


def test_a_third_job_that_moves_the_winner_aside_leaves_the_loser_nothing_to_keep(
    tmp_path, monkeypatch
):
    out, aside = save(f"{tmp_path}/out", OLD), f"{tmp_path}/aside"
    rename, entry = storage.rename, storage.entry

    def losing(source, target):
        if target == out:
            save(out, NEW)
            monkeypatch.setattr(storage, "entry", overtaken)
        rename(source, target)

    def overtaken(url):
        if url == f"{out}/_SUCCESS" and os.path.exists(out):
            os.rename(out, aside)
        return entry(url)

    monkeypatch.setattr(storage, "rename", losing)
    with pytest.raises(JobFailed, match="appeared or changed"), prepared(out, NEW, True) as publish:
        publish()
    assert os.listdir(tmp_path) == ["aside"]


CLUTTER = [
    *(".DS_Store", "._.DS_Store", "Thumbs.db", "Desktop.ini", "._part-r-00000", "._SUCCESS.crc"),
    *(".part-r-00007.crc", ".ipynb_checkpoints/part-r-00000-checkpoint"),
    ".ipynb_checkpoints/_skipped-checkpoint.jsonl",
]


def test_overwrite_takes_away_what_viewers_and_hadoop_left_beside_the_parts(store):
    save(store, inside("out", OLD | dict.fromkeys(CLUTTER, b"x")))
    with prepared(f"{store}/out", NEW, overwrite=True) as publish:
        publish()
    assert load(store) == inside("out", NEW)


@pytest.mark.parametrize(
    "name",
    [
        *(".env", "._notes.txt", ".notes.crc", "sums.crc", ".DS_Store/mine"),
        *(".ipynb_checkpoints/study-checkpoint.ipynb", ".ipynb_checkpoints/part-r-00000"),
    ],
)
def test_overwrite_keeps_a_users_file_that_only_looks_like_clutter(disk, name):
    save(disk, before := inside("out", OLD | {name: b"mine"}))
    with pytest.raises(JobRefused, match="no job wrote"):
        run(Job(), [(1, 2)], f"{disk}/out", overwrite=True)
    assert load(disk) == before
