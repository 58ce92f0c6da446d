"""Folders that a release wrote must open in every later one. Never remake them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from fedmarket import analysis
from fedmarket.analysis import FolderError, load_run
from fedmarket.sim import (
    ScenarioError,
    audit,
    delivered_model,
    load_scenario,
    report,
    run,
    sweep,
    tournament,
    trained_model,
)
from sklearn.datasets import load_digits

FIXTURES = Path(__file__).parents[1] / "fixtures"
CHANGED = ["format_1/training", "format_1/skewed", "format_2/training", "format_2/flagged"]
"""Runs whose rounds come out otherwise today."""


@pytest.fixture
def copied(tmp_path):
    return lambda name: shutil.copytree(FIXTURES / name, tmp_path / "stored")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("[!.]*") if file.is_file()}


def page_of(folder):
    report(folder, page := folder.parent / "page.html")
    return page.read_text("utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format_1/curve", "format_2/curve", *CHANGED])
def test_a_run_opens_with_its_audit_and_report_and_is_not_changed(name, copied):
    folder = copied(name)
    before, stored = contents(folder), load_run(folder)
    assert f"format_{stored.manifest['format_version']}" in name
    assert audit(folder).rounds == len(stored.rounds) == stored.agents["round"].max()
    assert "Is it an equilibrium?" in page_of(folder)
    assert contents(folder) == before


@pytest.mark.parametrize(("version", "right"), [(1, 1416), (2, 1384)])
def test_a_delivered_model_answers_as_it_did_in_its_release(version, right):
    digits, model = load_digits(), delivered_model(FIXTURES / f"format_{version}/training", 0)
    guesses = model(torch.tensor(digits.images)).argmax(dim=1).numpy()
    assert (guesses == digits.target).sum() == pytest.approx(right, abs=1)


@pytest.mark.parametrize(
    ("version", "contributions"),
    [(1, [1100, 1000, 6000, 6300, 5800]), (2, [2329, 2229, 6000, 6300, 5800])],
)
def test_a_run_that_comes_out_alike_goes_on(version, contributions, copied):
    folder = copied(f"format_{version}/curve")
    before = load_run(folder)
    agents, rounds = before.agents, before.rounds
    after = run(folder, folder, resume=True)
    assert "repaired" not in str(after.manifest["warnings"])
    pd.testing.assert_frame_equal(after.rounds[rounds.columns].head(3), rounds)
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "rounds"), after.rounds)
    assert after.rounds["shirker_share"].isna().sum() == (3 if version == 1 else 0)
    pd.testing.assert_frame_equal(after.agents.head(len(agents)), agents)
    assert after.rounds["total_contribution"].tolist() == contributions
    assert after.rounds["accuracy"].iloc[-1] == pytest.approx(0.9237, abs=1e-4)


@pytest.mark.parametrize("name", CHANGED)
def test_a_run_that_a_fix_would_change_is_refused_with_the_remedy(name, copied, tmp_path):
    folder = copied(name)
    before, longer = contents(folder), load_scenario(folder, {"rounds": 4})
    with pytest.raises(FolderError, match=r"earlier release.*scenario.toml into another folder"):
        run(longer, folder, resume=True)
    if longer.training:
        with pytest.raises(FolderError, match="cannot be trained again"):
            audit(folder, train=True)
    assert contents(folder) == before
    assert run(folder / "scenario.toml", tmp_path / "again").manifest["status"] == "finished"


def test_a_sweep_opens_but_takes_no_runs_that_would_not_compare(copied):
    folder = copied("format_2/sweep")
    before = contents(folder)
    assert analysis.intervals(analysis.load_sweep(folder), "accuracy")["seeds"].tolist() == [2]
    assert "one test set" in page_of(folder)
    assert audit(folder / "cell-000-seed-0").mechanism == "pay_by_value"
    with pytest.raises(FolderError, match="earlier release"):
        sweep(folder, folder, seeds=3, resume=True, workers=1)
    assert contents(folder) == before


def test_a_league_opens_with_its_own_method_and_takes_no_entrant(copied):
    folder = copied("format_2/league")
    before, league = contents(folder), analysis.load_league(folder)
    assert league.goal == "server_utility"
    assert set(league.table["entrant"]) == {"equal_share", "local"}
    page = page_of(folder)
    assert "on the last quarter of the rounds" in page
    with pytest.raises(FolderError, match=r"earlier release.*Play into another folder"):
        tournament("realfm", folder, resume=True, workers=1)
    assert contents(folder) == before


def test_format_1_is_repaired_and_extended(copied):
    folder = copied("format_1/curve")
    before = load_run(folder).agents
    (folder / "agents/000002.parquet").unlink()
    with pytest.raises(FolderError, match="has a hole: it lacks round 2"):
        len(load_run(folder).agents)
    after = run(load_scenario(folder, {"rounds": 7}), folder, resume=True)
    pd.testing.assert_frame_equal(after.agents.head(len(before)), before)
    assert (after.manifest["format_version"], len(after.rounds)) == (3, 7)


def test_the_trained_model_of_a_release_is_there_if_its_weights_were_stored():
    digits, folder = load_digits(), FIXTURES / "format_2/continuing"
    tested = np.random.RandomState(0).permutation(len(digits.target)) < 360
    right = trained_model(folder)(digits.images).argmax(dim=1).numpy() == digits.target
    assert right[tested].mean() == load_run(folder).rounds["accuracy"].iloc[-1]
    assert len(trained_model(FIXTURES / "format_1/training").labels) == 10
    with pytest.raises(ValueError, match="must be played again"):
        trained_model(FIXTURES / "format_1/skewed")


def test_a_delivered_model_gets_its_data_as_its_release_read_and_scaled_it():
    table, arrays = (FIXTURES / f"format_2/own_{name}" for name in ("table", "arrays"))
    model = delivered_model(table, 0)
    scores = model(model.encode(pd.read_csv(table / "visits.csv")))
    assert scores.abs().sum().item() == pytest.approx(654.933, abs=0.01)
    model = delivered_model(arrays, 0)
    scores = model(torch.tensor(np.load(arrays / "visits.npz")["x"]))
    assert (model.labels, scores.abs().sum().item()) == ((1, 2), pytest.approx(663.729, abs=0.01))


@pytest.mark.parametrize(
    ("name", "best_welfare", "at_rest", "remedy"),
    [("timed", 75.61143, 156, "state it there"), ("untimed", 80.27502, 100, "column speed")],
)
def test_attributes_that_are_keys_today_are_audited_as_they_were(
    name, best_welfare, at_rest, remedy, copied
):
    """One kept time by them. The other has text in them, and imports from a path that is gone."""
    folder = copied(f"format_2/{name}")
    before, found = contents(folder), audit(folder)
    assert found.best_welfare == pytest.approx(best_welfare)
    assert set(found.equilibria.values()) == {at_rest}
    with pytest.raises(ScenarioError, match=remedy):
        run(folder, folder, resume=True)
    assert contents(folder) == before
