"""The MapReduce model, as a user writes it."""

import dataclasses
import enum
import functools
import gc
import tempfile
from collections import Counter, namedtuple

import dask.bag as db
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from mr_dask import (
    Aggregate,
    Count,
    Input,
    Job,
    JobFailed,
    Mapper,
    Max,
    Mean,
    Min,
    Partitioner,
    Reducer,
    Sum,
    TotalOrder,
    hash_key,
)
from mr_dask.testing import run_job, run_mapper, run_reducer
from tests.support import names, parts, run, write

Point = namedtuple("Point", "x y")


@dataclasses.dataclass(order=True)
class Pair:
    first: str
    second: int


class Colour(enum.Enum):
    RED = 1


def words(_, line):
    for word in line.split():
        yield word, 1


def lists(key, values):
    yield key, list(values)


def named_context(key, value, *, context):
    context.write(value, 1)


def with_default(key, value, weight=1):
    yield value, weight


class Yields(Mapper):
    def map(self, key, value):
        yield value, 1


class Batched(Mapper):
    def map_batch(self, batch, context):
        context.write_batch(batch.values, 1)


class BackToRecords(Batched):
    def map(self, key, value, context):
        context.write(value, 2 - 1)


@pytest.mark.parametrize(
    "mapper",
    [
        words,
        named_context,
        with_default,
        functools.partial(with_default, weight=1),
        lambda key, value, ctx: ctx.write(value, 1),
        lambda key, value: [(value, 1)],
        Yields,
        Yields(),
        Batched,
        BackToRecords,
    ],
)
def test_a_mapper_takes_any_of_its_forms(mapper):
    assert run_mapper(mapper, ["b", "a"]) == [("b", 1), ("a", 1)]


class Misspelt(Reducer):
    def reducer(self, key, values, context):
        pass


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"combiner": Mean()}, "a mean of means"),
        ({"combiner": Count}, "count the counts"),
        ({"reducer": Misspelt}, "no method `reduce`"),
        ({"mapper": Reducer}, "must be a Mapper"),
        ({"mapper": lambda line: line}, r"must take \(key, value\)"),
        ({"reducer": sum}, "Sum"),
        ({"reducer": max}, "Max"),
        ({"reducers": -1}, "from 0 to 10000"),
        ({"reducers": 10**9}, "from 0 to 10000"),
        ({"order": "down"}, "'asc', 'desc'"),
        ({"group_by": len}, "leading fields"),
        ({"output_format": "csv"}, "'text' or 'parquet'"),
        ({"compression": "lzo"}, "gzip, bzip2"),
        ({"columns": ["a", "a"]}, "twice"),
        ({"files": ["a/x", "b/x"]}, "two side files"),
        ({"conf": {"mapred.reduce.tasks": "many"}}, "whole number"),
    ],
)
def test_a_job_is_checked_when_it_is_made(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Job(**arguments)


def test_a_value_is_kept_as_it_was_when_written():
    def mapper(key, value, context):
        shared = []
        for i in range(3):
            shared.append(i)
            context.write("list", shared)
            context.write("tuple", (i, shared))

    assert dict(run_job(Job(mapper, lists), ["x"])) == {
        "list": [[0], [0, 1], [0, 1, 2]],
        "tuple": [(0, [0]), (1, [0, 1]), (2, [0, 1, 2])],
    }


@pytest.mark.parametrize("wrap", [lambda array: array, pa.array])
def test_an_array_is_kept_as_it_was_when_written(wrap):
    class Refills(Mapper):
        def map_batch(self, batch, context):
            numbers = np.zeros(2, np.int64)
            for i in range(2):
                numbers[:] = i
                context.write_batch("k", wrap(numbers))

    assert run_mapper(Refills, ["x"]) == [("k", 0), ("k", 0), ("k", 1), ("k", 1)]


def test_the_users_own_classes_survive_the_shuffle_and_a_chain():
    def check(key, values):
        for value in values:
            assert isinstance(key, Pair) and isinstance(value[0], Point) and value[1] is Colour.RED
            yield key, value

    pairs = [(Pair("b", 1), (Point(1, 2), Colour.RED)), (Pair("a", 2), (Point(3, 4), Colour.RED))]
    first = run_job(Job(reducer=check, reducers=3), pairs)
    assert list(run(Job(), run(Job(), first))) == pairs[::-1]
    assert sorted(Job(reducer=check).to_bag(first).compute(scheduler="sync")) == pairs[::-1]


def test_large_values_after_small_ones_are_not_held_by_the_thousand():
    def mapper(key, value, context):
        for _ in range(20_000):
            context.write("k", "x")
        for _ in range(600):
            context.write("k", "x" * 100_000)
        context.increment("Held", "at the end", len(context.outbox.fields) // 2)

    assert run_job(Job(mapper, Count()), ["x"]).counters["Held"]["at the end"] < 30


def test_values_can_be_read_once():
    def twice(key, values):
        yield key, sum(values) / len(list(values))

    with pytest.raises(JobFailed, match=r"key 'a'.*only once"):
        run_reducer(twice, [("a", 1)])
    assert run_reducer(lambda k, values: [(next(values), list(values))], [(0, 1), (0, 2)]) == [
        (1, [2])
    ]


@pytest.mark.parametrize("read", [lambda v: sum(1 for _ in v), next, lambda v: 0])
def test_a_key_with_more_values_than_a_chunk_is_one_call(read):
    sizes = {"a": 3, "b": 140_000, "c": 65_533, "d": 2}
    pairs = [(key, i) for key, size in sizes.items() for i in range(size)]
    expected = [(key, read(iter(range(size)))) for key, size in sizes.items()]
    assert run_reducer(lambda key, values: [(key, read(values))], pairs) == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ([1, "1"], "cannot be compared"),
        ([("a", 1), ("a", "x")], "cannot be compared"),
        ([1.0, float("nan")], r"row 2: nan cannot be a key"),
        ([("a", float("nan"))], "nan cannot be a key"),
        ([[1]], r"list \[1\] cannot be a key"),
    ],
)
def test_a_key_that_cannot_be_sorted_is_shown(keys, message):
    with pytest.raises(JobFailed, match=message):
        run_job(Job(), [(key, 0) for key in keys])


