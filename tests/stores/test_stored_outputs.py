"""Output folders of format version 1 stay readable and can be overwritten.

Each folder in `stored_1` holds `PAIRS` in its parts, and again in the side output `copies`.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from mr_dask import Input, Job
from tests.support import names, run

PAIRS = [("007", 1), ("NA", 2), ("小明", 3)]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("stored_1"), tmp_path / "stored")


@pytest.mark.parametrize("output", ["part", "copies"])
@pytest.mark.parametrize("kind", ["text", "gzip"])
def test_text_opens_in_a_job_and_in_pandas(stored, kind, output):
    result = run(Job(), Input(f"{stored}/{kind}/{output}-*", format="keyvalue"))
    assert [(key, int(value)) for key, value in result] == PAIRS
    as_written = {"sep": "\t", "header": None, "dtype": {0: str}, "keep_default_na": False}
    frame = pd.concat(pd.read_csv(part, **as_written) for part in stored.glob(f"{kind}/{output}-*"))
    assert sorted(frame.itertuples(index=False, name=None)) == PAIRS


def test_parquet_opens_in_a_job_and_in_pandas(stored):
    job = Job(lambda _, row: [tuple(row.values())], input_format="parquet")
    assert list(run(job, stored / "parquet")) == PAIRS
    for path in ("parquet", "parquet/_copies-m-00000.parquet"):
        assert sorted(pd.read_parquet(stored / path).itertuples(index=False, name=None)) == PAIRS


@pytest.mark.parametrize("kind", ["text", "gzip", "parquet"])
def test_each_can_be_overwritten(stored, kind):
    assert list(run(Job(), [("a", 1)], stored / kind, overwrite=True)) == [("a", 1)]
    assert names(stored / kind) == ["_SUCCESS", "part-r-00000"]
