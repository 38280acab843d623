"""The modes and groups of what a job makes."""

import os

import pytest

from mr_dask import storage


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
