import os
import signal
import subprocess
import sys

import pytest

from benchmarks import inputs
from mr_dask.cli import main
from tests.support import ROOT, names, parts, python, write

SCRIPT = """
from collections import namedtuple
from mr_dask import Job, Mapper

Seen = namedtuple("Seen", "label count")

class Tokenize(Mapper):
    def map(self, key, value, context):
        context.increment("Text", "Lines")
        for word in value.split():
            context.write(word, Seen(context.conf["label"], 1 / len(word.strip("."))))

def add(key, values):
    values = list(values)
    assert all(isinstance(value, Seen) for value in values)
    yield key, (values[0].label, sum(value.count for value in values))

Job(Tokenize, add).main()
"""


@pytest.mark.parametrize("where", ["threads", "processes", "scheduler"])
def test_a_script_with_no_main_guard_runs_and_fails_alike_anywhere(where, request, tmp_path):
    write(tmp_path / "job.py", SCRIPT)
    write(tmp_path / "in", "a bb\na\n")
    options = ["-D", "label=x=y", "-Dmapred.reduce.tasks=2", "--split-size", "4"]
    if where == "scheduler":
        options += ["--scheduler", request.getfixturevalue("scheduler")]
    options += ["--workers", "2"] * (where == "processes")
    done = python("job.py", "in", "out", *options, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert list(parts(tmp_path / "out").values()) == [b"a\tx=y\t2.0\n", b"bb\tx=y\t0.5\n"]
    assert "\tLines=2\n" in done.stderr
    assert "read 2 records and wrote 2 to 2 parts in out" in done.stderr

    write(tmp_path / "in", "a bb\na ...\n")
    failed = python("job.py", "in", "out", "--overwrite", "--quiet", *options, cwd=tmp_path)
    assert failed.returncode == 1
    assert failed.stderr.startswith("Error: in:2: ZeroDivisionError")
    assert "job.py:11 in map\n" in failed.stderr
    assert "Traceback" not in failed.stderr
    assert names(tmp_path) == [
        "in",
        "job.py",
        "out",
        "out/_SUCCESS",
        *(f"out/part-r-0000{i}" for i in (0, 1)),
    ]


@pytest.mark.parametrize("output_format", ["text", "parquet"])
def test_a_real_cluster_writes_the_embedded_clusters_bytes(output_format, scheduler, tmp_path):
    inputs.write(tmp_path / "in", inputs.words, 3_000_000)
    command = ["-m", "pipelines.wordcount", "--reducers", "3", "--format", output_format, "in"]
    python(*command, "embedded", cwd=tmp_path)
    python(*command, "remote", "--scheduler", scheduler, cwd=tmp_path)
    assert len(parts(tmp_path / "remote")) == 3
    assert parts(tmp_path / "remote") == parts(tmp_path / "embedded")


@pytest.mark.parametrize(
    "args",
    [
        ["in"],
        ["in", "out", "--reducers", "-1"],
        ["in", "out", "--encoding", "klingon"],
        ["in", "out", "-D", "mapreduce.job.reduces=x"],
    ],
)
def test_a_usage_error_exits_with_2(args, tmp_path):
    done = python("-m", "pipelines.wordcount", *args, cwd=tmp_path)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr


def test_breakpoint_works_with_no_workers(tmp_path):
    write(
        tmp_path / "job.py",
        "import mr_dask\ndef m(k, line):\n    breakpoint()\nmr_dask.Job(m).main()",
    )
    write(tmp_path / "in", "hello")
    command = [sys.executable, "job.py", "in", "out", "--workers", "0"]
    done = subprocess.run(command, cwd=tmp_path, input=b"p line.upper()\nc\n", capture_output=True)
    assert done.returncode == 0
    assert b"HELLO" in done.stdout + done.stderr


def test_a_terminal_gets_progress_bars():
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-m", "pipelines.wordcount"]
    subprocess.run(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    shown = os.read(screen, 2**16).decode()
    os.close(screen)
    os.close(terminal)
    assert "map    100%|" in shown
    assert "reduce 100%|" in shown


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="Windows has no such signal")
def test_a_closed_terminal_leaves_nothing(tmp_path):
    script = (
        "import mr_dask, os\ndef m(k, v):\n    os.kill(os.getpid(), 1)\n    while 1: yield k, v\n"
    )
    write(tmp_path / "job.py", script + "mr_dask.Job(m).main()")
    done = python("job.py", "job.py", "out", cwd=tmp_path)
    assert (done.returncode, names(tmp_path)) == (1, ["job.py"])


def test_a_stray_url_is_shown_without_its_secret(capsys):
    assert main(["streaming", "-output", "out", "s3a://id:SECRET@bucket/x"]) == 1
    shown = capsys.readouterr().err
    assert "bucket/x" in shown
    assert "SECRET" not in shown
