import os
import re
import shutil
import sys

import nbformat
import pytest

from tests.notebooks.kernels import started
from tests.support import ROOT, write

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
OWN_FOLDER = "mr-dask-demo"
USERS_FILES = ["mine.csv", "mapper.py", "data/words.txt", "counts/part-00000", "counts/_SUCCESS"]


def code_cells(path):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def steady(text):
    """Without times, and without the line ends of the terminal that `!` commands run in."""
    return re.sub(r"\d+\.\d\d s|In\[\d+\]|\r", "", text).replace("Overwriting", "Writing")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_each_cell_runs_twice_in_the_notebooks_folder_and_shows_what_it_was_saved_with(
    path, here, monkeypatch
):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    shutil.copy(path, here)
    for name in USERS_FILES:
        write(here / name, "the user's")
    cells, plots = code_cells(path), 0
    with started(here) as kernel:
        for cell in (cell for cell in cells for _ in range(2)):
            shown, saved = kernel(cell.source), {out.output_type: out for out in cell.outputs}
            assert bool(shown.error) == ("raises-exception" in cell.metadata.get("tags", []))
            assert steady(shown.error) == steady(
                "\n".join(saved.get("error", {}).get("traceback", []))
            )
            assert steady(shown.stdout) == steady(saved.get("stream", {}).get("text", ""))
            value = saved.get("execute_result", {}).get("data", {})
            assert (shown.value.get("text/plain"), shown.stderr) == (value.get("text/plain"), "")
            plots += any("image/png" in display for display in shown.displays)
        assert kernel("import shutil; shutil.copy('mine.csv', 'saved.csv')").text == "'saved.csv'"
        edited = write(here / OWN_FOLDER / "data/words.txt", "the user's")
        assert not kernel(cells[0].source).error
    assert plots
    for file in (edited, *(here / name for name in [*USERS_FILES, "saved.csv"])):
        assert file.read_text() == "the user's"
    users = {name.partition("/")[0] for name in USERS_FILES}
    assert set(os.listdir(here)) - users == {path.name, "saved.csv", OWN_FOLDER}


def test_git_ignores_what_the_notebooks_write():
    assert f"{OWN_FOLDER}/" in (ROOT / ".gitignore").read_text().split()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_saved_notebook_holds_no_local_path(path):
    for cell in code_cells(path):
        assert cell.execution_count
        for output in cell.outputs:
            output.get("data", {}).pop("image/png", None)
            assert not re.search(r"(?<![\w<])/\w+/\w|ipykernel_|[A-Z]:\\\\", str(output))