def test_keys_that_python_calls_equal_are_one_group_from_any_task():
    pairs = [(1, "a"), (1.0, "b"), (True, "c"), (0.0, "d"), (-0.0, "e"), (0, "f")]
    result = run_job(Job(reducer=lists, reducers=7), pairs, split_size=1)
    assert sorted(result) == [(0, ["d", "e", "f"]), (1, ["a", "b", "c"])]


@pytest.mark.parametrize("aggregate", [Sum, Mean, Max, Min])
@pytest.mark.parametrize("value", [None, float("nan")])
def test_an_aggregate_refuses_none_and_nan(aggregate, value):
    with pytest.raises(JobFailed, match=f"row 2: {aggregate.__name__} cannot take {value}"):
        run_reducer(aggregate, [("a", 1.0), ("a", value)])


def test_an_aggregate_is_right_when_nearly_all_keys_are_distinct():
    pairs = [(f"key {i % 20_000}", i) for i in range(20_010)]
    sums = Counter()
    for key, value in pairs:
        sums[key] += value
    assert run_reducer(Sum(), pairs) == sorted(sums.items())


def test_a_users_aggregate_merges_in_input_order():
    class Joined(Aggregate):
        def partial(self, values):
            return list(values)

        def merge(self, partials):
            return [value for partial in partials for value in partial]

        def finish(self, partial):
            return "".join(partial)

    pairs = [(i % 3, chr(97 + i % 26)) for i in range(300)]
    result = run_job(Job(reducer=Joined, reducers=2), pairs, split_size=100, memory_budget=2000)
    assert dict(result) == {k: "".join(v for key, v in pairs if key == k) for k in range(3)}


@pytest.mark.parametrize("partitioner", [None, TotalOrder()])
def test_secondary_sort_gives_each_group_one_call_with_its_first_key(partitioner):
    pairs = [((f"g{i % 5}", i * 7 % 11), i) for i in range(60)]
    job = Job(
        reducer=lists, group_by=1, order=("desc", "desc"), reducers=3, partitioner=partitioner
    )
    ordered = sorted(pairs, key=lambda pair: -pair[0][1])
    expected = {(f"g{g}", 10): [v for k, v in ordered if k[0] == f"g{g}"] for g in range(5)}
    got = list(run_job(job, pairs, split_size=200))
    assert len(got) == 5
    assert dict(got) == expected


