from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mr_dask import Job, Mapper, Sum, parse
from mr_dask.records import to_python
from tests.support import names, python, run, write


def words(_, line):
    return [(word, 1) for word in line.split()]


def total(key, values):
    yield key, sum(values)


class ByBatch(Mapper):
    def map_batch(self, batch, context):
        context.write_batch(parse.words(batch), 1)


class ByStream(Mapper):
    def map_stream(self, batches, context):
        lines = [line for batch in batches for line in to_python(batch.values)]
        context.write_batch(" ".join(lines).split(), 1)


def sources(trace):
    """For each key that was written, the numbers of the lines that it came from."""
    written = (p for task in trace.reduces for group in task.groups for p in group.written)
    return {pair.key: [line.number for line in pair.lines] for pair in written}


def test_a_trace_as_text_shows_each_stage_and_each_values_line(here):
    write(here / "in", "a b a\nb\nc a\n")
    assert str(Job(words, total, combiner=total, reducers=2).trace("in")).splitlines() == [
        "words: 3 records",
        "",
        "split 0: in, lines 1 to 2",
        "  [1] a b a",
        "      map      ('a', 1)  ('b', 1)  ('a', 1)",
        "  [2] b",
        "      map      ('b', 1)",
        "  combine      ('a', 2) [1]  ('b', 2) [1 2]",
        "",
        "split 1: in, line 3",
        "  [3] c a",
        "      map      ('c', 1)  ('a', 1)",
        "  combine      ('a', 1) [3]  ('c', 1) [3]",
        "",
        "reducer 0",
        "  shuffle  'a': 2 [1], 1 [3]",
        "    reduce   ('a', 3)",
        "  shuffle  'c': 1 [3]",
        "    reduce   ('c', 1)",
        "",
        "reducer 1",
        "  shuffle  'b': 2 [1 2]",
        "    reduce   ('b', 2)",
        "",
        "Each value is marked with the lines that it came from.",
        "The input is cut in two here, as a larger one would be.",
    ]


@settings(max_examples=40)
@given(
    lines=st.lists(st.lists(st.sampled_from("abcd"), max_size=4), min_size=1, max_size=8),
    mapper=st.sampled_from([words, ByBatch, ByStream]),
    steps=st.sampled_from([(total, None), (total, total), (Sum(), None)]),
    reducers=st.integers(1, 3),
    key=st.sampled_from([None, "a"]),
)
def test_a_trace_ends_as_a_run_does_and_names_the_right_lines(lines, mapper, steps, reducers, key):
    records = [(i, " ".join(line)) for i, line in enumerate(lines)]
    job = Job(mapper, steps[0], combiner=steps[1], reducers=reducers)
    trace = job.trace(records, key)
    assert trace.output == [pair for pair in run(job, records) if key in (None, pair[0])]
    assert sources(trace) == {
        word: [i + 1 for i, line in enumerate(lines) if word in line] for word, _ in trace.output
    }


@pytest.mark.parametrize("mapper", [words, ByBatch, ByStream])
def test_one_key_is_followed_through_a_larger_input(here, mapper):
    write(here / "in", "".join("x y\n" if i % 4000 else "y rare\n" for i in range(1, 9001)))
    trace = Job(mapper, Sum()).trace("in", key="rare", split_size=10_000)
    assert (trace.output, sources(trace)) == ([("rare", 2)], {"rare": [4000, 8000]})


def test_a_trace_says_when_it_left_records_out_or_did_not_find_the_key(here):
    write(here / "in", "a\n" * 100)
    assert "the first 20 records" in str(Job(words, total).trace("in"))
    assert "did not write the key 'b'" in str(Job(words, total).trace("in", key="b"))


def test_a_group_is_followed_by_its_leading_field_and_in_its_order():
    job = Job(reducer=lambda key, values: [(f"first of {key[0]}", next(values))], group_by=1)
    trace = job.trace([((7, 2), "late"), ((8, 0), "other"), ((7, 1), "early")], key="7")
    assert (trace.output, sources(trace)) == ([("first of 7", "early")], {"first of 7": [3, 1]})


def test_what_cleanup_writes_is_put_down_to_no_line():
    class InMapper(Mapper):
        counts = Counter()  # noqa: RUF012

        def map(self, key, line, context):
            self.counts.update(line.split())

        def cleanup(self, context):
            return self.counts.items()

    assert sources(Job(InMapper, total).trace([(0, "a"), (1, "a")])) == {"a": []}


def test_lines_of_several_files_are_told_apart(here):
    write(here / "in/x", "a\n")
    write(here / "in/y", "b\na\n")
    text = str(Job(words, total).trace("in"))
    assert "'a': 1 [a1], 1 [b2]" in text
    assert "a is in/x, b is in/y." in text


def test_the_option_traces_inputs_and_writes_nothing(here):
    write(here / "one", "to be\n")
    write(here / "two", "be\n")
    done = python("-m", "pipelines.wordcount", "one", "two", "--trace-key", "be", cwd=here)
    assert (done.returncode, "reduce   ('be', 2)" in done.stdout) == (0, True), done
    assert "'to'" not in done.stdout
    assert names(here) == ["one", "two"]


def test_a_streaming_key_is_shown_without_the_fields_that_sort_it(here):
    write(here / "in", "a\t9\nb\t1\na\t10\n")
    properties = {
        "stream.num.map.output.key.fields": "2",
        "mapreduce.job.output.key.comparator.class": "org.apache.hadoop.mapred.lib."
        "KeyFieldBasedComparator",
        "mapreduce.partition.keycomparator.options": "-k2,2nr",
    }
    words = [f"-D{name}={value}" for name, value in properties.items()]
    words += ["-input", "in", "-mapper", "cat", "-reducer", "cat", "--trace-key", "a"]
    done = python("-c", "from mr_dask.cli import main; main()", "streaming", *words, cwd=here)
    shuffled = [line.split()[1] for line in done.stdout.splitlines() if "shuffle" in line]
    assert shuffled == [r"'a\t10':", r"'a\t9':"], done
