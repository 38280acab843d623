"""Parquet files of other programs arrive as the data that they hold."""

import pickle
import random
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from mr_dask import Input, Job, JobFailed, Mapper
from tests.support import run, write

COPY = Job(reducers=0)
NO_END = datetime(9999, 12, 31)
JULIAN_DAY_OF_1970, DAY = 2_440_588, 86_400 * 10**9
MARK = "\x01class dict"


def rows(path, job=COPY, recursive=False, **options):
    source = Input(path, format="parquet", **options)
    return [row for _, row in run(job, source, recursive=recursive)]


def write_int96(table, path="in", **options):
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False, **options)


def write_raw_int96(moments, writer):
    """A file with these (days since 1970, nanoseconds), as the program `writer` stores them."""

    def stored(day, nanoseconds):
        time = nanoseconds.to_bytes(8, "little", signed=True)
        return time + (JULIAN_DAY_OF_1970 + day).to_bytes(4, "little")

    stand_ins = [1_234_567_890 + number for number in range(len(moments))]
    table = pa.table({"at": pa.array(stand_ins, pa.timestamp("ns"))})
    write_int96(table, compression="none", use_dictionary=False)
    data = Path("in").read_bytes().replace(b"parquet-cpp", writer.ljust(11).encode())
    for stand_in, moment in zip(stand_ins, moments, strict=True):
        data = data.replace(stored(0, stand_in), stored(*moment))
    Path("in").write_bytes(data)


def days(moment):
    return (moment - datetime(1970, 1, 1)).days


def test_int96_timestamps_of_any_year_arrive_unchanged_at_any_depth(here):
    draw = random.Random(0)
    moments = [datetime.min, datetime.max, NO_END, None, datetime(1960, 5, 5, 5, 5, 5, 5)]
    moments += [
        datetime.min + timedelta(microseconds=draw.randrange(3 * 10**17)) for _ in range(99)
    ]
    kind = pa.timestamp("us")
    schema = pa.schema(
        {
            "at": kind,
            "all": pa.list_(kind),
            "span": pa.struct({"to": kind, "n": pa.int64()}),
            "by": pa.map_(pa.string(), kind),
        }
    )
    wanted = [{"at": m, "all": [m, m], "span": {"to": m, "n": 1}, "by": {"k": m}} for m in moments]
    wanted.append(dict.fromkeys(schema.names))
    write_int96(pa.Table.from_pylist(wanted, schema), row_group_size=60)
    assert rows("in") == wanted
    assert rows("in", columns=["span"]) == [{"span": row["span"]} for row in wanted]


def test_int96_has_one_unit_in_all_files_of_a_job(here):
    moments = [pd.Timestamp("2020-01-02 03:04:05.123456789"), pd.Timestamp(-(10**9)), None]
    (here / "in").mkdir()
    for number, moment in enumerate(moments):
        write_int96(pa.table({"at": pa.array([moment], pa.timestamp("ns"))}), f"in/{number}")
    with pytest.raises(JobFailed, match=r'^in/0: the column .at. has nano.*int96_unit="ns"'):
        rows("in")
    found = [row["at"] for row in rows("in", int96_unit="ns")]
    assert found == moments and type(found[1]) is pd.Timestamp


def test_int96_that_no_arrow_type_holds_names_the_option_that_reads_it(here):
    write_raw_int96([(0, 1001), (days(NO_END), DAY - 1)], writer="impala")
    with pytest.raises(JobFailed, match=r'1677 to 2262, which need int96_unit="us"'):
        rows("in", int96_unit="ns")
    wanted = [datetime(1970, 1, 1, microsecond=1), datetime.max]
    assert [row["at"] for row in rows("in", int96_unit="us")] == wanted


