import pytest

from tests.cluster.rig import Calm, Rig, Trial


@pytest.fixture(scope="session")
def calm(tmp_path_factory):
    return Calm.made_in(tmp_path_factory.mktemp("calm"))


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path / "rig") as rig:
        yield rig


@pytest.fixture
def trial(rig, calm, tmp_path):
    return Trial(rig, calm, tmp_path / "job")
