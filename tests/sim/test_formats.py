"""Folders that a release wrote must open and resume in every later one. Never remake them."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from fedmarket.analysis import FolderError, load_run
from fedmarket.sim import audit, delivered_model, load_scenario, run

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    ("version", "name", "saved", "contributions", "accuracy"),
    [
        (1, "curve", 3, [1100, 1000, 6000, 6300, 5800], 0.9237),
        (1, "training", 2, [163, 180, 180], 0.8222),
        (1, "skewed", 2, [17, 19, 19], 0.2556),
        (2, "curve", 3, [2329, 2229, 6000, 6300, 5800], 0.9237),
        (2, "training", 2, [177, 180, 180], 0.8472),
    ],
)
def test_each_format_opens_and_resumes(tmp_path, version, name, saved, contributions, accuracy):
    folder = shutil.copytree(FIXTURES / f"format_{version}" / name, tmp_path / "run")
    before = load_run(folder)
    assert (before.manifest["format_version"], len(before.rounds)) == (version, saved)
    assert audit(folder).rounds == saved
    if name == "training":
        assert delivered_model(folder, 0).labels == tuple(range(10))
    agents, rounds = before.agents, before.rounds
    after = run(folder, folder, resume=True)
    assert "repaired" not in str(after.manifest["warnings"])
    pd.testing.assert_frame_equal(after.rounds[rounds.columns].head(saved), rounds)
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "rounds"), after.rounds)
    assert after.rounds["shirker_share"].isna().sum() == (saved if version == 1 else 0)
    pd.testing.assert_frame_equal(after.agents.head(len(agents)), agents)
    assert after.rounds["total_contribution"].tolist() == contributions
    assert after.rounds["accuracy"].iloc[-1] == pytest.approx(accuracy, abs=0.006)


def test_a_skewed_run_of_format_1_keeps_its_pooled_beliefs(tmp_path):
    folder = shutil.copytree(FIXTURES / "format_1/skewed", tmp_path / "run")
    assert audit(folder, train=True, replicates=4).beliefs == "pooled"
    after = run(load_scenario(folder, {"rounds": 4}), folder, resume=True)
    assert after.rounds["beliefs"].dropna().tolist() == ["pooled"] * 2


def test_format_1_is_repaired_and_extended(tmp_path):
    folder = shutil.copytree(FIXTURES / "format_1/curve", tmp_path / "run")
    before = load_run(folder).agents
    (folder / "agents/000002.parquet").unlink()
    with pytest.raises(FolderError, match="has a hole: it lacks round 2"):
        len(load_run(folder).agents)
    after = run(load_scenario(folder, {"rounds": 7}), folder, resume=True)
    pd.testing.assert_frame_equal(after.agents.head(len(before)), before)
    assert (after.manifest["format_version"], len(after.rounds)) == (2, 7)
