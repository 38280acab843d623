"""What can be tried of Windows on any system: its rules for paths, and its errors."""

import errno
import ntpath
import os
from types import SimpleNamespace

import pytest

from mr_dask import Job, storage
from mr_dask.storage import urls
from tests.stores.files import save
from tests.support import run


@pytest.fixture
def windows(monkeypatch):
    stand_in = SimpleNamespace(path=ntpath, sep="\\", fspath=os.fspath)
    for module in (storage, urls):
        monkeypatch.setattr(module, "os", stand_in)


@pytest.mark.parametrize(
    "typed",
    ["file:///C:/x/y", "file:/C:/x/y", "file://C:/x/y", "file://localhost/C:/x/y", "C:\\x\\y\\"],
)
def test_a_path_keeps_its_drive(windows, typed):
    assert storage.absolute(typed) == "C:/x/y"


@pytest.mark.skipif(os.name == "nt", reason="the other systems' reading")
def test_elsewhere_a_drive_is_an_ordinary_name():
    assert storage.absolute("file:///C:/x") == "/C:/x"


@pytest.mark.parametrize(
    ("typed", "root"), [("C:\\x", "C:/"), (r"\\host\share\x", "//host/share/")]
)
def test_a_drive_or_a_share_is_a_root(windows, typed, root):
    url = storage.absolute(typed)
    assert storage.parent(url) == storage.parent(root) == root
    assert storage.join(root, "x") == url
    with pytest.raises(PermissionError, match="root of a store"):
        storage.remove(root)


def test_a_folder_holds_its_files_in_any_case(windows):
    assert storage.is_within("c:/OUT/part-0", "C:/out")
    assert not storage.is_within("C:/output/part-0", "C:/out")


def test_a_glob_works_where_a_star_is_an_invalid_name(disk, monkeypatch):
    def stat(path, *arguments, real=os.stat, **options):
        if "*" in str(path):
            error = OSError(errno.EINVAL, "The filename syntax is incorrect", path)
            error.winerror = 123
            raise error
        return real(path, *arguments, **options)

    save(disk, {"a/1.txt": b"one\n", "a/2.csv": b"two\n"})
    monkeypatch.setattr(os, "stat", stat)
    assert list(run(Job(), f"{disk}/*/*.txt")) == [(0, "one")]
