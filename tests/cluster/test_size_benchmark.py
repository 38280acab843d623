from dataclasses import replace

import pytest

from benchmarks import size
from tests.support import python

SMALL = size.Figures(500, 10, 1, 15, 100, 300, 0)


@pytest.mark.parametrize(
    ("change", "misses"),
    [
        ({}, 0),
        ({"seconds": 121}, 1),
        ({"worker_mb": 380}, 1),
        ({"restarts": 1}, 1),
        ({"client_mb": 400}, 2),
    ],
)
def test_each_missed_target_is_marked(change, misses):
    large = replace(SMALL, **{"size": 5000, "seconds": 100, **change})
    assert size.markdown({"sort_tenth": SMALL, "sort": large}).count("**missed**") == misses


@pytest.mark.ci
def test_every_row_runs_and_is_right_at_a_small_scale(tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    done = python("-m", "benchmarks.size", "--scale", 0.005, cwd=tmp_path, env=env, timeout=600)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("| 0 | met |") == len(size.ROWS)
