import datetime
import decimal
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mr_dask import Job, JobFailed
from mr_dask.config import CODECS
from mr_dask.formats.parts.text import as_text
from mr_dask.records import from_python
from tests.support import names, parts, run

COPY = Job(reducers=0)
PARQUET = COPY.replace(output_format="parquet")


@given(
    st.lists(
        st.floats()
        | st.floats(-1e10, 1e10)
        | st.floats(-1e-3, 1e-3)
        | st.integers(-(10**17), 10**17).map(float),
        min_size=1,
    )
)
def test_floats_are_written_as_repr_gives_them(numbers):
    assert as_text(from_python(numbers)).to_pylist() == [repr(n).encode() for n in numbers]


@pytest.mark.parametrize(
    ("pairs", "text"),
    [
        ([("007", "NA"), ("", ""), ("\ufeffa", "b\tc")], "007\tNA\n\t\n\ufeffa\tb\tc\n"),
        ([(("a", 1), (90.0, (True, "x")))], "a\t1\t90.0\tTrue\tx\n"),
        ([(None, "a\tb"), (None, "")], "a\tb\n\n"),
        ([("a", None), ("b", ""), ("c", "d")], "a\nb\t\nc\td\n"),
        ([(1, None), (2, float("-inf"))], "1\n2\t-inf\n"),
        (
            [(datetime.date(812, 3, 4), datetime.datetime(2020, 1, 2, 3, 4, 5, 60))],
            "0812-03-04\t2020-01-02 03:04:05.000060\n",
        ),
        ([(b"\xff", -(2**63))], "\udcff\t-9223372036854775808\n"),
        (
            [(1, 1), (2, 2.5), (3, 2**70), (4, 1.0)],
            "1\t1\n2\t2.5\n3\t1180591620717411303424\n4\t1.0\n",
        ),
    ],
)
@pytest.mark.parametrize("split_size", [1, 1000])
def test_text_is_read_back_as_it_was_written(pairs, text, split_size, here):
    result = run(COPY, pairs, "out", split_size=split_size)
    assert b"".join(parts("out").values()) == text.encode(errors="surrogateescape")
    assert repr(list(result)) == repr(list(run(COPY, result, split_size=3))) == repr(pairs)
    assert list(result.to_pandas().itertuples(index=False, name=None)) == pairs


@pytest.mark.parametrize(
    "pairs",
    [
        [("a\tb", "c")],
        [("a", 1), ("b", "1")],
        [("a", [1])],
        [(None, "a"), ("b", None)],
        [("a", ("", None)), ("b", ("", ""))],
        [("a", ("x", "y")), ("b", None)],
        [("a", True), ("b", 1)],
    ],
)
@pytest.mark.parametrize("split_size", [1, 1000])
def test_text_that_cannot_be_read_back_says_so(pairs, split_size, here):
    result = run(COPY, pairs, "out", split_size=split_size)
    with pytest.raises(JobFailed, match=r"cannot be read back.*parquet"):
        result.to_pandas()
    assert list(run(COPY, pairs)) == pairs


def separated(separator):
    return COPY.replace(conf={"mapreduce.output.textoutputformat.separator": separator})


@pytest.mark.parametrize("separator", [",", "::", "，", "\x01"])
def test_the_separator_stands_between_the_fields_of_tuples_too(separator, here):
    pairs = [(("a\tb：", 1), (-0.5, (True, "x:y")))]
    result = run(separated(separator), pairs, "out")
    line = separator.join(["a\tb：", "1", "-0.5", "True", "x:y"])
    assert parts("out") == {"part-m-00000": f"{line}\n".encode()}
    assert list(result) == pairs
    run(separated(separator), [("k", (1, None)), ("k", (1, 2, (3, 4)))], "ragged")
    assert parts("ragged")["part-m-00000"].decode() == "k,1,\nk,1,2,3,4\n".replace(",", separator)


@pytest.mark.parametrize("seed", range(100))
def test_text_with_any_separator_is_read_back_or_refused(seed, here):
    draw = random.Random(seed)
    separator = draw.choice([",", "::", "-", ".", " ", "e", "1", "\t", ", "])
    makers = [
        lambda: "".join(draw.choices("abc:,\t", k=draw.randint(0, 2))),
        lambda: draw.randint(-2, 9),
        lambda: draw.choice([0.5, 1e20, float("inf")]),
        lambda: draw.random() < 0.5,
        lambda: datetime.datetime(2020, 2, 3, 4, 5),
    ]
    kinds = draw.choices(makers, k=4)
    rows = [[make() for make in kinds] for _ in range(2)]
    pairs = [((a, b), (c, d)) for a, b, c, d in rows]
    result = run(separated(separator), pairs, "out")
    texts = [list(map(str, row)) for row in rows]
    if all(separator.join(row).split(separator, 3) == row for row in texts):
        assert list(result) == pairs
    else:
        with pytest.raises(JobFailed, match="cannot be read back"):
            list(result)


