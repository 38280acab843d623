"""Nothing is unpickled unless it is the very bytes that a task reported."""

import os
import pickle
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from mr_dask import Job, JobFailed, Reducer
from tests.support import run

VALUE = {"x" * 300}


class Touch:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def rewrite(path, change):
    """As another member of a shared folder's group could, keeping the size and the time."""
    before, data = path.stat(), path.read_bytes()
    path.write_bytes(changed := change(data))
    assert changed != data and len(changed) == len(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def with_other_pickle(data):
    at, other = data.index(b"\x80\x05"), pickle.dumps(Touch())
    return data[:at] + other + data[at + len(other) :]


def with_pickled_column(data):
    column, sink = pa.array([pickle.dumps(Touch())], pa.large_binary()), pa.BufferOutputStream()
    batch = pa.record_batch([column, column], ["key", "value"])
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write(batch)
    return sink.getvalue().to_pybytes().ljust(len(data), b"\0")


@pytest.mark.parametrize(
    ("value", "change"), [(VALUE, with_other_pickle), ("x" * 2000, with_pickled_column)]
)
def test_a_changed_temporary_result_is_refused(here, value, change):
    result = run(Job(), [("a", value)])
    rewrite(Path(result.parts[0]), change)
    for read in (list, lambda result: run(Job(), result)):
        with pytest.raises(JobFailed, match="is not as its task wrote it"):
            read(result)
    assert not Path("unpickled").exists()


def test_changed_map_output_is_refused(here):
    class Meddles(Reducer):
        def setup(self, context):
            for file in Path("scratch").rglob("map-*"):
                rewrite(file, with_other_pickle)

    with pytest.raises(JobFailed, match="is not as its task wrote it"):
        run(Job(reducer=Meddles), [("a", VALUE)] * 9, scratch="scratch", memory_budget=1000)
    assert not Path("unpickled").exists()


def test_a_frame_that_looks_like_our_pickles_stays_data(here):
    data = pickle.dumps(Touch())
    column = pd.Series([data], dtype=pd.ArrowDtype(pa.large_binary()))
    frame = pd.DataFrame({"\x01class dict": [1], "a": column})
    assert list(run(Job(), frame)) == [(0, {"\x01class dict": 1, "a": data})]
    assert not Path("unpickled").exists()
