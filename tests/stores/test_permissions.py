"""The modes and groups of what a job makes."""

import os
import struct

import pytest

from benchmarks import hadoop
from mr_dask import Job, storage
from mr_dask.cli.fs import main as fs
from mr_dask.errors import JobRefused
from mr_dask.storage.umask import hdfs_umask
from tests.stores.files import NEW, OLD, load, prepared, save
from tests.support import run, write

UMASK = "fs.permissions.umask-mode"


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(params=["disk", pytest.param("hdfs", marks=pytest.mark.ci)])
def home(request):
    """An empty folder on each store that has modes."""
    return request.getfixturevalue(request.param)


def mode(url):
    return storage.status(url).mode & 0o777


def test_a_private_folder_has_ordinary_parents_and_a_name_of_its_own(home):
    storage.make_private_folder(f"{home}/a/b")
    assert (mode(f"{home}/a"), mode(f"{home}/a/b")) == (0o755, 0o700)
    with pytest.raises(FileExistsError):
        storage.make_private_folder(f"{home}/a")


@pytest.mark.parametrize(
    ("parent", "umask", "expected"),
    [
        (0o2775, 0o002, 0o770),
        (0o2775, 0o022, 0o700),
        (0o2755, 0o002, 0o700),
        (0o0775, 0o002, 0o700),
        (0o1777, 0o000, 0o700),
    ],
    ids=oct,
)
def test_a_group_enters_a_private_folder_only_where_it_is_set_up_to(disk, parent, umask, expected):
    os.chmod(disk, parent)
    os.umask(umask)
    storage.make_private_folder(f"{disk}/own")
    assert mode(f"{disk}/own") == expected


def modes(folder):
    found = {storage.basename(one.url): one.mode & 0o777 for one in storage.listing(folder)}
    return {".": mode(folder), **found}


def change(url, mode, **others):
    storage.set_permissions(storage.status(url), storage.Permissions(mode, **others))


def permissions(folder):
    """Those of a folder, and of each of its files."""
    return [storage.permissions(one) for one in (storage.status(folder), *storage.listing(folder))]


@pytest.mark.parametrize("apart", [False, True], ids=["beside", "scratch"])
def test_all_that_a_running_job_writes_is_in_private_folders(home, apart):
    def reducer(key, values):
        yield from ((name, found) for name, found in modes(home).items() if "mr-dask" in name)

    save(home, {"side": b"secret"})
    job = Job(reducer=reducer, files=[f"{home}/side"])
    seen = dict(run(job, [(1, 2)], f"{home}/out", scratch=home if apart else None))
    assert list(seen.values()) == [0o700] * (1 + apart)
    assert modes(f"{home}/out") == {".": 0o755, "_SUCCESS": 0o644, "part-r-00000": 0o644}


@pytest.mark.parametrize("umask", [0o002, 0o027, 0o077], ids=oct)
def test_an_output_has_the_clients_umask_whatever_the_workers_have(disk, scheduler, umask):
    os.umask(umask)
    Job().run([(1, 2)], f"{disk}/out", client=scheduler, quiet=True)
    file = 0o666 & ~umask
    assert modes(f"{disk}/out") == {".": 0o777 & ~umask, "_SUCCESS": file, "part-r-00000": file}


@pytest.mark.parametrize(("folder", "file"), [(0o700, 0o644), (0o755, 0o600), (0o775, 0o664)])
def test_overwrite_keeps_the_modes_of_the_folder_and_its_parts(home, folder, file):
    run(Job(), [(1, 2)], out := f"{home}/out")
    change(out, folder)
    change(f"{out}/part-r-00000", file)
    run(Job(reducers=2), [(1, 3)], out, overwrite=True)
    assert modes(out) == {
        ".": folder,
        "_SUCCESS": 0o644,
        "part-r-00000": file,
        "part-r-00001": file,
    }


def test_a_new_file_is_as_private_as_the_old_ones_of_its_kind(disk):
    old = {"_SUCCESS": 0o644, "part-r-00000": 0o644, "pay-m-00000": 0o640, "pay-m-00001": 0o600}
    for name, given in old.items():
        os.chmod(f"{save(f'{disk}/out', {name: b''})}/{name}", given)
    new = {"part-r-00001": 0o644, "pay-m-00000": 0o640, "pay-m-00002": 0o600, "x-m-00000": 0o600}
    with prepared(f"{disk}/out", dict.fromkeys(new, b""), overwrite=True) as publish:
        publish()
    assert modes(f"{disk}/out") == {".": 0o755, "_SUCCESS": 0o644, **new}


