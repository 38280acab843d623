"""The examples in the docs run. A page's blocks share a folder, and its Python one namespace."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, python, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|bash)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    script = ["import subprocess as _subprocess"]
    for language, code in blocks(page):
        shell = f"_subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)"
        script.append(code if language == "python" else shell)
    write(tmp_path / "page.py", "\n".join(script))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # What `fs -rm` removes goes to a trash folder in the user's home.
    env = {"PATH": path, "HOME": str(tmp_path / "home"), "XDG_DATA_HOME": str(tmp_path / "home")}
    done = python("page.py", cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
