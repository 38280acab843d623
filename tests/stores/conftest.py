import secrets

import pytest

from benchmarks import hadoop, seaweed
from mr_dask import storage


@pytest.fixture(scope="session")
def hdfs_server():
    conf = {
        "dfs.blocksize": 2**20,  # Files of a few megabytes then cross the borders of blocks.
        "dfs.namenode.file.close.num-committed-allowed": 1,  # Or most closes wait half a second.
        "fs.trash.interval": 60,
    }
    with hadoop.hdfs(conf=conf) as url:
        yield url


@pytest.fixture(scope="session")
def s3_server():
    with seaweed.s3() as environment:
        yield environment


@pytest.fixture
def hdfs(hdfs_server):
    """An empty folder on a real HDFS."""
    storage.make_folder(folder := f"{hdfs_server}/{secrets.token_hex(4)}")
    return folder


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An empty folder on a real S3 server."""
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    storage.make_folder(folder := f"s3://bucket/{secrets.token_hex(4)}")
    return folder


@pytest.fixture
def disk(tmp_path):
    (tmp_path / "store").mkdir()
    return str(tmp_path / "store")


@pytest.fixture
def other(disk):
    """The disk through fsspec, which is how any store without a rename is reached."""
    return f"local://{disk}"


@pytest.fixture(
    params=["disk", "other", *(pytest.param(name, marks=pytest.mark.ci) for name in ("hdfs", "s3"))]
)
def store(request):
    """An empty folder on each kind of store."""
    return request.getfixturevalue(request.param)
