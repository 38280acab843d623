import pytest

from tests.cluster.chaos import chaos


@pytest.mark.ci
def test_seeded_faults_leave_the_output_whole_or_absent(tmp_path):
    chaos(tmp_path, range(8))
