import functools
import operator
import pkgutil
import random
import zlib
from collections import Counter

import dask.bag as db
import pytest

import pipelines
from mr_dask import Aggregate, Input, Job, JobFailed, Mapper, Partitioner, Reducer, Sum, TotalOrder
from tests.support import ROOT, names, python, write

WORDS, SCORES = ROOT / "data/words.txt", ROOT / "data/scores.txt"


def words(_, line):
    return [(word, 1) for word in line.split()]


def scores(_, line):
    name, _, score = line.split()
    yield name, int(score)


def total(key, values):
    yield key, sum(values)


def mean(key, values):
    values = list(values)
    yield key, sum(values) / len(values)


def only(check):
    assert not check.passed
    (finding,) = check.findings
    return finding


def test_a_mean_as_its_own_combiner_is_caught_at_the_smallest_key():
    finding = only(Job(scores, mean, combiner=mean).check(SCORES))
    assert (finding.step, finding.key) == ("combiner", "小强")
    assert dict(finding.evidence)["with no combiner"] == "74.0"
    assert dict(finding.evidence)["combined in two tasks"] == "74.5"
    assert "mean of means" in finding.cause


def test_a_mean_is_caught_where_keys_have_two_values_and_one_is_said_to_be_too_few():
    job = Job(combiner=mean, reducer=mean)
    assert only(job.check([("a", 5), ("b", 1), ("b", 2)])).key == "b"
    assert "too few" in str(job.check([("a", 5), ("b", 1)]))


def test_a_count_as_its_own_combiner_is_caught():
    def count(key, values):
        yield key, len(list(values))

    assert only(Job(words, count, combiner=count).check(WORDS)).step == "combiner"


def test_a_combiner_that_is_wrong_only_in_its_second_pass_is_caught():
    def negated(key, values):
        return [(key, -value) for value in values]

    def sizes(key, values):
        yield key, sum(1 if abs(value) == 1 else 0 for value in values)

    def doubled(key, values):
        return [(key, {1: -1, -1: 5}[value]) for value in values]

    assert Job(words, sizes, combiner=negated).check(WORDS).passed
    assert "combined twice" in dict(only(Job(words, sizes, combiner=doubled).check(WORDS)).evidence)


def test_an_aggregate_that_merges_means_is_caught():
    class Average(Aggregate):
        def partial(self, values):
            return sum(values) / len(values)

        merge = partial

    assert "`merge`" in only(Job(scores, Average()).check(SCORES)).cause


def test_a_combiner_that_changes_its_key_is_caught():
    job = Job(words, total, combiner=lambda key, values: [(key.upper(), sum(values))])
    finding = only(job.check(WORDS))
    assert (finding.key, "changes its key" in finding.cause) == ("and", True)


@pytest.mark.parametrize(
    "reducer",
    [
        lambda key, values: [(key, sum(map(int, values)))],
        lambda key, values: [(key, "+".join(sorted(values)))],  # It needs the combiner.
    ],
)
def test_a_combiner_that_changes_its_values_type_is_caught(reducer):
    job = Job(words, reducer, combiner=lambda key, values: [(key, str(sum(map(int, values))))])
    finding = only(job.check(WORDS))
    assert (finding.key, "value's type" in finding.cause) == ("and", True)


@pytest.mark.parametrize("pick", [list, next, lambda values: list(values)[1]])
def test_a_reducer_that_depends_on_the_order_of_values_is_caught(pick):
    pairs = [(key, value) for key in "ba" for value in range(7)]
    finding = only(Job(reducer=lambda key, values: [(key, pick(values))]).check(pairs))
    assert (finding.step, finding.key, "order" in finding.cause) == ("reducer", "a", True)


class Sections(Mapper):
    section = "none"

    def map(self, key, line, context):
        if line.startswith("#"):
            self.section = line
        else:
            yield self.section, 1


@pytest.mark.parametrize("reducers", [0, 1])
def test_a_mapper_that_carries_state_is_caught(here, reducers):
    write(here / "in", "#a\nx\n#b\ny\n")
    finding = only(Job(Sections, Sum(), reducers=reducers).check("in"))
    assert (finding.step, finding.key, "carries state" in finding.cause) == ("mapper", "#a", True)


