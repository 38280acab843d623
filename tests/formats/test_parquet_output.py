"""A Parquet result gives back what was written, or the job fails."""

import random
from collections import Counter, namedtuple
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from mr_dask import Job, JobFailed, Mapper
from tests.support import names, run, write

COPY = Job(reducers=0)
PARQUET = COPY.replace(output_format="parquet")
REWRITE = Job(lambda key, value: [(key, value)], reducers=0)
Point = namedtuple("Point", "x y")

SCALARS = [
    [0, -7, 2**40],
    [0.5, -1e300, 3.0],
    [1, 2.5],
    ["", "007", "林"],
    [b"", b"\xff"],
    [True, False],
    [Decimal("0.1"), Decimal("-12345.678")],
    [date(1, 1, 1), date(2020, 2, 29)],
    [datetime(9999, 12, 31, 1), datetime(1960, 1, 1, 0, 0, 0, 7)],
    [datetime(2020, 1, 1, tzinfo=UTC)],
    [time(1, 2, 3, 4)],
    [timedelta(days=-1, microseconds=1)],
]
RARE = [2**53 + 1, 2**70, (), [], {}, {1: 2}, {"a"}]


def random_maker(draw, depth):
    """A function that makes values of one random type."""
    inner = [random_maker(draw, depth - 1) for _ in range(2 * (depth > 0))]
    scalars, keys = draw.choice(SCALARS), draw.choice(["01", "10", "ab", ["\x01class dict", "x"]])
    containers = [
        lambda: tuple(make() for make in inner),
        lambda: Point(*(make() for make in inner)),
        lambda: [inner[0]() for _ in range(draw.randint(0, 3))],
        lambda: tuple(inner[0]() for _ in range(draw.randint(0, 3))),
        lambda: {key: make() for key, make in zip(keys, inner, strict=True)},
    ]
    chosen = draw.sample(containers, 2 if draw.random() < 0.1 else 1)
    is_scalar = not depth or draw.random() < 0.15

    def make():
        if (luck := draw.random()) < 0.1:
            return None
        if luck < 0.12:
            return draw.choice(draw.choice([*SCALARS, RARE]))
        return draw.choice(scalars) if is_scalar else draw.choice(chosen)()

    return make


def test_random_values_come_back_equal_or_fail_the_job(here):
    outcomes = Counter()
    for seed in range(300):
        draw = random.Random(seed)
        make = random_maker(draw, draw.randint(0, 3))
        pairs = [(number, make()) for number in range(draw.randint(1, 4))]
        job = draw.choice([COPY, REWRITE]).replace(
            output_format="parquet", columns=draw.choice([None, ["k", "v"]])
        )
        try:
            result = run(job, pairs, f"out{seed}", split_size=draw.choice([1, 10**6]))
            found = list(result)
        except JobFailed as error:
            is_explained = "Write one type" in str(error) or "several lengths" in str(error)
            outcomes["explained" if is_explained else str(error)] += 1
            continue
        assert found == list(run(REWRITE, result)) == pairs, seed
        outcomes["equal"] += 1
    assert set(outcomes) == {"equal", "explained"}
    assert outcomes["equal"] > 200


@pytest.mark.parametrize(
    "values",
    [
        [[("a.txt", 3), ("b.txt", 1)], [], None],
        [{"0": 5, "1": 7}, None],
        [({"0": (1, 2)}, [(), (1,), (1, 2)])],
        [{"span": (1, "x"), "map": {"0": 1}}],
        [(1, 2), None],
        [Decimal("0.1"), Decimal("100.25")],
    ],
)
@pytest.mark.parametrize("split_size", [1, 1000])
def test_tuples_lists_and_dicts_come_back_as_what_they_were(values, split_size, here):
    pairs = list(enumerate(values))
    result = run(PARQUET, pairs, "out", split_size=split_size)
    assert list(result) == list(run(COPY, result)) == pairs
    assert list(result.to_pandas()["value"]) == values


