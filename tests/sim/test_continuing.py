"""One model that is trained on from round to round."""

import numpy as np
import pytest
from fedmarket.agents.strategies import Faker
from fedmarket.analysis import detection
from fedmarket.sim import (
    Market,
    MarketWarning,
    ScenarioError,
    audit,
    delivered_model,
    load_scenario,
    run,
)
from markets import (
    EVERYTHING,
    SQRT,
    assert_same_tables,
    by_round,
    delta_forgers,
    game_of,
    last,
    stepped,
    trained,
)

GOES_ON = {
    "training.continues": True,
    "training.communication_rounds": 2,
    "training.plateau_rounds": 20,
}
NOTHING = {"name": "fixed", "contribution": 0}


def going_on(changes=None, **keys):
    return trained(GOES_ON | (changes or {}), **keys)


def steady(changes=None, **keys):
    fixed = {"devices.all.strategy": EVERYTHING, "training.model": "mlp"}
    return going_on(fixed | (changes or {}), mechanism="equal_share", **keys)


def test_ten_rounds_of_two_match_one_of_twenty():
    at_once = {"training.continues": False, "training.communication_rounds": 20}
    gaps = [
        run(steady(rounds=10, seed=seed, curve=SQRT)).rounds["accuracy"].iloc[-1]
        - run(steady(at_once, rounds=1, seed=seed, curve=SQRT)).rounds["accuracy"].iloc[-1]
        for seed in range(4)
    ]
    assert np.abs(gaps).max() < 0.025
    assert abs(np.mean(gaps)) < 0.01


def test_the_expected_accuracy_follows_the_climb_and_the_fall():
    little = {"strategy": {"name": "fixed", "contribution": 2}}
    events = [{"round": 13, "devices": {"all": little}}]
    rounds = run(steady({"training.plateau_rounds": 60}, rounds=18, events=events)).rounds
    assert rounds["accuracy"][0] < 0.7 < 0.9 < rounds["accuracy"][11]
    assert rounds["belief_error"][:12].mean() < 0.04
    assert rounds["belief_error"][4:].max() < 0.04
    assert set(rounds["communication_rounds"]) == {2}


def test_with_no_contribution_the_model_stays_and_devices_keep_their_best():
    events = [
        {"round": 4, "devices": {"all": {"strategy": NOTHING}}},
        {"round": 6, "devices": {"all": {"strategy": EVERYTHING, "right_labels": 0, "count": 7}}},
    ]
    result = run(steady(rounds=8, events=events))
    accuracy, expected = result.rounds["accuracy"], result.rounds["expected_accuracy"]
    assert accuracy[2] == accuracy[3] == accuracy[4] == expected[3] > accuracy[7] + 0.1
    assert (by_round(result, "accuracy")[3:, :6] >= accuracy[2]).all()
    assert by_round(result, "utility_alone")[-1, :6] == pytest.approx(accuracy[:3].max())
    assert (
        by_round(result, "local_optimum")[0, :6].min()
        > 0
        == last(result, "local_optimum")[:6].max()
    )
    assert result.rounds["shirker_share"][3] == 1
    assert result.rounds["free_rider_share"][3] == 0  # there is nothing new to take
    assert by_round(result, "utility_alone")[5, 6] < 0.3  # a newcomer has no model


def test_a_device_alone_trains_its_own_model_on():
    result = run(going_on({"devices.all.cost": 0.001}, mechanism="local", rounds=8))
    accuracy, optimum = result.rounds["accuracy"], by_round(result, "local_optimum")
    assert accuracy.is_monotonic_increasing
    assert accuracy[7] > accuracy[0] + 0.1
    assert optimum[0].min() > 0 == optimum[-1].max()


def test_rewards_in_accuracy_lose_their_hold():
    rounds = run(load_scenario("converging", {"rounds": 16, "training.plateau_rounds": 30})).rounds
    assert rounds["shirker_share"].iloc[[0, -1]].tolist() == [0, 1]
    assert rounds["accuracy"].iloc[-1] > 0.85


def eventful():
    faker = delta_forgers(2, capacity=50)
    changes = {
        "devices.fakers": faker,
        "devices.all.tests_on": "own",
        "training.partition": "dirichlet",
    }
    changes |= {"training.calibration_federations": 4, "turnover.rate": 0.2}
    events = [{"round": 4, "mechanism": "realfm", "detector": "novelty"}]
    return going_on(changes, mechanism={"name": "pay_by_value", "pot": 2}, rounds=5, events=events)