def test_an_output_stays_private_if_another_job_has_just_moved_it_aside(disk):
    os.chmod(out := save(f"{disk}/out", OLD), 0o700)
    with prepared(out, NEW, overwrite=True) as publish:
        os.rename(out, f"{disk}/aside")
        publish()
    assert mode(out) == 0o700


@pytest.mark.ci
def test_overwrite_keeps_the_owner_the_group_and_an_acl(home):
    out = f"{home}/out"
    if storage.is_local(home):
        # Linux's form of `user::rwx,user:4244:r-x,group::---,mask::r-x,other::---`.
        entries = [(1, 7, -1), (2, 5, 4244), (4, 0, -1), (16, 5, -1), (32, 0, -1)]
        packed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *one) for one in entries)
        wanted = storage.Permissions(0o750, 4242, 4243, {"system.posix_acl_access": packed})
    else:
        acl = {"access:user:bob": "r-x", "access:group:": "---"}
        wanted = storage.Permissions(0o750, "ann", "sales", acl)
    run(Job(), [(1, 2)], out)
    for url in (out, f"{out}/_SUCCESS", f"{out}/part-r-00000"):
        storage.set_permissions(storage.status(url), wanted)
    assert list(run(Job(reducers=2), [(1, 3)], out, overwrite=True)) == [(1, 3)]
    assert permissions(out) == [wanted] * 4


@pytest.mark.ci
def test_a_group_that_the_user_cannot_give_is_refused_unless_it_makes_no_difference(
    hdfs, monkeypatch
):
    change(hdfs, 0o777)
    for name, folder in [("open", 0o755), ("closed", 0o750)]:
        change(save(f"{hdfs}/{name}", OLD), folder, owner="ann", group="sales")
    monkeypatch.setenv("HADOOP_USER_NAME", "ann")
    assert list(run(Job(), [(1, 3)], f"{hdfs}/open", overwrite=True)) == [(1, 3)]
    with pytest.raises(JobRefused, match="its group sales would lose it"):
        run(Job(lambda key, value: 1 / 0), [(1, 3)], f"{hdfs}/closed", overwrite=True)
    assert load(f"{hdfs}/closed") == OLD and storage.names(hdfs) == ["closed", "open"]


@pytest.mark.ci
def test_overwrite_works_on_an_hdfs_without_acls():
    with hadoop.hdfs(conf={"dfs.namenode.acls.enabled": "false"}) as url:
        change(save(f"{url}/out", OLD), 0o700)
        run(Job(), [(1, 3)], f"{url}/out", overwrite=True)
        assert mode(f"{url}/out") == 0o700


@pytest.mark.ci
@pytest.mark.parametrize("file", ["core-site.xml", "hdfs-site.xml"])
def test_on_hdfs_the_sites_umask_applies_to_jobs_and_commands(hdfs, tmp_path, monkeypatch, file):
    setting = f"<property><name>{UMASK}</name><value>027</value></property>"
    write(tmp_path / file, f"<configuration>{setting}</configuration>")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    run(Job(), [(1, 2)], f"{hdfs}/a/out")
    assert fs(["-touchz", f"{hdfs}/b"]) == fs(["-D", f"{UMASK}=002", "-mkdir", f"{hdfs}/c"]) == 0
    assert modes(hdfs) == {".": 0o755, "a": 0o750, "b": 0o640, "c": 0o775}
    assert modes(f"{hdfs}/a/out") == {".": 0o750, "_SUCCESS": 0o640, "part-r-00000": 0o640}


@pytest.mark.parametrize("value", ["", "8", "1777", "u=rwz", 0o27])
def test_a_umask_that_cannot_be_read_is_refused_by_name(value):
    with storage.hdfs_umask_from({UMASK: value}), pytest.raises(JobRefused, match=UMASK):
        hdfs_umask({})


@pytest.mark.ci
def test_on_hdfs_a_jobs_own_umask_applies_whatever_its_workers_have(hdfs):
    Job(conf={UMASK: "007"}).run([(1, 2)], f"{hdfs}/a/out", workers=1, quiet=True)
    assert mode(f"{hdfs}/a") == 0o770
    assert modes(f"{hdfs}/a/out") == {".": 0o770, "_SUCCESS": 0o660, "part-r-00000": 0o660}
