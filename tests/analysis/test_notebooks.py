"""The notebooks run from top to bottom, on their own data and on a user's."""

from pathlib import Path

import nbformat
import pytest
from fedmarket.sim import run
from markets import four
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "analysis/notebooks"


def execute(name, folder, path=None):
    notebook = nbformat.read(FOLDER / name, as_version=4)
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    assert "FOLDER = None" in first.source
    first.source = first.source.replace("FOLDER = None", f"FOLDER = {path!r}")
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.mark.parametrize("name", sorted(file.name for file in FOLDER.glob("*.ipynb")))
def test_a_notebook_runs_and_is_committed_with_small_outputs(name, tmp_path):
    assert any("image/png" in output.get("data", {}) for output in execute(name, tmp_path))
    assert "image/png" in (FOLDER / name).read_text(encoding="utf-8")
    assert (FOLDER / name).stat().st_size < 250_000


def test_a_notebook_works_on_a_users_run(tmp_path):
    run(four("realfm", rounds=3), tmp_path / "mine")
    assert "Rounds 1 to 3, realfm" in str(execute("1_first_look.ipynb", tmp_path, "mine"))
    assert execute("2_free_rider_dynamics.ipynb", tmp_path, "mine")