def test_an_abandoned_round_leaves_the_model_as_it_was():
    market = stepped(steady(curve=SQRT), 2)
    this = market.open_round()
    this.choose()
    this.train()
    this.abandon()
    assert_same_tables(run(market), run(steady(curve=SQRT)))


def test_the_audit_trains_from_the_weights_that_the_round_began_with():
    """A lone device that gives nothing gets those very weights, and saves its cost."""
    result = run(
        steady(
            {"devices.all.count": 1, "devices.all.cost": 0.01},
            rounds=3,
            curve=SQRT | {"a_opt": 0.2},
        )
    )
    (found,) = audit(result, train=True, replicates=8).measured_gains
    accuracy = result.rounds["accuracy"]
    assert found["gain"] == pytest.approx(1 - (accuracy[2] - accuracy[1]), abs=0.06)
    assert accuracy[2] - accuracy[1] > 0.12


def test_novelty_catches_the_delta_forgers_that_shapley_and_cosine_miss():
    faker = delta_forgers(2)

    def flagged(detector):
        events = [{"round": 3, "detector": detector}]
        result = run(steady({"devices.fakers": faker}, events=events, curve=SQRT, rounds=8))
        return detection(result).set_index("forged")["flagged"]

    assert flagged("novelty").to_dict() == {False: 0, True: 1}
    assert flagged("cosine")[True] < 0.5
    assert flagged("shapley")[True] < 0.7


def test_a_round_that_diverges_is_undone():
    class Ruin(Faker):
        def forges(self):
            return lambda sight: sight.last_step / 0

    events = [
        {
            "round": 2,
            "devices": {"ruin": {"count": 1, "cost": 1, "capacity": 9, "strategy": Ruin()}},
        },
        {"round": 3, "devices": {"ruin": {"count": 0}, "all": {"strategy": NOTHING}}},
    ]
    rounds = run(steady(events=events, rounds=3, curve=SQRT, valuation="shapley")).rounds
    assert rounds["diverged"].tolist() == [False, True, False]
    assert rounds["accuracy"][2] == rounds["accuracy"][0] > rounds["accuracy"][1] == 0


def test_a_market_for_updates_goes_on_too():
    changes = {
        "training": {"continues": True, "communication_rounds": 2, "model": "logistic"},
        "rounds": 6,
    }
    group = {"count": 3, "cost": 1e-3, "payoff": "none", "samples": 100}
    mechanism = {"name": "uniform", "budget": 1.2e-3}
    result = run(trained(changes, devices={"all": group}, mechanism=mechanism, valuation="shapley"))
    assert last(result) == pytest.approx(0.4)
    assert result.rounds["accuracy"].iloc[-1] > result.rounds["accuracy"][0] + 0.1


def test_delivered_models_come_from_the_continuing_one():
    result = run(going_on({"mechanism.deliver": True, "devices.all.cost": 0.001}, rounds=2))
    assert last(result, "delivered_accuracy") == pytest.approx(
        last(result, "entitled_accuracy"), abs=0.1
    )
    assert (np.diff(by_round(result, "delivered_accuracy"), axis=0) > 0).all()
    assert delivered_model(result, 0).labels


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"training.epochs": 3}, "epochs has no effect"),
        ({"training.continues": False}, "plateau_rounds has no effect"),
        ({"training.local_steps": 1}, "more samples than its steps reach"),
        ({"training.plateau_rounds": 6}, "raise training.plateau_rounds"),
    ],
)
def test_warnings(changes, message):
    with pytest.warns(MarketWarning, match=message):
        run(steady(changes, rounds=1))


def test_a_device_cannot_change_its_test():
    with pytest.raises(ScenarioError, match="tests_on: cannot change"):
        Market(steady(events=[{"round": 2, "devices": {"all": {"tests_on": "own"}}}], curve=SQRT))


def test_devices_know_that_late_claims_are_not_received():
    late = {"devices.all.speed": [1e6] * 3 + [1e-3] * 3, "server.deadline": 1}
    game = game_of(steady(late, curve=SQRT))
    totals = game.context.belief.totals_of(game.truth, np.full(6, 100.0))
    assert totals["contribution"] == 300