@pytest.mark.parametrize("codec", CODECS)
def test_compressed_parts_are_repeatable_and_readable_even_when_empty(codec, here):
    job = Job(compression=codec, reducers=2)
    assert list(run(job, [("a", 1)], "one")) == list(run(job, [("a", 1)], "two")) == [("a", 1)]
    assert parts("one") == parts("two")
    assert [line for _, line in run(COPY, "one")] == ["a\t1"]


def test_pandas_and_pyarrow_read_a_parquet_folder_with_empty_parts(here):
    job = Job(output_format="parquet", reducers=5, columns=["name", "year", "mean"])
    result = run(job, [(("007", 2020), 1.5)], "out")
    expected = [{"name": "007", "year": 2020, "mean": 1.5}]
    assert pd.read_parquet("out").to_dict("records") == pq.read_table("out").to_pylist() == expected
    assert result.to_pandas().to_dict("records") == result.to_arrow().to_pylist() == expected
    assert len({pq.read_schema(part) for part in result.parts}) == 1
    assert list(result) == [(("007", 2020), 1.5)]


@pytest.mark.parametrize("split_size", [1, 10**8])
def test_parquet_types_widen_within_and_across_parts(split_size, here):
    def mapper(key, value):
        for _ in range(20_000):
            yield "x" * 1000, value

    result = run(
        PARQUET.replace(mapper=mapper), [(0, None), (0, 1), (0, 2.5)], "out", split_size=split_size
    )
    assert {pq.read_schema(part).field("value").type for part in result.parts} == {pa.float64()}
    assert pq.read_table("out")["value"].to_pylist()[::20_000] == [None, 1.0, 2.5]
    assert len(result) == 60_000


@pytest.mark.parametrize(
    "values",
    [
        [1, "1"],
        [2**53 + 1, 0.5],
        ["a", b"\xff"],
        [True, 2],
        [(1, "a"), (1, "a", 3)],
        [datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1, 12)],
        [2**70],
        [{1: 2}],
        [{"x": 1}, {"y": 2}],
        [{"a": 1.5}, {"a": True}],
        [["a", b"b"]],
        [{1, 2}],
        [datetime.datetime(2020, 1, 1), datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)],
        [datetime.time(5, tzinfo=datetime.UTC)],
    ],
)
@pytest.mark.parametrize("split_size", [1, 1000])
def test_parquet_never_loses_data_to_one_schema(values, split_size, here):
    with pytest.raises(JobFailed, match="`columns`"):
        run(PARQUET, [("k", value) for value in values], "out", split_size=split_size)
    assert not names(here)


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (int, 2.0, 2.5),
        (int, 7, "007"),
        (int, 1, True),
        (str, "7", 7),
        ("int8", 127, 128),
        (float, 3, 2**53 + 1),
        ("float32", 0.5, 1e300),
        (pa.list_(pa.int64()), [1], [1.5]),
        (pa.decimal128(30, 0), 2**70, decimal.Decimal("0.5")),
    ],
)
def test_a_value_that_does_not_fit_its_column_is_shown(kind, good, bad, here):
    job = PARQUET.replace(columns={"k": str, "v": kind})
    assert list(run(job, [("a", good), ("b", None)], "good")) == [("a", good), ("b", None)]
    with pytest.raises(JobFailed) as failure:
        run(job, [("a", good), ("b", bad), ("c", good)], "bad")
    assert f"row 2: {bad!r} does not fit the column 'v'" in str(failure.value)


def test_a_result_whose_output_was_replaced_is_not_read(here):
    first = run(COPY, [("a", 1)], "out")
    run(COPY, [("b", "text")], "out", overwrite=True)
    with pytest.raises(JobFailed, match="changed"):
        list(first)


def test_text_holds_all_of_an_array_and_nothing_that_changes_from_run_to_run(here):
    values = [np.arange(2000), [np.float64(1 / 3), {"k": {"b", "a"}}, (1,)]]
    run(COPY, list(enumerate(values)), "out")
    expected = f"0\t{list(range(2000))}\n1\t[{1 / 3}, {{'k': {{'a', 'b'}}}}, (1,)]\n"
    assert parts("out") == {"part-m-00000": expected.encode()}
    with pytest.raises(JobFailed, match="no whole text"):
        run(COPY, [(0, [object()])], "other")


def test_parquet_keeps_lists_records_and_maps(here):
    values = [{"a": [1.5, None], "b": (1, "x")}, None, {"a": [], "b": (2, None)}]
    stored = run(PARQUET, list(enumerate(values)), "records").to_arrow()["value"].to_pylist()
    assert [row and row["a"] for row in stored] == [[1.5, None], None, []]
    stripes = [("a", {"x": 1}), ("b", {"y": 2})]
    job = PARQUET.replace(columns={"word": str, "near": pa.map_(pa.string(), pa.int64())})
    assert list(run(job, stripes, "stripes")) == stripes
