import io
import sys
from collections import Counter

import pytest
from dask.utils import key_split
from distributed import Client, get_task_stream
from hypothesis import given, settings
from hypothesis import strategies as st

from mr_dask import Job, Sum, TotalOrder
from mr_dask.run.summary import skew
from tests.notebooks.kernels import Page
from tests.support import ROOT, python, run, wait_until, write

MARKUP = "<u onclick='x'>x</u><b>x</b>"


def total(key, values):
    yield key, sum(values)


@pytest.mark.parametrize("view", ["job", "run", "trace", "check"])
def test_users_text_is_shown_as_text(here, view):
    def mapper(_, line, context):
        context.increment(line, line)
        yield line, 1

    def count(key, values):
        yield key, len(list(values))

    count.__name__ = MARKUP
    path = write(here / '" onclick="<u>', f"{MARKUP}\n" * 4)
    job = Job(mapper, count, combiner=count, name=MARKUP, columns=[MARKUP, "n"])
    shown = job if view == "job" else run(job, path) if view == "run" else getattr(job, view)(path)
    html = shown._repr_html_()
    page = Page(html)
    assert page.text.count("<b>x</b>") >= 2
    assert "<b>x</b>" not in html
    assert not {"u", "script", "style"} & page.tags
    assert "onclick" not in page.attributes


def test_a_job_shows_its_stages_in_order():
    job = Job(reducer=Sum(), partitioner=TotalOrder(), reducers=3, output_format="parquet")
    texts = [text for text in Page(job._repr_html_()).texts if text != "→"]
    assert " ".join(texts[1:]) == (
        "split lines map identity by batch combine Sum partial results "
        "shuffle TotalOrder sorted by key reduce Sum 3 reducers output parquet"
    )
    assert "reduce" not in Page(Job(reducers=0)._repr_html_()).texts


def test_a_result_shows_rows_counters_phases_parts_skew_and_heavy_keys():
    pairs = [("hot", 1)] * 900 + [(f"k{i:02}", 1) for i in range(50)]
    texts = Page(run(Job(reducer=total, reducers=2), pairs)._repr_html_()).texts
    for wanted in ("First 10 rows", "part-r-00001", "'hot'", "900 values", "commit", "950"):
        assert wanted in texts
    assert any(text.startswith("Skew") and "'hot' has 900" in text for text in texts)
    assert skew(run(Job(reducer=total, reducers=2), [(i, 1) for i in range(900)])) is None


def test_an_empty_or_unreadable_result_still_displays(here):
    assert "wrote none" in Page(run(Job(lambda k, v: []), [(1, 1)])._repr_html_()).text
    result = run(Job(), [(1, {"a": 1})], "out")
    assert "cannot be shown" in Page(result._repr_html_()).text


@settings(max_examples=10)
@given(st.lists(st.integers(1, 400), min_size=1, max_size=12), st.sampled_from([1000, 2**26]))
def test_the_heaviest_keys_are_counted_exactly_across_chunks(sizes, budget):
    pairs = [(key, "x" * 2000) for key, size in enumerate(sizes) for _ in range(size)]
    (load,) = run(Job(reducer=lambda key, values: []), pairs, memory_budget=budget * 500).loads
    heavy = [(n, repr(key)) for key, n in Counter(key for key, _ in pairs).most_common(5) if n > 1]
    assert (load.values, list(load.heaviest)) == (len(pairs), heavy)


@pytest.mark.parametrize("steps", [{"reducer": Sum()}, {"reducer": total, "combiner": total}])
def test_the_heaviest_keys_are_estimated_before_they_are_combined(steps):
    assert "2 values" in Page(run(Job(**steps), [("a", 1), ("b", 1), ("a", 1)])._repr_html_()).texts
    pairs = [(i if i % 4 else -1, 1) for i in range(40_000)]
    loads = run(Job(**steps, reducers=2), pairs).loads
    assert [key for load in loads for key in load.uncombined] == [
        (pytest.approx(10_000, rel=0.1), "-1")
    ]


def test_the_dashboard_names_tasks_by_stage_and_job(scheduler):
    job = Job(lambda _, line: [(line, 1)], Sum(), name="word_count 2")
    with Client(scheduler, set_as_default=False) as client, get_task_stream(client) as stream:
        job.run(ROOT / "data/words.txt", client=client, split_size=10, quiet=True)
    stages = ("job", "map", "combine", "reduce", "report")
    assert {key_split(task["key"]) for task in stream.data} == {f"{s}-word-count" for s in stages}


@pytest.mark.parametrize("partitioner", [None, TotalOrder()])
def test_each_split_is_mapped_once(partitioner, capsys):
    job = Job(lambda key, line: [print(key) or (line, 1)], partitioner=partitioner, reducers=2)
    run(job, ROOT / "data/words.txt", split_size=50)
    # A total order maps a sample first.
    assert set(Counter(capsys.readouterr().out.split()).values()) == {2 if partitioner else 1}


SCRIPT = """
import os, sys
from mr_dask import Job
def loud(key, line):
    print("saw", line)
    os.system("echo child")
    yield line, 1
Job(loud).main()
"""


@pytest.mark.parametrize("place", [[], ["--workers", "0"], ["--workers", "1"]])
def test_prints_stay_out_of_a_result_on_standard_output(here, place):
    write(here / "in", "a\n")
    done = python(write(here / "job.py", SCRIPT), "in", "-", *place, cwd=here)
    assert done.stdout == "a\t1\n"
    assert (done.stderr.count("saw a\n"), done.stderr.count("child")) == (1, 1)


def test_on_a_terminal_bars_are_wiped_before_a_task_prints(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def slow(key, line):
        print("saw", line, file=sys.stderr)
        wait_until(lambda: "saw" in sys.stderr.getvalue())
        return []

    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    Job(slow).run([(0, "a")])
    before = terminal.getvalue().partition("saw a")[0]
    assert "0/1 tasks" in before
    assert before.replace("\x1b[A", "").endswith(" \r")


def test_a_command_line_loads_nothing_that_only_notebooks_need(here):
    done = python("-X", "importtime", "-m", "pipelines.wordcount", cwd=here)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "mr_dask.job" in loaded
    assert not loaded & {"mr_dask.diagnose", "mr_dask.run.display", "mr_dask.run.markup", "IPython"}
