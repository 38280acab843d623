"""What the inner jobs of a chain write aside, count and note is not lost."""

import pandas as pd
import pytest

from tests.support import names, python, write

CHAIN = """
from mr_dask import Job

def sift(key, word, context):
    if word.startswith(context.conf["letter"]):
        context.write_to("rejects", word, len(word))
        context.increment("quality", "rejected")
    elif word == "plum":
        context.write_to("onward", key, word)
    else:
        context.write(key, word)

def steps(command):
    first = command.run(Job(sift, conf={"letter": "r"}), command.inputs)
    second = command.run(Job(sift, conf={"letter": "s"}), first)
    last = Job(lambda k, word, c: c.write_to("rejects", word, 0) if word == "fig" else [(word, 1)])
    command.finish(last, [second, first.side_output("onward")])

Job().main(steps=steps)
"""


@pytest.fixture
def chain(tmp_path):
    write(tmp_path / "in", "fig\nrotten\nsour\nplum\npear\n")
    return lambda *args: python("-c", CHAIN, "in", *args, "--workers=0", cwd=tmp_path)


def test_side_outputs_that_no_job_reads_reach_the_output_and_counters_are_shown(chain, tmp_path):
    done = chain("out")
    assert done.stderr.count("\tquality\n\t\trejected=1\n") == 2
    assert {name: (tmp_path / "out" / name).read_text() for name in names(tmp_path / "out")} == {
        "_SUCCESS": "",
        "part-r-00000": "pear\t1\nplum\t1\n",
        "rejects-m-00000": "fig\t0\n",
        "rejects-r-00001": "rotten\t6\n",
        "rejects-r-00002": "sour\t4\n",
    }
    assert chain("out", "--overwrite", "--format=parquet").returncode == 0
    rejects = pd.concat(map(pd.read_parquet, sorted((tmp_path / "out").glob("*rejects*"))))
    assert rejects.values.tolist() == [["fig", 0], ["rotten", 6], ["sour", 4]]


def test_a_printed_result_says_which_side_outputs_it_leaves_out(chain):
    done = chain("-", "--quiet")
    assert done.stdout == "pear\t1\nplum\t1\n"
    assert done.stderr.count("The side output rejects, of 1 pair, is not printed") == 3


@pytest.mark.parametrize("option", ["--trace", "--check", "--trace-key=小明"])
def test_a_report_reaches_a_console_that_lacks_its_characters(tmp_path, option):
    done = python(
        "-m", "pipelines.average", option, cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"}
    )
    assert done.returncode == 0, done.stderr
    assert ("\\u5c0f\\u660e" in done.stdout) == (option != "--check")
