"""Beliefs against real training: which one holds, how well it predicts, and what it leads to."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from fedmarket import analysis
from fedmarket.agents import Belief
from fedmarket.agents.beliefs.expectation import COUNTED, FittedBelief
from fedmarket.federated import Partition
from fedmarket.sim import Market, MarketWarning, ScenarioError, audit, load_scenario, run, sweep
from markets import (
    EVERYTHING,
    SQRT,
    assert_same_tables,
    assert_sound,
    game_of,
    last,
    stepped,
    stop_after,
    trained,
)

SCRIPTS = Path(__file__).parents[2] / "docs/scripts"
SHARDS = {"training.partition": "shards"}
NOISY = {"devices.all.quality": [1, 1, 1, 0.1, 0.1, 0.1]}
NOTHING = {"name": "fixed", "contribution": 0}


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ({}, "pooled"),
        ({"devices.all.quality": 0.5}, "pooled"),
        (SHARDS, "by_class"),
        (NOISY, "by_class"),
        ({"training.beliefs": "by_class"}, "by_class"),
        (SHARDS | {"training.beliefs": "pooled"}, "pooled"),
        (SHARDS | {"curve": SQRT}, "curve"),
    ],
)
def test_the_log_names_the_belief_and_its_error(changes, name):
    result = run(trained(changes, rounds=1))
    (row,) = result.rounds.itertuples()
    assert row.beliefs == name
    assert row.belief_error == pytest.approx(abs(row.expected_accuracy - row.accuracy))
    sentence = f"beliefs ({name}) missed the accuracy by {100 * row.belief_error:.1f} points"
    assert sentence in str(analysis.summary(result))


def test_auto_goes_by_class_once_an_event_spoils_some_labels(tmp_path):
    scenario = trained(events=[{"round": 3, "devices": {"all": {"quality": [1] * 5 + [0.2]}}}])
    whole = run(scenario)
    assert whole.rounds["beliefs"].tolist() == ["pooled"] * 2 + ["by_class"] * 2
    for stop in 2, 3:
        stop_after(scenario, tmp_path / str(stop), stop)
        assert_same_tables(run(scenario, tmp_path / str(stop), resume=True), whole)


def test_fictitious_players_see_classes_once_auto_goes_by_class(monkeypatch):
    event = {"round": 3, "devices": {"all": {"quality": [1] * 3 + [0.1] * 3}}}
    changes = {"devices.all.strategy": "fictitious_play"}
    market = stepped(trained(changes, events=[event], mechanism="equal_share", rounds=4), 3)
    completed, were_real = FittedBelief.completed, []

    def watched(belief, others):
        were_real.append(np.array_equal(others[COUNTED], others["contribution"]))
        return completed(belief, others)

    monkeypatch.setattr(FittedBelief, "completed", watched)
    market.step()
    assert set(were_real) == {True}


def test_a_round_with_no_training_has_no_error():
    assert run(trained(mechanism="local", rounds=1)).rounds["belief_error"].isna().all()
    idle = {"devices.all.tests_on": "own", "devices.all.strategy": NOTHING}
    result = run(trained(idle, mechanism="equal_share", rounds=1))
    assert result.rounds["own_belief_error"].isna().all()
    assert (last(result, "model_accuracy") == 0).all()


def test_a_run_by_class_in_a_sweep_equals_the_same_run_alone(tmp_path):
    scenario = trained(SHARDS | {"devices.all.tests_on": "own"}, rounds=2)
    vary = {"mechanism.name": ["equal_share", "realfm"]}
    *_, (_, in_sweep) = sweep(scenario, tmp_path, vary=vary, workers=1).runs()
    assert_same_tables(in_sweep, run(scenario))
    assert_sound(in_sweep)


def test_by_class_predicts_new_federations_far_better():
    misses = runpy.run_path(str(SCRIPTS / "beliefs.py"))["misses"]
    pooled, by_class = (
        np.sqrt(misses("digits", "two shards each", beliefs, seed=0, rounds=12))
        for beliefs in ("pooled", "by_class")
    )
    assert (by_class < 0.6 * pooled).all()


def test_the_level_follows_a_takeover_by_fakers():
    strategies = [EVERYTHING] + [{"name": "faker", "forgery": "noise"}] * 5
    misses = {
        beliefs: run(
            trained({"devices.all.strategy": strategies, "training.beliefs": beliefs}, rounds=6)
        ).rounds["belief_error"]
        for beliefs in ("pooled", "by_class")
    }
    assert misses["by_class"].iloc[0] > 0.25
    assert misses["by_class"].tail(2).mean() < 0.5 * misses["pooled"].tail(2).mean()


def test_the_only_holder_of_a_class_gives_more():
    class OneRare(Partition):
        """The first device holds the zeros, two hold the ones, and the last has all the rest."""

        def deal(self, labels, devices, sizes, seed):
            zeros, ones = np.flatnonzero(labels == 0), np.flatnonzero(labels == 1)
            return [zeros[:40], ones[:40], ones[40:80], np.flatnonzero(labels > 1)[:40]]

    devices = {"all": {"count": 4, "cost": 0.002, "capacity": 40}}
    changes = {"training.partition": OneRare()}
    given = last(run(trained(changes, devices=devices, mechanism="equal_share", rounds=5)))
    assert given[0] > given[1:3].max()


def test_the_planner_leaves_out_random_labels_and_training_agrees():
    everything = NOISY | {"devices.all.strategy": EVERYTHING, "devices.all.cost": 0.002}
    everything["server.payoff_scale"] = 30
    played = run(trained(everything, mechanism="equal_share"))
    found = audit(played)
    plan = list(found.best_plan.values())
    assert min(plan[:3]) > 50
    assert plan[3:] == [0, 0, 0]
    assert "planner takes nothing from devices 3, 4, 5" in str(found)
    planned = {"devices.all.strategy": [{"name": "fixed", "contribution": m} for m in plan]}
    better = run(trained(everything | planned, mechanism="equal_share"))
    assert better.rounds["welfare"].min() > played.rounds["welfare"].max()


def test_the_stackelberg_server_no_longer_pays_for_random_labels():
    changes = NOISY | {
        "devices.all.cost": 0.002,
        "devices.all.capacity": 60,
        "server.payoff": "power",
    }
    pooled, by_class = (
        run(trained(changes | {"training.beliefs": each}, mechanism="posted_price", rounds=2))
        for each in ("pooled", "by_class")
    )
    assert last(pooled)[3:].sum() > 100
    assert last(by_class)[3:].sum() == 0
    assert by_class.result()["server_utility"] > pooled.result()["server_utility"]


class CleanOnly(Belief):
    """Only true labels count."""

    half: float = 50

    def summands(self, own, contribution):
        return {"true": contribution * own.holdings.kept_labels}

    def fit(self, evidence):
        return {"top": evidence.accuracy.max(), "seen": len(evidence)}

    def accuracy(self, fitted, totals):
        return fitted["top"] * totals["true"] / (totals["true"] + self.half)


def test_a_users_belief_is_what_devices_plan_with():
    changes = NOISY | {
        "training.beliefs": CleanOnly(half=20),
        "training.calibration_federations": 4,
    }
    game = game_of(trained(changes))
    fitted = game.context.belief.fitted
    assert fitted["seen"] == 4 + 6
    expected = game.expected(np.array([10.0, 0, 0, 100, 0, 0]))[0]
    assert expected == pytest.approx(fitted["top"] * 20 / (20 + 20))
    assert "CleanOnly" in audit(run(trained(changes, rounds=1))).beliefs


@pytest.mark.parametrize(
    ("method", "result", "message"),
    [
        ("fit", 0.5, "must return a dictionary from fit"),
        ("fit", {1: 0.5}, "must return a dictionary from fit"),
        ("fit", {"top": "high"}, "must return a dictionary from fit"),
        ("accuracy", np.nan, "no NaN"),
        ("accuracy", None, "must return an accuracy"),
        ("summands", {"devices": 1}, "which are taken"),
    ],
)
def test_a_broken_belief_is_named(method, result, message):
    broken = type("Broken", (CleanOnly,), {method: lambda *_: result, "__module__": __name__})
    changes = {"training.beliefs": broken(), "training.calibration_federations": 0}
    with pytest.raises(ValueError, match=f"the belief Broken .*{message}"):
        run(trained(changes, rounds=1))


def test_beliefs_beside_a_curve_get_a_warning():
    with pytest.warns(MarketWarning, match=r"training.beliefs.*believe the \[curve\]"):
        run(trained({"training.beliefs": "by_class"}, curve=SQRT, rounds=1))


def test_an_unknown_belief_is_refused():
    with pytest.raises(ScenarioError, match="by_class"):
        load_scenario(trained(), {"training.beliefs": "by class"})


def test_flagged_claims_stay_out_of_the_belief():
    fakers = {"count": 1, "cost": 0.01, "capacity": 9, "strategy": {"name": "faker", "claim": 5000}}
    market = Market(trained({"devices.fakers": fakers, "detector": "cosine"}))
    market.step()
    assert (
        market.core.state.source.federated.evidence.totals["contribution"][-1]
        == market.history[0]["total_contribution"]
    )