def test_state_in_a_global_is_caught():
    seen = set()

    def unseen(_, line):
        new = set(line.split()) - seen
        seen.update(new)
        return [(word, 1) for word in new]

    assert only(Job(unseen, Sum()).check(WORDS)).step == "mapper"


def test_a_reducer_that_carries_state_between_keys_is_caught():
    class Rank(Reducer):
        rank = 0

        def reduce(self, key, values):
            self.rank += 1
            yield key, self.rank

    assert "each reducer" in only(Job(words, Rank).check(WORDS)).cause


class InTurn(Partitioner):
    turn = 0

    def partition(self, key, reducers):
        self.turn += 1
        return self.turn % reducers


@pytest.mark.parametrize(
    ("partitioner", "cause"),
    [
        (lambda key, reducers: random.SystemRandom().randrange(reducers), "chance"),
        (InTurn, "remembers"),
        (lambda key, reducers: key.__hash__() % reducers, "hash()"),
    ],
)
def test_a_partitioner_that_is_not_repeatable_is_caught(partitioner, cause):
    finding = only(Job(words, total, partitioner=partitioner, reducers=2).check(WORDS))
    assert (finding.step, cause in finding.cause) == ("partitioner", True)


@pytest.mark.parametrize("reducers", [1, 2])
def test_a_partitioner_that_a_task_would_refuse_is_a_finding(reducers):
    job = Job(words, total, partitioner=lambda key, count: hash(key) % count, reducers=reducers)
    assert "hash()" in only(job.check(WORDS)).cause


def test_a_partitioner_that_parts_a_group_is_caught():
    job = Job(
        reducer=lambda key, values: [(key[0], sum(values))],
        group_by=1,
        partitioner=lambda key, reducers: key[1] % reducers,
    )
    assert "group_by" in only(job.check([(("a", 0), 1), (("a", 1), 1)])).cause


def test_a_step_that_uses_chance_is_blamed_for_that_alone():
    job = Job(lambda _, line: [(line, random.SystemRandom().random())], mean, combiner=mean)
    assert "chance" in only(job.check(WORDS)).cause


def test_a_side_output_is_checked_too():
    class Numbered(Mapper):
        count = 0

        def map(self, key, line, context):
            self.count += 1
            context.write_to("numbered", line, self.count)

    assert only(Job(Numbered).check(WORDS)).step == "mapper"


class InMapper(Mapper):
    def setup(self, context):
        self.counts = Counter()

    def map(self, key, line, context):
        self.counts.update(line.split())

    def cleanup(self, context):
        return self.counts.items()


class Tally:
    def __init__(self, count):
        self.count = count


