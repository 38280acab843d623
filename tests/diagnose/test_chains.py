import json

from tests.support import python, write

SCRIPT = """
from mr_dask import Job, Sum
first = Job(lambda _, line: [("k", int(line))], Sum(), name="first")
second = Job(lambda key, total: [(key, 60 // total)], name="second")
first.main(steps=lambda command: command.finish(second, command.run(first, command.inputs)))
"""


def chain(here, lines, *options):
    write(here / "in", lines)
    return python(write(here / "job.py", SCRIPT), "in", *options, "--workers", "0", cwd=here)


def test_an_inner_job_keeps_its_reducer_and_reports_one_line(here):
    done = chain(here, "1\n2\n", "-", "--reducers", "0")
    assert done.stdout == "k\t20\n"
    assert done.stderr.startswith("first: read 2 records and wrote 1 ")
    assert done.stderr.count("Counters") == 1


def test_an_inner_jobs_skipped_records_are_listed_in_the_output(here):
    done = chain(here, "1\nx\n2\n", "out", "--skip-bad-records", "1")
    assert done.returncode == 0, done
    assert json.loads((here / "out/_skipped.jsonl").read_text())["record"] == "x"


def test_a_failure_on_what_the_chain_wrote_is_not_skipped(here):
    done = chain(here, "0\n", "-", "--skip-bad-records", "1")
    assert (done.returncode, "ZeroDivisionError" in done.stderr) == (1, True)
