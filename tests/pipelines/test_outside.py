"""The pipelines on public data, beside real Hadoop, and installed."""

import subprocess
import sys

import pytest

from benchmarks import hadoop, inputs
from tests.support import ROOT, SHARED, parts, python

pytestmark = pytest.mark.ci
REAL = SHARED / "real"


def test_real_weather(tmp_path):
    files = [REAL / "190[12].gz", REAL / "035480-99999-1943"]
    done = python("-m", "pipelines.max_temperature", *files, "-", cwd=tmp_path)
    assert done.stdout == "1901\t317\n1902\t244\n1943\t300\n"


def test_weather_in_another_format_fails_with_its_line(tmp_path):
    done = python("-m", "pipelines.max_temperature", REAL / "cardiffdata.txt", "out", cwd=tmp_path)
    assert done.returncode == 1
    assert "cardiffdata.txt:1: " in done.stderr


def test_a_real_novel(tmp_path):
    command = ["-m", "pipelines.wordcount", REAL / "1400-8.txt", "-"]
    lines = python(*command, "--encoding", "latin-1", cwd=tmp_path).stdout.split("\n")[:-1]
    counts = {word: int(count) for word, count in (line.split("\t") for line in lines)}
    assert (sum(counts.values()), len(counts), counts["the"]) == (187_462, 22_183, 7885)
    assert "1400-8.txt:10643: " in python(*command, cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("name", "generator"), [("wordcount", inputs.words), ("max_temperature", inputs.weather)]
)
def test_three_reducers_write_hadoops_bytes(name, generator, tmp_path):
    inputs.write(tmp_path / "in", generator, 5_000_000)
    theirs = hadoop.job_command(name, tmp_path / "in", tmp_path / "theirs", reducers=3)
    subprocess.run(theirs, cwd=tmp_path, check=True, capture_output=True)
    python("-m", f"pipelines.{name}", "in", "ours", "--reducers", "3", cwd=tmp_path)
    assert len(parts(tmp_path / "ours")) == 3
    assert parts(tmp_path / "ours") == parts(tmp_path / "theirs")


def test_installed_from_a_wheel_and_from_git_it_runs_anywhere(tmp_path):
    def call(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout

    call(sys.executable, "-m", "venv", "venv")
    installed = tmp_path / "venv/bin/python"
    call(installed, "-m", "pip", "wheel", "--no-deps", ROOT)
    for source in (*tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"):
        call(installed, "-m", "pip", "install", source)
        assert (
            call(installed, "-I", "-m", "pipelines.average")
            == "小强\t74.0\n小明\t90.0\n小木\t62.0\n"
        )
        assert "Hadoop" in call(tmp_path / "venv/bin/mr-dask", "version")
        call(installed, "-m", "pip", "uninstall", "--yes", "mr-dask")