def test_group_by_needs_tuple_keys():
    with pytest.raises(JobFailed, match="'ab' has too few fields for group_by=1"):
        run_job(Job(group_by=1), [("ab", 1)])


class Parity(Partitioner):
    def partition_batch(self, keys, reducers):
        return pc.bit_wise_and(pc.add(keys, 1), 1)


@pytest.mark.parametrize("partitioner", [lambda key, reducers: (key + 1) % reducers, Parity])
def test_a_partitioner_places_each_key(partitioner, here):
    run(Job(partitioner=partitioner, reducers=2), [(i, None) for i in range(5)], "out")
    assert parts("out") == {"part-r-00000": b"1\n3\n", "part-r-00001": b"0\n2\n4\n"}


@pytest.mark.parametrize("answer", [2, -1, None, 0.5])
def test_a_partition_out_of_range_shows_the_key(answer):
    job = Job(partitioner=lambda key, n: answer if key == "bad" else 0, reducers=2)
    with pytest.raises(JobFailed, match=f"key 'bad': it gave {answer}"):
        run_job(job, [("a", 1), ("bad", 1)])


@pytest.mark.parametrize("shuffled", [True, False])
def test_a_total_order_is_balanced(shuffled, here):
    numbers = np.random.default_rng(0).permutation(200_000) if shuffled else range(200_000)
    write(here / "in", "".join(f"{n:09}\tvalue\n" for n in numbers))
    job = Job(input_format="keyvalue", partitioner=TotalOrder(), reducers=4)
    result = run(job, "in", "out")
    assert b"".join(parts("out").values()) == b"".join(b"%09d\tvalue\n" % n for n in range(200_000))
    assert max(part.rows for part in result.written) < 70_000


def test_setup_and_cleanup_write_and_see_conf_and_side_files(here):
    write(here / "lists" / "stop.txt", "the")

    class Tally(Mapper):
        def setup(self, context):
            self.stop, self.seen = context.file("stop.txt").read_text().split(), Counter()
            yield context.conf["label"], 1

        def map(self, key, value, context):
            self.seen.update(word for word in value.split() if word not in self.stop)

        def cleanup(self, context):
            for pair in self.seen.items():
                context.write(*pair)

    job = Job(Tally, Sum(), files=["lists/stop.txt"], conf={"label": "tasks"})
    assert dict(run_job(job, ["the cat", "a cat"], split_size=1)) == {"a": 1, "cat": 2, "tasks": 2}


def test_each_input_has_its_own_mapper_and_values_come_in_input_order(here):
    write(here / "b", "1")
    write(here / "a", "2")
    inputs = [Input("b", lambda _, line: [("k", int(line))]), Input("a", lambda _, v: [("k", v)])]
    assert list(run(Job(reducer=lists), inputs)) == [("k", [1, "2"])]


@pytest.mark.parametrize("kind", ["text", "parquet"])
def test_side_outputs_get_parts_of_their_own(kind, here):
    def mapper(key, value, context):
        context.write_to("odd", value, None) if value % 2 else context.write(value, "even")

    job = Job(mapper, output_format=kind)
    result = run(job, [(0, n) for n in range(4)], "out")
    assert list(result) == [(0, "even"), (2, "even")]
    assert list(result.side_output("odd")) == [(1, None), (3, None)]
    assert {"text": "odd-m-00000", "parquet": "_odd-m-00000"}[kind] in names("out")
    run(job, [(0, 0)], "out", overwrite=True)
    assert len(names("out")) == 2


