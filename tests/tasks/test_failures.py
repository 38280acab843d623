"""A failure names the file, the line, the record and the user's code."""

import gzip
import json
import sys

import pyarrow as pa
import pytest

from mr_dask import Job, JobFailed, Mapper, Reducer, Sum
from tests.support import names, run, write


def numbers(key, value, context):
    context.write("seen", 1)
    context.write_to("side", value, None)
    context.write("sum", int(value))


class Numbers(Mapper):
    def setup(self, context):
        self.seen = 0

    def map_batch(self, batch, context):
        self.seen += len(batch)
        context.write_batch(batch.values, None, output="side")
        context.write_batch("sum", batch.values.cast(pa.int64()))

    def cleanup(self, context):
        context.write("seen", self.seen)


def lines_with(bad, count=3000):
    return "".join("x\x1b\r\n" if n in bad else f"{n}\r\n" for n in range(1, count + 1)).encode()


@pytest.mark.parametrize(("mapper", "code"), [(numbers, "int(value)"), (Numbers, "cast(")])
@pytest.mark.parametrize("name", ["in.txt", "in.txt.gz"])
def test_a_bad_record_is_named_wherever_it_lies(mapper, code, name, here):
    data = lines_with({2718})
    write(here / name, gzip.compress(data) if name.endswith(".gz") else data)
    with pytest.raises(JobFailed) as failure:
        run(Job(mapper, Sum()), name, "deep/out", split_size=1000)
    message = str(failure.value)
    assert message.startswith(f"{name}:2718: ")
    assert "record: x\\x1b\n" in message
    assert "test_failures.py" in message
    assert code in message
    assert names(here) == [name]


@pytest.mark.parametrize("mapper", [numbers, Numbers])
@pytest.mark.parametrize("split_size", [1000, 10**6])
def test_skipped_records_are_counted_kept_and_leave_no_pairs(mapper, split_size, here):
    bad = [1, 17, 18, 2718, 3000]
    write(here / "in", lines_with(bad))
    result = run(Job(mapper, Sum()), "in", "out", split_size=split_size, skip_bad_records=5)
    assert dict(result) == {"seen": 2995, "sum": sum(range(3001)) - sum(bad)}
    assert len(result.side_output("side")) == 2995
    assert result.counters["Skipped records"]["Bad records"] == 5
    kept = list(map(json.loads, (here / "out/_skipped.jsonl").read_text().splitlines()))
    assert [(k["file"], k["line"], k["record"]) for k in kept] == [("in", n, "x\x1b") for n in bad]
    assert any("in:2718" in note for note in result.notes)


@pytest.mark.parametrize("reducers", [0, 1])
@pytest.mark.parametrize("split_size", [1000, 10**6])
def test_the_limit_on_bad_records_is_for_the_whole_job(reducers, split_size, here):
    write(here / "in", lines_with([1, 1500, 2718]))
    with pytest.raises(JobFailed, match=r"(?s)in:2718: .*--skip-bad-records 2"):
        run(Job(numbers, reducers=reducers), "in", "out", split_size=split_size, skip_bad_records=2)
    assert names(here) == ["in"]


def test_skip_drops_a_record_on_purpose_in_either_step():
    def mapper(key, value, context):
        for i in range(100):
            context.write(key, i)
        if key == "b":
            context.skip("no b")

    def reducer(key, values, context):
        context.write(key, sum(values))
        if key == "c":
            context.skip("no c")

    result = run(Job(mapper, reducer), [(key, 0) for key in "abcd"])
    assert list(result) == [("a", 4950), ("d", 4950)]
    assert result.counters["Skipped records"] == {"no b": 1, "no c": 1}


@pytest.mark.parametrize(
    ("mapper", "message"),
    [
        (lambda k, v: sys.exit(3), r"in:1: the code called sys.exit\(3\)"),
        (lambda k, v: next(iter(())), "in:1: StopIteration"),
        (lambda k, v: (v, 1), "in:1: the mapper returned .*yield"),
        (lambda k, v: iter(["ab"]), r"in:1: the mapper must give \(key, value\), not 'ab'"),
        (lambda k, v: [(v, open("missing"))], "in:1: FileNotFoundError"),  # noqa: SIM115
        (lambda k, v: [(v, (x for x in v))], "in:1: TypeError: cannot pickle"),
        (lambda k, v: [(v, "two\nlines" * (v == "b"))], "in:2: .*line end.*parquet"),
    ],
)
def test_any_mistake_in_a_mapper_names_its_record(mapper, message, here):
    write(here / "in", "a\nb\n")
    with pytest.raises(JobFailed, match=message):
        run(Job(mapper, reducers=0), "in", "out")


def test_a_batch_mappers_bad_output_names_its_record(here):
    class Ratios(Mapper):
        def map_batch(self, batch, context):
            context.write_batch("k", batch.values.cast(pa.float64()))

    write(here / "in", "1\n2\nnan\n4\n")
    with pytest.raises(JobFailed, match="in:3: Sum cannot take nan"):
        run(Job(Ratios, Sum()), "in")


@pytest.mark.parametrize("role", ["reducer", "combiner"])
def test_a_reducers_failure_shows_the_key(role):
    def invert(key, values):
        yield key, 1 / sum(values)

    with pytest.raises(JobFailed, match=f"(?s){role} failed on the key 'b': ZeroDivision.*1 / sum"):
        run(Job(**{role: invert}), [("a", 1), ("b", 0)])


def test_a_failure_in_setup_names_the_method():
    class Broken(Reducer):
        def setup(self, context):
            context.file("absent")

    with pytest.raises(JobFailed, match=r"reducer's setup: KeyError.*'absent'"):
        run(Job(reducer=Broken), [("a", 1)])


def test_the_users_except_cannot_hide_a_failed_write(here):
    def careless(key, value, context):
        for i in range(200):
            try:  # noqa: SIM105
                context.write(i, "\n" * (i == 0) + "x" * 200_000)
            except Exception:
                pass

    with pytest.raises(JobFailed, match="line end"):
        run(Job(careless, reducers=0), [(0, 0)], "out")


def test_a_job_that_wrote_nothing_says_so():
    result = run(Job(lambda key, value: None), [(0, 0), (1, 1)])
    assert result.notes == ("The job read 2 records and wrote none.",)


def test_a_record_whose_pair_is_bad_can_be_skipped(here):
    def mapper(key, value, context):
        context.write("seen", 1)
        context.write_to("side", value, None)
        context.write("sum", float(value))

    write(here / "in", "1\nnan\n2\nnan\nx\n4\n")
    result = run(Job(mapper, Sum()), "in", "out", skip_bad_records=3)
    assert dict(result) == {"seen": 3, "sum": 7.0}
    assert [value for value, _ in result.side_output("side")] == ["1", "2", "4"]


def test_none_among_keys_is_a_key_and_comes_first(here):
    write(here / "in", "a\n\nb\n")
    assert list(run(Job(lambda key, value: [(value or None, 1)]), "in")) == [
        (None, 1),
        ("a", 1),
        ("b", 1),
    ]
