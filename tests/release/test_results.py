"""What the release at ac0faac computed and stored, every later version must too."""

import json
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest
import torch
from fedmarket.analysis import intervals, load_run, load_sweep
from fedmarket.sim import audit, load_scenario, run, sweep
from markets import NO_EXPLOITS, assert_as_recorded

RELEASE = Path(__file__).parents[1] / "fixtures/release_1"
TRAINED = ("learning", "architecture")
ON_A_CURVE = sorted({file.stem for file in RELEASE.glob("scenarios/*.toml")} - set(TRAINED))


def recorded(name, table):
    file = RELEASE / "tables" / name / f"{table}.csv"
    text = {"choices_digest": str, "name": str}
    return pd.read_csv(file, keep_default_na=False, dtype=text)


@pytest.mark.parametrize("name", ON_A_CURVE)
def test_tables_and_audits_are_as_recorded(name, tmp_path):
    file = RELEASE / f"scenarios/{name}.toml"
    upgrade = {} if "server" in tomllib.loads(file.read_text()) else {"server.payoff": "power"}
    result = run(load_scenario(file, upgrade), tmp_path)
    assert_as_recorded(result.rounds, recorded(name, "rounds"))
    assert_as_recorded(result.agents, recorded(name, "agents"))
    found = json.loads(audit(tmp_path, **NO_EXPLOITS).to_json())
    for figure, before in json.loads((RELEASE / f"tables/{name}/audit.json").read_text()).items():
        if figure == "notes":
            assert set(before) <= set(found["notes"])
            continue
        inexact = isinstance(before, float | dict)
        assert found[figure] == (pytest.approx(before) if inexact else before), figure


@pytest.mark.parametrize("name", TRAINED)
def test_the_plug_ins_of_training_work_as_recorded(name):
    upgraded = load_scenario(RELEASE / f"scenarios/{name}.toml", {"training.scale": True})
    result, before = run(upgraded), recorded(name, "agents")
    assert_as_recorded(result.agents, before[["contribution", "claimed", "payment", "flagged"]])
    assert_as_recorded(result.agents, before[["score"]], rtol=1e-3)
    one_test_row = 1 / 300
    accuracy = recorded(name, "rounds")[["accuracy"]]
    assert_as_recorded(result.rounds, accuracy, atol=1.01 * one_test_row)


def test_a_stopped_sweep_opens_and_resumes(tmp_path):
    folder = shutil.copytree(RELEASE / "sweep", tmp_path / "sweep")
    before = load_sweep(folder)
    assert before.summary["status"].tolist() == ["finished"] * 3 + ["pending"]
    assert intervals(before, "accuracy")["seeds"].tolist() == [2, 1]

    rounds = before.rounds
    after = sweep(folder, folder, resume=True, workers=1)
    afresh = sweep(folder, tmp_path / "afresh", workers=1)
    assert after.summary["status"].tolist() == ["finished"] * 4
    # The stored means cross an event, which was wrong. The runs behind them were right.
    assert_as_recorded(afresh.rounds.head(len(rounds)), rounds)
    unknown = ["shirker_share", "forged_share"]  # which the stored rounds do not have
    unknown += ["device_utility_alone", "regretful", "gain_above_alone", "loss_below_alone"]
    assert_as_recorded(afresh.summary, after.summary.drop(columns=unknown))
    assert after.summary["shirker_share"].isna().tolist() == [True] * 3 + [False]
    stored = load_run(folder / "cell-001-seed-2")
    assert_as_recorded(stored.agents, recorded("economics", "agents"))
    assert audit(stored).mechanism == "economics:Lots"


def test_a_delivered_model_that_was_saved_still_works():
    model = torch.load(RELEASE / "delivered.pt", weights_only=False)
    assert (model(torch.tensor([[8.0]])).tolist(), model.labels) == ([[-3, 3]], ("a", "b"))
