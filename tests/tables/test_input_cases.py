"""Each folder in cases/ has a command line, its input, and the parts or the error that it gives."""

import gc
import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import parts, python

CASES = sorted(spec.parent for spec in Path(__file__).parent.glob("cases/*/case.json"))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def command(monkeypatch, capsys):
    """`python -m`, in this process unless it needs an environment of its own."""

    def command(args, folder, env):
        if env:
            done = python("-m", *args, cwd=folder, env=env)
            return done.returncode == 0, done.stderr
        monkeypatch.chdir(folder)
        monkeypatch.setattr(sys, "argv", [*args, "--workers", "0"])
        monkeypatch.delitem(sys.modules, args[0], raising=False)
        with pytest.raises(SystemExit) as end:
            runpy.run_module(args[0], run_name="__main__", alter_sys=True)
        gc.unfreeze()
        return end.value.code == 0, capsys.readouterr().err + str(end.value.code)

    return command


def test_the_cases_are_all_there():
    assert len(CASES) == 36


@pytest.mark.parametrize("split", [[], ["--split-size", "23"]], ids=["whole", "split"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_file_gives_the_right_result_or_a_clear_error(case, split, tmp_path, command):
    spec = json.loads((case / "case.json").read_text("utf-8"))
    folder = tmp_path / "case"
    shutil.copytree(case, folder, ignore=shutil.ignore_patterns("expected", "case.json"))
    before = contents(folder)
    succeeded, said = command(spec["args"] + split, folder, spec.get("env"))
    assert succeeded == spec["succeeds"], said
    assert [text for text in spec.get("stderr_has", []) if text not in said] == []
    if succeeded:
        assert parts(folder / "out") == parts(case / "expected")
        assert (folder / "out" / "_SUCCESS").exists()
    else:
        assert contents(folder) == before
