"""The notebooks run from top to bottom, on their own data and on a user's."""

import re
from pathlib import Path

import nbformat
import numpy as np
import pytest
from fedmarket.analysis import summary, transitions
from fedmarket.sim import run
from markets import four
from nbclient import NotebookClient

pytestmark = pytest.mark.slow
FOLDER = Path(__file__).parents[2] / "analysis/notebooks"


def execute(name, folder, path=None):
    notebook = nbformat.read(FOLDER / name, as_version=4)
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    assert "FOLDER = None" in first.source
    first.source = first.source.replace("FOLDER = None", f"FOLDER = {path!r}")
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": folder}}).execute()
    return shown(notebook)


def shown(notebook):
    """What each cell of code shows: its text, and how many pictures."""
    cells = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    return [
        (
            "".join(
                each.get("text", "") + each.get("data", {}).get("text/plain", "") for each in cell
            ),
            sum("image/png" in each.get("data", {}) for each in cell),
        )
        for cell in ([each for each in cell if each.get("name") != "stderr"] for cell in cells)
    ]


def numbers(cells):
    return np.array(re.findall(r"-?\d+\.\d+", " ".join(text for text, _ in cells)), dtype=float)


@pytest.mark.parametrize("name", sorted(file.name for file in FOLDER.glob("*.ipynb")))
def test_a_notebook_gives_the_outputs_that_are_committed(name, tmp_path):
    now, committed = execute(name, tmp_path), shown(nbformat.read(FOLDER / name, as_version=4))
    assert [pictures for _, pictures in now] == [pictures for _, pictures in committed]
    # Another processor rounds otherwise, which can turn a device's choice.
    assert np.isclose(numbers(now), numbers(committed), rtol=0.05, atol=0.01).mean() > 0.9
    assert (FOLDER / name).stat().st_size < 250_000


def test_a_notebook_works_on_a_users_run(tmp_path):
    result = run(four("equal_share", rounds=3), tmp_path / "mine")
    assert summary(result)[0] in execute("1_first_look.ipynb", tmp_path, "mine")[1][0]
    moves = execute("2_free_rider_dynamics.ipynb", tmp_path, "mine")[2][0]
    assert moves.split() == str(transitions(result).round(3)).split()
