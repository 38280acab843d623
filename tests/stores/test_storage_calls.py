import errno
import os
import random
from pathlib import Path

import pytest

from mr_dask import Job, JobFailed, storage
from tests.stores.files import load, save
from tests.support import run

ODD_NAMES = ["a[1]", "a*", "a?", "a{1,2}", "a#1", "a%31", "a 1+", "größe 数据", "a?versionId=1"]


def test_every_call_takes_a_name_literally(store):
    neighbours = {"a1/f": b"1", "a/f": b"2", "a[1]x/f": b"3"}
    save(store, neighbours)
    for name in ODD_NAMES:
        folder = storage.join(store, name)
        assert storage.entry(folder) is None
        storage.remove(folder)
        save(folder, {name: b"content"})
        assert [entry.url for entry in storage.entries(folder)] == [f"{folder}/{name}"]
        assert storage.read_range(f"{folder}/{name}", 1, 4) == b"ont"
        storage.copy(folder, f"{folder}.copy")
        storage.rename(f"{folder}.copy", f"{folder}.moved")
        assert load(f"{folder}.moved") == {name: b"content"}
        storage.remove(folder)
        storage.remove(f"{folder}.moved")
    assert load(store) == neighbours


def test_a_job_reads_and_overwrites_folders_with_odd_names(store):
    neighbours = {"out1/_SUCCESS": b"", "in1 é/a": b"no\n"}
    save(store, {**neighbours, "in[1] é/ü*": b"yes\n"})
    job = Job(mapper=lambda key, line: [(line, 1)])
    for _ in range(2):
        run(job, f"{store}/in[1] é", f"{store}/out[1]", overwrite=True, scratch=f"{store}/*")
    storage.remove(f"{store}/in[1] é")
    written = {"out[1]/_SUCCESS": b"", "out[1]/part-r-00000": b"yes\t1\n"}
    assert load(store) == neighbours | written


def test_a_name_that_is_not_utf8_works_or_is_refused_by_name(store):
    name = os.fsdecode(b"caf\xe9")
    if store.startswith(("s3:", "hdfs:")):
        with pytest.raises(JobFailed, match=r"caf.*not UTF-8"):
            run(Job(), save(store, {"in": b"a\n"}), f"{store}/{name}")
    else:
        save(store, {f"{name}/{name}": b"a\n"})
        assert list(run(Job(), f"{store}/{name}", f"{store}/{name}.out")) == [(0, "a")]


def test_a_stream_gives_what_a_local_file_would(store):
    rng = random.Random(1)
    data = rng.randbytes(17 * 2**20 + 5)
    with storage.open_file(url := f"{store}/file", "wb") as file:
        while file.tell() < len(data):
            file.write(memoryview(data)[file.tell() :][: rng.choice([0, 1, 5000, 9 * 2**20])])
    with storage.open_file(url) as file:
        assert file.seek(-5, os.SEEK_END) == len(data) - 5
        for _ in range(30):
            at = rng.choice([file.tell(), rng.randrange(len(data)), len(data) - 3, len(data) + 9])
            size = rng.choice([0, 1, 70_000, 3 * 2**20])
            file.seek(at)
            assert file.read(size) == data[at : at + size]
            assert storage.read_range(url, at, at + size) == data[at : at + size]
        file.seek(0)
        assert file.readline() + file.read() == data
    assert load(save(f"{store}/small", {"empty": b""})) == {"empty": b""}


def test_a_rename_never_lands_in_or_on_what_exists(store):
    files = {"a/f": b"a", "b/g": b"b", "file": b"c"}
    save(store, files)
    for source, target in [("a", "b"), ("a/f", "b/g"), ("a/f", "b"), ("a", "file")]:
        with pytest.raises(FileExistsError):
            storage.rename(f"{store}/{source}", f"{store}/{target}")
    storage.remove_empty(f"{store}/a")
    assert load(store) == files


def test_a_missing_file_is_an_error_that_lasts_and_names_it(store):
    with pytest.raises(FileNotFoundError) as caught, storage.open_file(f"{store}/nope") as file:
        file.read()
    assert storage.lasts(caught.value) and caught.value.filename.endswith("/nope")
    assert "\n" not in str(caught.value)


def test_removing_a_link_keeps_what_it_leads_to(disk):
    save(disk, {"real/f": b"1", "sub/g": b"2"})
    os.symlink(f"{disk}/real", f"{disk}/link")
    os.symlink(f"{disk}/real", f"{disk}/sub/link")
    storage.remove(storage.absolute(f"{disk}/sub/../link/"))
    storage.remove(f"{disk}/sub")
    assert load(disk) == {"real/f": b"1"}


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@bucket/in",
        "s3a://key:12/hun@ter2@bucket/in",
        "ftp://me:hunter2@127.0.0.1:1/in",
        "zip://a::sftp://me:hun/ter2@127.0.0.1:1/in.zip",
    ],
)
def test_a_password_in_a_url_is_refused_and_never_shown(url, disk):
    save(disk, {"in": b"a\n"})
    for inputs, output, options in [
        (url, None, {}),
        (disk, url, {}),
        (disk, None, {"scratch": url}),
    ]:
        with pytest.raises(JobFailed, match="holds a password") as caught:
            run(Job(), inputs, output, **options)
        assert "hun" not in str(caught.value) and "ter2" not in str(caught.value)


def test_a_url_that_went_through_pathlib_is_not_taken_for_a_local_folder(here):
    with pytest.raises(JobFailed, match="pathlib"):
        run(Job(), save(str(here), {"in": b"a\n"}), Path("s3://bucket/out"))


def test_any_exception_of_a_store_becomes_one_that_tasks_try_again(other, monkeypatch):
    from fsspec.implementations.local import LocalFileSystem

    save(other, {"in": b"a\n"})
    real, faults = LocalFileSystem.cat_file, [RuntimeError("at ftp://me:hunter2@host/a")] * 2

    def cat_file(*args, **options):
        if faults:
            raise faults.pop()
        return real(*args, **options)

    monkeypatch.setattr(LocalFileSystem, "cat_file", cat_file)
    with pytest.raises(OSError, match="at ftp://host/a") as caught:
        storage.read_range(f"{other}/in", 0, 1)
    assert caught.value.errno == errno.EIO
    assert list(run(Job(), f"{other}/in")) == [(0, "a")] and not faults
