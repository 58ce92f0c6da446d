"""Foreseen values, and the mechanisms that share a pot or keep reputations, with no training."""

from dataclasses import replace

import numpy as np
import pytest
from fedmarket.agents import STAY_OUT, equilibrium
from fedmarket.agents.beliefs import ByClass
from fedmarket.agents.beliefs.convergence import ConvergenceRate
from fedmarket.agents.beliefs.expectation import FittedBelief
from fedmarket.agents.beliefs.value_record import (
    ValueRecord,
    ValueRecords,
    ValueScale,
    believed_values,
)
from fedmarket.agents.devices.holdings import Holdings
from fedmarket.agents.devices.mode_table import TrainingVariant
from fedmarket.agents.game.game import Game
from fedmarket.agents.game.observed import Observed
from fedmarket.agents.mechanisms.reputation import ReputationAuction
from fedmarket.sim import audit, load_scenario, run
from markets import brute_force, by_round, evaluated, four, game_of, last


def five(mechanism, **keys):
    group = {"count": 5, "cost": [0.010, 0.012, 0.014, 0.016, 0.030], "payoff": "none"}
    server = {"payoff": "linear", "payoff_scale": 1000}
    return four(mechanism, devices={"all": group}, server=server, **{"rounds": 8} | keys)


def test_the_best_pot():
    assert run(five("shared_pot", rounds=6)).rounds.iloc[-1][
        ["pot", "server_utility"]
    ].tolist() == [
        pytest.approx(25.8, abs=0.2),
        pytest.approx(872.36, abs=0.02),
    ]
    at_rest = run(five({"name": "shared_pot", "pot": 25.85}))
    assert last(at_rest) == pytest.approx([632, 460, 287, 114, 0], abs=1.5)
    assert at_rest.rounds["max_regret"].iloc[-1] == 0


def test_simultaneous_play_for_a_pot_never_rests_and_a_lone_device_gives_one_sample():
    pot = {"name": "shared_pot", "pot": 25.8}
    restless = run(five(pot, rounds=40, dynamics={"order": "simultaneous"}))
    assert restless.rounds["max_regret"].min() > 0
    alone = run(four(pot, devices={"all": {"count": 1, "cost": 0.01, "payoff": "none"}}, rounds=1))
    assert alone.agents[["contribution", "payment"]].iloc[0].tolist() == [1, 25.8]


@pytest.mark.parametrize("name", ["shared_pot", "pay_by_value"])
def test_pots_side_by_side_agree_with_the_solver(name):
    game, pots = game_of(five({"name": name, "pot": 1})), np.array([0, 3, 25, 400.0])
    plain = evaluated(game, "pot", pots).utility
    assert evaluated(game, "pot", pots, True).utility == pytest.approx(plain)


def test_on_a_curve_pay_by_value_is_a_shared_pot():
    by_value, shared = (
        run(four({"name": name, "pot": 0.3})) for name in ("pay_by_value", "shared_pot")
    )
    for column in ("contribution", "payment", "regret"):
        assert by_round(by_value, column) == pytest.approx(by_round(shared, column))
    given, accuracy = last(by_value), by_value.rounds["accuracy"].iloc[-1]
    for column in ("value", "expected_value"):
        assert last(by_value, column) == pytest.approx(accuracy * given / given.sum())
    assert "value" not in shared.agents


def test_a_pot_is_kept_if_no_value_is_positive():
    too_little = {"devices.all.strategy": {"name": "fixed", "contribution": 1}, "rounds": 1}
    assert (
        run(four({"name": "pay_by_value", "pot": 1}, overrides=too_little)).rounds["payments"][0]
        == 0
    )


def by_class(seed):
    """Four devices with random classes and label noise, and random records."""
    random = np.random.default_rng(seed)
    overrides = {"devices.all.capacity": 700, "devices.all.cost": 0.002}
    game = game_of(four({"name": "pay_by_value", "pot": 3}, overrides=overrides))
    holdings = Holdings(
        label_mix=random.dirichlet([0.5] * 3, 4),
        kept_labels=np.array([1, 1, random.random(), 0]),
        test_mix=np.full((4, 3), 1 / 3),
        test_ease=np.ones(4),
        test_ceiling=np.ones(4),
    )
    truth = replace(game.truth, holdings=holdings)
    fitted = {"theta": np.array([3, -1, 0.7, 0.5, -2]), "easiness": np.zeros(3), "level": 0}
    belief = FittedBelief(ByClass(), fitted | {"test_mix": np.full(3, 1 / 3)}, 0.999, truth)
    choice = random.integers(30, 700, 4).astype(float)
    record = ValueRecord(prior=np.zeros(4), surprise=random.normal(0, 0.3, 4), seen=np.ones(4))
    scale = ValueScale(measured=1, believed=2, latest=0.4)
    values = ValueRecords({TrainingVariant().key: record}).forecast(scale, belief, truth, choice)
    context = replace(game.context, expected_accuracy=belief, values=values)
    return Game.posted(game.mechanism, context, truth, truth), choice


@pytest.mark.parametrize("seed", range(5))
def test_believed_values_integrate_the_marginal_effect(seed):
    game, choice = by_class(seed)
    belief, scales = game.context.belief, np.geomspace(1 / choice.sum(), 1, 4000)[:, None]

    def accuracy(choices):
        return belief.accuracy(belief.totals_of(game.truth, choices))

    effects = [
        (accuracy(scales * choice * (1 + 1e-6 * own)) - accuracy(scales * choice)) / 1e-6
        for own in np.eye(4)
    ]
    believed = believed_values(belief, game.truth, choice)
    assert believed == pytest.approx(np.trapezoid(effects, np.log(scales[:, 0])), abs=0.02)
    assert believed.sum() == pytest.approx(accuracy(choice) - 1 / 3, abs=1e-4)
    assert believed[3] < 0 < believed[0]