RIGHT = {
    "in-mapper combining": Job(InMapper, total, combiner=total),
    "identity": Job(),
    "map only": Job(words, reducers=0),
    "total order": Job(words, total, partitioner=TotalOrder(), reducers=3),
    "own partitioner": Job(words, total, partitioner=lambda k, n: zlib.crc32(k.encode()) % n),
    "objects": Job(words, lambda key, values: [(key, Tally(sum(values)))]),
    "sets": Job(lambda at, line: [(w, at) for w in line.split()], lambda k, v: [(k, set(v))]),
    "secondary sort": Job(
        lambda at, line: [((word, at), at) for word in line.split()],
        lambda key, values: [(key[0], list(values))],
        group_by=1,
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_job_passes(name):
    check = RIGHT[name].check(WORDS)
    assert check.passed, check


@pytest.mark.parametrize(
    "written",
    [lambda k, x: (k, x), lambda k, x: (x, k), lambda k, x: (k, f"sum={x}"), lambda k, x: (k, [x])],
)
def test_float_sums_that_differ_only_by_rounding_pass(written):
    rng = random.Random(1)
    pairs = [(key, rng.uniform(-1e6, 1e6)) for key in "ab" for _ in range(300)]
    pairs += [("b", -value) for key, value in pairs if key == "b"]  # These cancel.
    values = [value for key, value in pairs if key == "a"]
    added = functools.partial(functools.reduce, operator.add)  # Python 3.12's `sum` rounds less.
    assert added(values) != added(reversed(values))
    job = Job(combiner=total, reducer=lambda key, values: [written(key, added(values))])
    assert job.check(pairs).passed


def test_large_integers_must_be_exact():
    job = Job(reducer=lambda key, values: [(key, next(values))])
    assert not job.check([("a", 10**17), ("a", 10**17 + 1)]).passed


@pytest.mark.parametrize("name", [m.name for m in pkgutil.iter_modules(pipelines.__path__)])
def test_every_bundled_pipeline_passes(name, here):
    done = python("-m", f"pipelines.{name}", "--check", cwd=here)
    assert (done.returncode, "the check passed" in done.stdout) == (0, True), done
    assert names(here) == []


def test_a_failure_names_the_real_line(here):
    write(here / "in", "a b 1\n" * 500 + "broken\n" + "a b 1\n" * 100)
    with pytest.raises(JobFailed, match=r"^in:501: ValueError"):
        Job(scores, mean).check("in", split_size=1000)
    assert Job(scores, mean).check("in", skip_bad_records=1).passed


def test_a_large_input_is_sampled_from_all_over(here):
    write(here / "in", "a b 1\n" * 20_000 + "".join(f"z b {i}\n" for i in range(20_000)))
    check = Job(scores, mean, combiner=mean).check("in", split_size=50_000)
    assert (check.records, check.whole, only(check).key) == (2000, False, "z")


def test_repeats_that_lie_beyond_the_sample_are_stood_in_for(here):
    write(here / "in", "".join(f"u{i % 2500} b {i * i % 97}\n" for i in range(7500)))
    assert only(Job(scores, mean, combiner=mean).check("in")).step == "combiner"
    sound = Job(scores, total, combiner=total).check("in")
    assert (sound.passed, sound.notes) == (True, ())
    first = Job(scores, lambda key, values: [(key, next(values))]).check("in")
    assert first.passed and "depend on the order" in first.notes[0]


def test_a_sample_of_large_records_is_a_smaller_one(here):
    for name in "abc":
        write(here / "in" / name, name * 400_000)
    check = Job(lambda _, text: [(text[0], len(text))], input_format="whole").check("in")
    assert (check.records, check.whole, check.passed) == (2, False, True)


def test_results_bags_and_side_files_can_be_checked(here):
    write(here / "factor", "2")

    def scaled(key, value, context):
        yield "all", value * int(context.file("factor").read_text())

    job = Job(scaled, mean, combiner=mean, files=["factor"])
    result = Job(words, total).run(WORDS, workers=0, quiet=True)
    for inputs in (
        result,
        db.from_sequence([1, 2, 7], npartitions=2),
        Input([(1, 2), (1, 4), (1, 9)]),
    ):
        assert only(job.check(inputs)).key == "all"


def test_an_empty_input_does_not_pass(here):
    with pytest.raises(JobFailed, match="no records"):
        Job().check(write(here / "in", ""))


SCRIPT = """
from mr_dask import Job
def mean(key, values):
    values = list(values)
    print("noise")
    yield key, sum(values) / len(values)
first = Job(lambda _, line: [("k", int(line))], name="first")
second = Job(combiner=mean, reducer=mean, name="second")
first.main(steps=lambda command: command.finish(second, command.run(first, command.inputs)))
"""


@pytest.mark.parametrize("paths", [["in"], ["in", "out"]])
def test_the_option_checks_each_job_of_a_chain_and_writes_nothing(here, paths):
    write(here / "in", "1\n2\n9\n")
    done = python(write(here / "job.py", SCRIPT), *paths, "--check", cwd=here)
    assert done.returncode == 1
    assert "first: the check passed on 3 records" in done.stdout
    assert "second: the check found 1 problem" in done.stdout
    assert "noise" not in done.stdout
    assert names(here) == ["in", "job.py"]