def test_a_loop_keeps_only_the_results_that_are_still_held(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    job, result = Job(lambda key, value: [(key, value * 3)]), [((1, "a"), 1)]
    for _ in range(50):
        result = run(job, result)
        assert len(list(tmp_path.iterdir())) == 1
    assert list(result) == [((1, "a"), 3**50)]
    del result
    gc.collect()
    assert not names(tmp_path)


def test_hadoops_properties_work_by_either_name(here):
    write(here / "in", "b\na\n" * 10)
    conf = {
        "mapred.reduce.tasks": 2,
        "mapreduce.job.name": "named",
        "mapred.max.split.size": "20",
        "mapred.output.compress": "true",
        "mapred.output.compression.codec": "org.apache.hadoop.io.compress.BZip2Codec",
    }
    result = run(Job(words, Sum(), conf=conf), "in", "out")
    assert names("out") == ["_SUCCESS", "part-r-00000.bz2", "part-r-00001.bz2"]
    assert result.spec.name == "named"
    assert result.counters["Map-Reduce Framework"]["Combine output records"] == 4


def test_a_map_only_job_keeps_the_order_and_has_a_part_for_each_split(here):
    write(here / "in", "c\nb\na\nd\n")
    run(Job(words, reducers=0), "in", "out", split_size=4)
    assert parts("out") == {"part-m-00000": b"c\t1\nb\t1\na\t1\n", "part-m-00001": b"d\t1\n"}


def test_a_dataframe_gives_its_rows_unchanged():
    for extra in ("text", (1, 2)):
        frame = pd.DataFrame(
            {"n": [1, 2**60], "x": [0.5, None], "o": ["007", extra]}, index=["a", "b"]
        )
        assert list(run(Job(reducers=0), frame)) == [
            ("a", {"n": 1, "x": 0.5, "o": "007"}),
            ("b", {"n": 2**60, "x": None, "o": extra}),
        ]


def test_a_bag_is_an_input():
    bag = db.from_sequence(["a b", "b", "c b"], npartitions=3).map(str.upper)
    job = Job(words, Sum(), reducers=2, partitioner=TotalOrder())
    assert list(run(job, [bag, [(0, "A")]])) == [("A", 2), ("B", 3), ("C", 1)]


@pytest.mark.parametrize("reducers", [0, 1, 3, 50])
@pytest.mark.parametrize("split_size", [25, 300, 10**6])
def test_to_bag_gives_the_pairs_of_run_in_the_same_order(reducers, split_size, here):
    write(here / "in", "".join(f"w{i % 37} w{i % 5}\n" for i in range(150)))
    job = Job(lambda key, line: [(word, key) for word in line.split()], lists, reducers=reducers)
    bag = job.to_bag("in", split_size=split_size)
    assert bag.compute(scheduler="sync") == list(run(job, "in", split_size=split_size))


def test_tasks_share_no_globals_and_leave_the_users_class_alone():
    class Numbered(Mapper):
        def map(self, key, value, context):
            SEEN.append(value)
            context.write(value, len(SEEN))

    before = Numbered.map
    assert list(run_job(Job(Numbered), ["a", "b"], split_size=1)) == [("a", 1), ("b", 1)]
    assert Numbered.map is before


SEEN = []


class Squares(Sum):
    def partial(self, values):
        return sum(value * value for value in values)

    def merge(self, partials):
        return sum(partials)


class Rounded(Mean):
    def finish(self, partial):
        return round(partial[0] / partial[1], 1)


def test_a_built_in_aggregate_can_be_extended():
    pairs = [("a", 3), ("a", 4), ("a", 4)]
    assert list(run_job(Job(reducer=Squares), pairs, split_size=1)) == [("a", 41)]
    assert run_reducer(Rounded, pairs) == [("a", 3.7)]


@pytest.mark.parametrize(
    ("base", "methods", "message"),
    [
        (Aggregate, ["partial"], "`merge`"),
        (Max, ["partial"], "`merge`"),
        (Aggregate, ["partial", "merge", "finalize"], "`finish`"),
    ],
)
def test_an_aggregate_that_lacks_a_step_is_refused(base, methods, message):
    with pytest.raises(TypeError, match=message):
        Job(reducer=type("Own", (base,), {name: lambda self, x: x for name in methods}))


@pytest.mark.parametrize("keep", [lambda values: values, iter])
def test_values_that_are_kept_past_their_call_are_never_cut_short(keep):
    class Hoards(Reducer):
        def reduce(self, key, values):
            self.kept = keep(values)

        def cleanup(self, context):
            yield "sum", sum(self.kept)

    with pytest.raises(JobFailed, match="only during its call"):
        run_reducer(Hoards, [(0, 1)] * 30_000)


def test_stream_steps_may_yield_and_see_no_pickles():
    class Streams(Mapper):
        def map_stream(self, batches, context):
            for batch in batches:
                yield from zip(*batch.records(), strict=True)

    class Chunks(Reducer):
        def reduce_stream(self, chunks, context):
            for chunk in chunks:
                yield from zip(chunk.keys.to_pylist(), chunk.values.to_pylist(), strict=True)

    assert list(run_job(Job(Streams, Chunks), [(2, 2.5), (1, 2)])) == [(1, 2), (2, 2.5)]


def test_a_partitioner_may_not_use_pythons_hash_of_text():
    pairs = [(("a", 1), 0), (("b", 1), 0)]
    with pytest.raises(JobFailed, match=r"mr_dask\.hash_key"):
        run_job(Job(partitioner=lambda key, n: hash(key[0]) % n, reducers=2), pairs)
    stable = Job(partitioner=lambda key, n: 1 - hash_key(key[0]) % n, reducers=2)
    assert list(run_job(stable, pairs)) == pairs[::-1]


def test_moments_are_keys_by_instant_while_clocks_go_back():
    class Moments(Mapper):
        def map_batch(self, batch, context):
            context.write_batch(batch.values.cast(pa.timestamp("s", "Europe/Berlin")), 1)

    pairs = [(0, 1603584000 + i * 7 % 12 * 600) for i in range(120_000)]
    job = Job(Moments, lambda key, values: [(key.timestamp(), sum(values))])
    result = run_job(job, pairs, split_size=300_000, memory_budget=200_000)
    assert list(result) == [(1603584000 + i * 600, 10_000) for i in range(12)]


def test_a_bags_items_are_of_the_mappers_classes_and_are_all_pairs_or_none():
    job = Job(lambda key, value: [(value == Pair("a", 1), None)])
    assert list(run(job, db.from_sequence([Pair("a", 1)]))) == [(True, None)]
    with pytest.raises(JobFailed, match=r"\(1, 2, 3\), which is none"):
        run(Job(), db.from_sequence([(1, 2), (1, 2, 3)], npartitions=1))


@pytest.mark.parametrize("column", [pd.period_range("2020", periods=1, freq="M"), [1j]])
def test_a_dataframe_keeps_values_that_arrow_has_no_type_for(column):
    assert list(run(Job(), pd.DataFrame({"x": column}))) == [(0, {"x": column[0]})]


def test_write_batch_keeps_what_is_in_an_array_and_refuses_what_is_none():
    def writing(values):
        class Writes(Mapper):
            def map_batch(self, batch, context):
                context.write_batch([1, 2], values)

        return [value for _, value in run_mapper(Writes, ["x"])]

    assert writing(np.array(["a", "b\0c"])) == ["a", "b\0c"]
    assert repr(writing(pd.Series([1.0, np.nan]))) == "[1.0, nan]"
    for odd in (np.ones((2, 2)), pa.table({"a": [1, 2]}), {1, 2}):
        with pytest.raises(JobFailed, match="write_batch takes"):
            writing(odd)


def test_run_job_reads_lines_in_the_jobs_format_and_conf_has_both_names():
    def mapper(key, value, context):
        yield key, (value, context.conf["mapreduce.job.name"])

    job = Job(mapper, input_format="keyvalue", conf={"mapred.job.name": "x"})
    assert list(run_job(job, ["a\t1"])) == [("a", ("1", "x"))]


@pytest.mark.parametrize("nested", [False, True])
def test_none_as_an_entry_of_a_map_is_an_error_not_a_crash(nested, tmp_path):
    kind, value = pa.map_(pa.string(), pa.float64()), [None]
    if nested:
        kind, value = pa.struct([("m", pa.list_(kind))]), {"m": [value]}
    job = Job(lambda *_: [(1, value)], output_format="parquet", columns={"k": int, "v": kind})
    with pytest.raises(JobFailed, match="does not fit the column 'v'"):
        run(job, [(0, 0)], tmp_path / "out")
