import pytest
from hypothesis import HealthCheck, settings

from benchmarks.cluster import dask_cluster

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty folder as the current one."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """The address of a real scheduler with two worker processes."""
    with dask_cluster(tmp_path_factory.mktemp("cluster")) as address:
        yield address
