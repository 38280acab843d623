import os
import re
import sys

import nbformat
import pytest

from tests.notebooks.kernels import started
from tests.support import ROOT, names

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def steady(text):
    """Without times, and without the line ends of the terminal that `!` commands run in."""
    return re.sub(r"\d+\.\d\d s|In\[\d+\]|\r", "", text)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_what_it_was_saved_with(path, here, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    plots = 0
    with started(here) as kernel:
        for cell in code_cells(path):
            shown, saved = kernel(cell.source), {out.output_type: out for out in cell.outputs}
            assert bool(shown.error) == ("raises-exception" in cell.metadata.get("tags", []))
            assert steady(shown.error) == steady(
                "\n".join(saved.get("error", {}).get("traceback", []))
            )
            assert steady(shown.stdout) == steady(saved.get("stream", {}).get("text", ""))
            value = saved.get("execute_result", {}).get("data", {})
            assert (shown.value.get("text/plain"), shown.stderr) == (value.get("text/plain"), "")
            plots += any("image/png" in display for display in shown.displays)
    assert plots
    assert names(here) == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_saved_notebook_holds_no_local_path(path):
    for cell in code_cells(path):
        assert cell.execution_count
        for output in cell.outputs:
            output.get("data", {}).pop("image/png", None)
            assert not re.search(r"(?<![\w<])/\w+/\w|ipykernel_|[A-Z]:\\\\", str(output))