@pytest.mark.parametrize("seed", range(5))
def test_a_device_foresees_its_share_and_finds_its_best_response(seed):
    game, choice = by_class(seed)
    others, positive = game.others(choice), np.maximum(game.expected_values(choice), 0)
    enjoyed = np.maximum(game.expected(choice)[0], game.truth.curve(choice))
    expected = enjoyed + 3 * positive / positive.sum() - 0.002 * choice
    assert game.joining_utility(choice, others) == pytest.approx(expected, abs=1e-3)
    best = np.maximum(brute_force(game, others).max(axis=0), game.truth.utility_alone)
    assert game.best_response(others)[1] == pytest.approx(best)


def corrections(*rounds, prior=0.0):
    """Of the first of four equal devices, as a part of an average value, after these values."""
    game = game_of(four({"name": "pay_by_value", "pot": 1}))
    blank = ValueRecord(prior=np.full(4, prior), surprise=np.zeros(4), seen=np.zeros(4))
    record, found = ValueRecords({TrainingVariant().key: blank}), []
    for given, value in rounds:
        contribution = np.array([given, 100, 100, 100.0])
        believed = contribution / contribution.sum()
        record = record.after(believed, believed * [value, 1, 1, 1], contribution, game.truth)
        scale = ValueScale(measured=1, believed=1, latest=1)
        found.append(
            record.forecast(scale, game.context.belief, game.truth, contribution).correction[0, 0]
        )
    return found


def test_a_record_is_shrunk_while_it_is_short_and_fades_in_silence():
    assert -0.25 < corrections((3, 0))[0] < 0
    assert -0.5 < corrections((100, 0))[0] < -0.4
    assert corrections(*[(100, 0)] * 30)[-1] < -0.85
    assert corrections(*[(100, 1)] * 10, (100, 0))[-1] > -0.15
    silent = corrections((100, -1), *[(0, 0)] * 40)
    assert (np.diff(silent) > 0).all()
    assert silent[-1] > -0.03
    assert corrections((100, 1), *[(0, 0)] * 60, prior=-0.4)[-1] == pytest.approx(-0.4, abs=0.01)


def reputation_game(budget, bids=(2, 3, 2, 4, 5), reputation=(1, 0.9, 0.4, 0.6, 0.5), lie=1.0):
    group = {"count": len(bids), "cost": [bid / 100 for bid in bids], "capacity": 100}
    group |= {"payoff": "none", "reported_cost_factor": lie}
    game = game_of(four({"name": "reputation_auction", "budget": budget}, devices={"all": group}))
    context = replace(game.context, memory={"reputation": np.array(reputation)})
    return Game.posted(game.mechanism, context, game.truth, game.reports)


def utilities(game):
    choice = equilibrium(game, STAY_OUT)
    return choice, game.value(choice, game.others(choice))


def test_the_reputation_auction_by_hand():
    choice, utility = utilities(reputation_game(14))
    assert choice.tolist() == [100, 100, STAY_OUT, STAY_OUT, STAY_OUT]
    assert utility == pytest.approx([5 - 2, 4.5 - 3, 0, 0, 0])
    assert (utilities(reputation_game(1e6))[0] > 0).tolist() == [True] * 4 + [False]
    assert (utilities(reputation_game(3))[0] == STAY_OUT).all()
    assert (utilities(reputation_game(2, (2, 2), (1, 1)))[0] > 0).tolist() == [True, False]


@pytest.mark.parametrize("seed", range(8))
def test_the_reputation_auction_keeps_its_budget_and_no_lie_pays(seed):
    random = np.random.default_rng(seed)
    market = random.uniform(3, 30), random.uniform(1, 5, 5).tolist(), random.uniform(0.1, 1, 5)
    choice, truthful = utilities(reputation_game(*market))
    assert (truthful + np.array(market[1]) * (choice > 0)).sum() <= market[0]
    for liar in range(5):
        for factor in (0.2, 0.7, 1.4, 4):
            lie = [factor if each == liar else 1 for each in range(5)]
            assert utilities(reputation_game(*market, lie))[1][liar] <= truthful[liar] + 1e-12


def test_the_audit_finds_the_reputation_auction_truthful_about_cost():
    scenario = load_scenario(
        "auction", {"mechanism": {"name": "reputation_auction", "budget": 1.5}, "rounds": 3}
    )
    found = audit(run(scenario))
    assert (found.misreport_gains["cost"], found.max_regret) == (0, 0)
    assert 0 < found.payments <= 1.5


def test_reputations_by_hand():
    auction, old = ReputationAuction(budget=1, recency=0.5), np.array([0.5, 0.5, 0.5, 0.012, 0.5])
    seen = replace(
        Observed.nothing(5),
        joined=np.array([True, True, True, True, False]),
        value=np.array([0.4, 0.1, 0.9, -1, 0]),
        flagged=np.arange(5) == 2,
    )
    new = auction.remember({"reputation": old}, None, seen)["reputation"]
    assert new == pytest.approx([0.75, 0.375, 0.25, 0.01, 0.5])
    assert auction.remember({"reputation": old}, None, replace(seen, value=-old)) == {}


def test_the_pace_is_found_in_each_direction_and_follows_the_latest_rounds():
    gap = np.array([0.8, 0.4, -0.3, 0.2, -0.2])
    pace = ConvergenceRate(0, 0).calibrated(gap, gap * np.where(gap > 0, 0.45, 0.08))
    assert (pace.up, pace.down) == pytest.approx((0.45, 0.08))
    slowed = pace.following(np.full(10, 0.2), np.full(10, 0.02))
    assert (slowed.up, slowed.down) == pytest.approx((0.1, 0.08), abs=0.005)
