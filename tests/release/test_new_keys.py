"""A key that a later release adds must not stop stored work from resuming.

An earlier release's scenario is imitated by deleting keys from a stored one.
"""

import copy

import pytest
import tomli_w
from fedmarket.analysis import FolderError
from fedmarket.analysis.store.checkpoint import read_checkpoint, write_checkpoint
from fedmarket.analysis.store.folder import Folder, RunFolder
from fedmarket.sim import load_scenario, run, sweep
from fedmarket.sim.scenario.comparing import differences
from markets import assert_same_tables, four, stop_after, trained

EVERYTHING = {
    "devices.all.strategy": ["logit", "bandit", "fixed", "faker", "misreporter", "best_response"],
    "training.model": "mlp",
    "training.optimizer": "momentum",
    "detector": "cosine",
    "imitation.network": "ring",
    "events": [{"round": 2, "mechanism": "cost_sharing", "devices": {"all": {"quality": 1.0}}}],
}


def without(document, key):
    document = copy.deepcopy(document)
    *path, name = key.split(".")
    table = document
    for part in path:
        table = table[int(part) if part.isdigit() else part]
    del table[name]
    return document


@pytest.mark.parametrize(
    "key",
    [
        "seed",
        "log",
        "server",
        "dynamics.start",
        "devices.all.joining_cost",
        "devices.all.payoff",
        "devices.all.strategy.0.points",
        "mechanism.epsilon",
        "training.dataset",
        "training.model",
        "training.partition",
        "training.model.hidden",
        "training.optimizer.momentum",
        "detector.rounds",
        "imitation.network.neighbours",
        "events.0.mechanism.beta",
    ],
)
def test_a_new_key_at_its_default_is_no_difference(key):
    scenario = trained(EVERYTHING)
    assert differences(without(scenario.document(), key), scenario) == []


@pytest.mark.parametrize(
    "key",
    [
        "rounds",
        "training.communication_rounds",
        "training.optimizer",
        "imitation",
        "detector",
        "events",
        "events.0.mechanism",
        "events.0.devices.all.quality",
    ],
)
def test_a_key_that_changes_the_run_still_is_one(key):
    scenario = trained(EVERYTHING)
    assert differences(without(scenario.document(), key), scenario)[0].startswith(key)


def test_a_name_may_gain_its_first_parameter():
    stored = four(overrides={"devices.all.strategy": "reciprocator"}).document()
    stored["devices"]["all"]["strategy"] = "reciprocator"
    assert differences(stored, four(overrides={"devices.all.strategy": "reciprocator"})) == []
    halving = {"devices.all.strategy": {"name": "reciprocator", "share": 0.5}}
    assert "strategy.share" in differences(stored, four(overrides=halving))[0]


def test_a_default_that_overrides_a_tables_column_is_a_difference(tmp_path):
    (tmp_path / "d.csv").write_text("cost,quality\n0.001,2\n")
    before = four(devices={"all": {"file": tmp_path / "d.csv"}})
    after = load_scenario(before, {"devices.all.quality": 1.0})
    assert differences(before.document(), after) == ["devices.all.quality: was not set, is now 1.0"]


def forget(path, key):
    """Take a key out of the scenario's file, and out of the checkpoint's copy of it."""
    text = tomli_w.dumps(without(Folder(path).scenario(), key))
    (path / "scenario.toml").write_text(text)
    if (file := RunFolder(path).checkpoint_file).exists():
        state = read_checkpoint(file)
        state["origins"]["scenario"] = text
        write_checkpoint(file, state)


def test_runs_and_sweeps_from_before_a_key_resume(tmp_path):
    scenario = four(rounds=3)
    stop_after(scenario, tmp_path / "run", 1)
    sweep(scenario, tmp_path / "sweep", seeds=2, workers=1)
    for name in ("run", "sweep"):
        forget(tmp_path / name, "mechanism.payment")
    with pytest.raises(FolderError, match='payment: was not set, is now "paper"'):
        run(load_scenario(scenario, {"mechanism.payment": "paper"}), tmp_path / "run", resume=True)
    assert_same_tables(run(scenario, tmp_path / "run", resume=True), run(scenario))
    assert len(sweep(scenario, tmp_path / "sweep", seeds=2, workers=1, resume=True).finished) == 2