def test_int96_with_the_negative_times_of_day_that_arrow_20_wrote(here):
    noons = [datetime(1960, 5, 5, 12), datetime(1, 1, 1, 12)]
    moments = [(days(noon) + 1, -DAY // 2) for noon in noons] + [(days(NO_END), 0)]
    write_raw_int96(moments, writer="parquet-cpp")
    assert [row["at"] for row in rows("in")] == [*noons, NO_END]
    write_raw_int96([(0, -1), (0, 5)], writer="parquet-cpp")
    assert [row["at"] for row in rows("in", int96_unit="ns")] == [pd.Timestamp(-1), pd.Timestamp(5)]


@pytest.mark.parametrize(
    ("path", "wanted"),
    [
        ("t", {"v": 1, "year": "x", "day": "y"}),
        ("{here}/run=7/t/", {"v": 1, "year": "x", "day": "y"}),
        ("[t]", {"v": 1, "year": "x", "day": "y"}),
        ("t/year=x", {"v": 1, "day": "y"}),
        ("t/year=*", {"v": 1, "day": "y"}),
        ("t/year=x/day=y", {"v": 1}),
        ("t/year=x/day=y/a.parquet", {"v": 1}),
        ("t/*/*/*.parquet", {"v": 1}),
    ],
)
def test_only_folders_below_the_input_are_columns(path, wanted, here, monkeypatch):
    pq.write_table(pa.table({"v": [1]}), write(here / "run=7/t/year=x/day=y/a.parquet", ""))
    monkeypatch.chdir("run=7")
    assert rows(path.format(here=here), recursive=True) == [wanted]


class Touches:
    """Unpickling one makes the file `unpickled`."""

    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


PICKLE = pickle.dumps(Touches())
LOOKALIKES = {
    "tuple": pa.struct({"0": pa.large_binary(), "1": pa.null()}),
    "object": pa.struct({MARK: pa.null(), "x": pa.large_binary()}),
    "unknown class": pa.struct({"\x01class Point@1": pa.null(), "x": pa.large_binary()}),
}


class ListsBatches(Mapper):
    def map_batch(self, batch, context):
        context.write_batch(batch.keys, batch.values.to_pylist(maps_as_pydicts="strict"))


def lookalike_row(kind):
    return {field.name: PICKLE if field.type == pa.large_binary() else None for field in kind}


@pytest.mark.parametrize("kind", LOOKALIKES.values(), ids=LOOKALIKES)
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("mapper", [None, lambda key, row: [(key, row)], ListsBatches])
def test_columns_that_resemble_the_engines_own_are_data(kind, nested, mapper, here):
    row = lookalike_row(kind)
    if nested:
        lists = {"list": pa.list_(kind), "large": pa.large_list(kind), "two": pa.list_(kind, 2)}
        kind = pa.struct({"one": kind, "map": pa.map_(pa.string(), kind), **lists})
        row = {"one": row, "map": {"k": row}, **{name: [row, None] for name in lists}}
    pq.write_table(pa.Table.from_pylist([row], pa.schema(kind)), "in")
    job = Job(mapper, output_format="parquet")
    assert rows("in", job) == [row]
    stored = run(job, Input("in", format="parquet"), "out")
    assert list(stored) == list(run(COPY, stored)) == [(0, row)]
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("titles", [["0", "1"], [MARK, "x"], ["\x01class Point@1", "x"]])
@pytest.mark.parametrize("mapper", [None, lambda key, row: [(key, row)], ListsBatches])
def test_csv_titles_that_resemble_the_engines_own_are_data(titles, mapper, here):
    write(here / "in", ",".join(titles) + "\na,b\n")
    ((_, row),) = run(Job(mapper), Input("in", format="csv"))
    assert row == dict(zip(titles, "ab", strict=True))


@pytest.mark.parametrize("kind", LOOKALIKES.values(), ids=LOOKALIKES)
@pytest.mark.parametrize("nested", [False, True])
def test_write_batch_takes_a_files_structs_for_data(kind, nested, here):
    class CopiesColumn(Mapper):
        def map_batch(self, batch, context):
            context.write_batch(batch.keys, batch.values.field("s") if nested else batch.values)

    column = pa.array([lookalike_row(kind)], kind)
    pq.write_table(pa.table({"s": column}) if nested else pa.Table.from_struct_array(column), "in")
    assert rows("in", Job(CopiesColumn)) == column.to_pylist()
    assert not Path("unpickled").exists()


def test_a_column_of_the_type_large_binary_is_never_unpickled(here):
    job = Job(reducers=0, output_format="parquet", columns={"k": None, "v": pa.large_binary()})
    pairs = [(1, PICKLE), (2.5, PICKLE)]  # The keys widen, so the first part is written again.
    result = run(job, pairs, "out", split_size=1)
    assert list(result) == pairs
    assert list(result.to_pandas()["v"]) == result.to_arrow()["v"].to_pylist() == [PICKLE] * 2
    assert pq.read_table("out").schema.field("v").type == pa.large_binary()
    assert not Path("unpickled").exists()
