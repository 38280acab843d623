"""`Command` as a step of a Python job."""

import pandas as pd
import pytest

from mr_dask import Input, Job, JobFailed, Sum
from mr_dask.streaming import Command
from tests.support import parts, run, write

WORDS = ["awk", '{ for (i = 1; i <= NF; i++) print $i "\\t1" }']
TOTALS = ["awk", "-F\t", '{ n[$1] += $2 } END { for (k in n) print k "\\t" n[k] }']


def test_a_mapper_reads_lines_and_gives_text_or_the_named_types(here):
    write(here / "in", "to be\né to\n")
    listed = Job(Command(WORDS), lambda word, ones: [(word, list(ones))])
    assert dict(run(listed, "in")) == {"be": ["1"], "to": ["1", "1"], "é": ["1"]}
    assert dict(run(Job(Command(WORDS, value=int), Sum()), "in")) == {"be": 1, "to": 2, "é": 1}


def test_a_mapper_of_pairs_reads_keys_too():
    job = Job(Command("cat", key=int, value=float), reducers=0)
    assert list(run(job, [(1, 0.5), (2**70, 2.0)])) == [(1, 0.5), (2**70, 2.0)]


def test_a_mapper_of_other_formats_reads_their_records(here):
    write(here / "in", '{"a": 1}\n')
    job = Job(Command("cat"), reducers=0)
    assert list(run(job, Input("in", format="jsonl"))) == [('{"a": 1}', "")]
    pd.DataFrame({"shop": ["x"], "price": [2]}).to_parquet("in.parquet")
    assert list(run(job, Input("in.parquet", format="parquet"))) == [("x", "2")]


def test_a_combiner_gives_the_reducer_the_types_that_the_mapper_wrote():
    job = Job(
        lambda n, _: [(n % 2 * 10, n)],
        lambda key, values: [(key, sum(values))],
        combiner=Command(TOTALS),
    )
    result = run(job, [(n, "") for n in range(5)])
    assert list(result) == [(0, 6), (10, 4)]
    assert result.counters["Map-Reduce Framework"]["Combine output records"] == 2


@pytest.mark.parametrize(
    ("pair", "shown"),
    [(((1, 2), ""), r"\(1, 2\)"), (("a\tb", "1"), r"'a\\tb'"), (("a", None), "None")],
)
def test_a_combiner_refuses_a_pair_that_its_line_would_change(pair, shown):
    with pytest.raises(JobFailed, match=f"cannot be the combiner of {shown}"):
        run(Job(combiner=Command("cat")), [pair, (pair[0], "2")])


def test_a_combiner_takes_tabs_and_none_once_it_is_told_of_them():
    pairs = [("a\tb", None), ("a\tb", "1")]
    conf = {"stream.num.reduce.output.key.fields": 2}
    assert list(run(Job(combiner=Command("cat", like_pipe=True), conf=conf), pairs)) == pairs


def test_a_reducer_reads_tuples_as_fields_on_a_real_cluster(here, scheduler):
    write(here / "show.sh", '#!/bin/sh\necho reporter:counter:G,n,1 >&2\ntr "\\t" "$MARK"\n')
    reducer = Command("show.sh", env={"MARK": ","}, like_pipe=True)
    job = Job(reducer=reducer, files=["show.sh"], order="desc")
    result = job.run([(("a", 2), 0.5), (("a", 10), None)], "out", client=scheduler, quiet=True)
    assert parts("out") == {"part-r-00000": b"a,10\na,2,0.5\n"}
    assert result.counters["G"]["n"] == 1


@pytest.mark.parametrize(
    ("command", "pair", "message"),
    [
        (Command("cat"), ("a", "two\nlines"), "holds a line end"),
        (Command("cat"), ("a", b"\xff"), "value=bytes"),
        (Command("cat", value=int), ("a", "0x10"), "bad value.*0x10"),
        (Command("sleep 300"), ("a", ""), "timed out"),
    ],
)
def test_what_goes_wrong_is_named(command, pair, message):
    with pytest.raises(JobFailed, match=message):
        run(Job(command), [pair], task_timeout=0.3 if "sleep" in repr(command) else 0)


def test_a_bad_command_is_refused_when_it_is_made():
    with pytest.raises(ValueError, match="empty"):
        Command("")
    with pytest.raises(TypeError, match="list"):
        Command("cat", value=list)


def test_a_command_is_given_the_text_of_a_pickled_field():
    earlier = Job(lambda *_: [("k", (1, {2}))]).run([(0, 0)], workers=0, quiet=True)
    found = Job(Command("cat"), reducers=0).run(earlier, workers=0, quiet=True)
    assert list(found) == [("k", "1\t{2}")]


def test_a_command_that_stops_early_fails_unless_like_pipe(here):
    write(here / "in", "fig\n" * 100_000)
    with pytest.raises(JobFailed, match=r"(?s)input unread.*like_pipe=True"):
        run(Job(Command("head -n 1")), "in")
    assert list(run(Job(Command("head -n 1", like_pipe=True)), "in")) == [("fig", None)]


def test_its_scripts_travel_as_they_are_at_each_run_and_side_files_win(here, scheduler):
    write(here / "bin/say.sh", "#!/bin/sh\n. bin/word.sh; echo $WORD\n")
    job = Job(Command("bin/say.sh"), reducers=0)
    for word in ("fig", "plum"):
        write(here / "bin/word.sh", f"WORD={word}\n")
        assert list(job.run([(1, 1)], client=scheduler, quiet=True)) == [(word, "")]
    write(here / "other/say.sh", "echo other\n")
    assert list(run(job.replace(files={"bin": "other"}), [(1, 1)])) == [("other", "")]