@pytest.mark.parametrize(
    "value", [{"a": (1, [2]), "b": [(3,)]}, [(1, 2), (3, 4)], Point([(1,)], {"0": (2, 3)})]
)
def test_many_objects_of_one_form_come_back_too(value, here):
    job = PARQUET.replace(mapper=lambda key, _: [(key, value)] * 3000)
    assert list(run(job, [(0, 0)], "out")) == [(0, value)] * 3000


def test_tuples_come_back_from_columns_that_were_given_a_type(here):
    job = PARQUET.replace(columns={"k": str, "v": pa.map_(pa.string(), pa.list_(pa.int64()))})
    pairs = [("a", {"x": (1, 2), "y": ()}), ("b", None)]
    assert list(run(job, pairs, "out")) == pairs


def test_arrays_from_write_batch_come_back_as_from_a_job_with_no_output(here):
    class Lists(Mapper):
        def map_batch(self, batch, context):
            context.write_batch(batch.keys, (pa.array([[{"0": 1}]]), pa.array([{"a": {"0": 2}}])))

    job = Job(Lists, output_format="parquet")
    assert list(run(job, [(0, 0)], "out")) == list(run(job, [(0, 0)]))


@pytest.mark.parametrize(
    "values",
    [
        [Decimal("0.1"), 0.5],
        [[Decimal("0.1")], [0.5]],
        [(1, 2), {"0": 1, "1": 2}],
        [[[1], []], [(1,), ()]],
    ],
)
@pytest.mark.parametrize("split_size", [1, 1000])
def test_values_that_one_column_would_change_fail_the_job(values, split_size, here):
    with pytest.raises(JobFailed, match="Write one type"):
        run(PARQUET, list(enumerate(values)), "out", split_size=split_size)
    assert not names(here)


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (pa.decimal128(10, 2), 0.125),
        (pa.list_(pa.date32()), [datetime(2020, 1, 1, 12)]),
        (pa.list_(pa.float32()), [1e300]),
    ],
)
def test_a_given_type_changes_no_value_at_any_depth(kind, value, here):
    with pytest.raises(JobFailed, match="does not fit the column 'v'"):
        run(PARQUET.replace(columns={"k": str, "v": kind}), [("a", value)], "out")


@pytest.mark.parametrize(
    ("kind", "wanted"),
    [(float, [0.1, 1.5]), (pa.decimal128(10, 2), [Decimal("0.1"), Decimal("1.5")])],
)
@pytest.mark.parametrize("split_size", [1, 1000])
def test_a_given_type_settles_decimals_beside_floats(kind, wanted, split_size, here):
    job = PARQUET.replace(columns={"k": int, "v": kind})
    result = run(job, [(0, 0.1), (1, Decimal("1.5"))], "out", split_size=split_size)
    assert [value for _, value in result] == wanted


@pytest.mark.parametrize("columns", [None, ["k", "v"], {"k": str, "v": None}])
def test_an_empty_run_of_unknown_types_has_no_parts_to_spoil_a_table(columns, here):
    job = Job(output_format="parquet", columns=columns, reducers=2)
    empty = run(job, write(here / "empty", ""), "table/day=1")
    run(job, [("a", 1)], "table/day=2")
    assert names("table/day=1") == ["_SUCCESS"]
    assert list(empty) == list(run(job, empty)) == empty.to_arrow().to_pylist() == []
    assert pd.read_parquet("table").to_numpy().tolist() == [["a", 1, 2]]


def test_a_side_output_is_parquet_under_a_name_that_readers_of_the_folder_pass_over(here):
    job = PARQUET.replace(mapper=lambda key, value, context: context.write_to("late", key, value))
    write(here / "out/_late-m-00000.parquet", "as format version 1 named it")
    write(here / "out/_SUCCESS", "")
    result = run(job, [("a", 1)], "out", overwrite=True)
    assert names("out") == ["_SUCCESS", "_late-m-00000"]
    assert list(result.side_output("late")) == [("a", 1)]
    assert pd.read_parquet("out/_late-m-00000").to_numpy().tolist() == [["a", 1]]
