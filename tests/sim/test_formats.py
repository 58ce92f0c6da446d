"""Folders that a release wrote must open and resume in every later one. Never remake them."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from fedmarket.analysis import load_run
from fedmarket.sim import audit, delivered_model, run

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    ("name", "saved", "contributions", "accuracy"),
    [
        ("curve", 3, [1100, 1000, 6000, 6300, 5800], 0.9237),
        ("training", 2, [163, 180, 180], 0.8222),
    ],
)
def test_format_1_opens_and_resumes(tmp_path, name, saved, contributions, accuracy):
    folder = shutil.copytree(FIXTURES / "format_1" / name, tmp_path / "run")
    before = load_run(folder)
    assert (before.manifest["format_version"], len(before.rounds)) == (1, saved)
    assert audit(folder).rounds == saved
    if name == "training":
        assert delivered_model(folder, 0).labels == tuple(range(10))
    agents, after = before.agents, run(folder, folder, resume=True)
    pd.testing.assert_frame_equal(after.agents.head(len(agents)), agents)
    assert after.rounds["total_contribution"].tolist() == contributions
    assert after.rounds["accuracy"].iloc[-1] == pytest.approx(accuracy, abs=0.006)
