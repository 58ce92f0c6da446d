"""The audit, and delivered models."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from fedmarket.agents import Mechanism, Menu
from fedmarket.agents.mechanisms import EqualShare
from fedmarket.agents.solvers.misreports import utility_of_reports
from fedmarket.agents.solvers.social_planner import best_welfare
from fedmarket.analysis import summary
from fedmarket.sim import Market, audit, delivered_model, load_scenario, run, sweep
from fedmarket.sim.auditing.truthfulness import suspects
from fedmarket.sim.scenario.datasets import samples_of
from markets import (
    SQRT,
    four,
    game_of,
    last,
    trained,
)


def test_it_finds_the_cycle_under_equal_share():
    found = audit(run(four("equal_share", dynamics={"order": "simultaneous"})))
    assert (found.settled_at, found.cycle_period, found.unique) == (None, 2, True)
    assert found.max_regret > 0
    assert found.equilibria == {"zero": 464, "local_optimum": 464, "capacity": 464}
    assert "with period 2" in str(found)


def test_it_finds_play_that_neither_settles_nor_cycles():
    found = audit(
        run(four(overrides={"devices.all.strategy": "logit", "devices.all.capacity": 900}))
    )
    assert (found.settled_at, found.cycle_period) == (None, None)


def test_it_finds_the_gain_from_lying_under_realfm(cli):
    result = run(four("realfm", "power"), "run")
    found = json.loads(cli("audit", "run", "--json").stdout)
    contributions = result.rounds["total_contribution"]
    assert found["settled_at"] == 1 + (contributions != contributions.iloc[-1]).sum()
    assert (found["cycle_period"], found["max_regret"], found["below_alone_share"]) == (None, 0, 0)
    assert found["max_misreport_gain"] >= 250.1 - 125.4 - 0.1
    assert found["welfare"] == pytest.approx(result.result()["welfare"])
    assert found["best_welfare"] > found["welfare"]
    assert f"device {found['most_tempted_device']} gains" in cli("audit", "run").stdout
    assert cli("audit", Path.cwd()).exit_code == 2


def test_it_finds_the_second_equilibrium():
    devices = {"all": {"count": 50, "cost": 5e-3, "capacity": 1000}}
    found = audit(run(four(devices=devices, curve=SQRT | {"k": 10}, rounds=2)))
    assert found.unique is False
    assert found.equilibria["zero"] == 0 < found.equilibria["capacity"]


def test_it_finds_devices_let_down_by_training_without_training_again(tmp_path, monkeypatch):
    result = run(trained({"curve": SQRT | {"a_opt": 0.99, "k": 0.3}}), tmp_path)
    monkeypatch.delattr("fedmarket.sim.environments.trainer.Trainer.__init__")
    found = audit(tmp_path)
    assert (found.below_alone_share, found.expected_below_alone_share) == (1, 0)
    assert (
        found.worst_off_device == (last(result, "utility") - last(result, "utility_alone")).argmin()
    )
    assert found.settled_at is not None


def test_it_finds_the_auction_truthful_about_cost_rational_and_within_budget():
    found = audit(run("auction"))
    assert found.misreport_gains["cost"] == found.below_alone_share == 0
    assert "its capacity; no lie about cost was found to pay" in str(found)
    assert found.payments <= 1.5 + 1e-12


@pytest.mark.slow
def test_a_large_population_is_sampled_and_it_says_so(monkeypatch):
    monkeypatch.setattr("fedmarket.sim.auditing.lies._MOST_LIARS", 10)
    found = audit(run(load_scenario("contract", {"rounds": 2})))
    assert "sample of 10 of the 1,000 devices" in str(found)
    assert json.loads(found.to_json())["best_welfare"] is None


@pytest.mark.parametrize("exponent", [1, [1, 1.4, 2, 1.1]])
def test_the_planner_against_brute_force(exponent):
    changes = {
        "devices.all.capacity": [9, 14, 12, 10],
        "devices.all.cost_exponent": exponent,
        "server.payoff": "linear",
    }
    game = game_of(four("equal_share", "linear", changes, cost=0.025))
    plans = np.array(
        list(itertools.product(*(range(int(most) + 1) for most in game.truth.capacity))),
        dtype=float,
    )
    welfare = 5 * game.context.expected_accuracy(plans.sum(axis=1)) - game.truth.cost_of(plans).sum(
        axis=1
    )
    assert 0 < plans[welfare.argmax()].sum() < 45
    assert best_welfare(game.truth, game.context) == pytest.approx(welfare.max())


def test_a_delivered_model_has_the_accuracy_in_the_log(tmp_path):
    giving = [{"name": "fixed", "contribution": each} for each in (0, 35, 40, 50, 60, 100)]
    changes = {
        "mechanism.deliver": True,
        "devices.all.strategy": giving,
        "devices.all.cost": 0.008,
        "rounds": 2,
    }
    result, data = run(trained(changes), tmp_path), samples_of("digits", 0)
    raw, top = torch.tensor(data.x_test), result.rounds["accuracy"][1]
    assert len(set(last(result, "delivered_accuracy"))) > 2
    for device, logged in enumerate(last(result, "delivered_accuracy")[1:], 1):
        torch.save(delivered_model(tmp_path, device), tmp_path / "model.pt")
        guesses = torch.load(tmp_path / "model.pt", weights_only=False)(raw).argmax(dim=1)
        assert min((guesses.numpy() == data.y_test).mean(), top) == pytest.approx(logged)
    assert (last(result, "accuracy") >= last(result, "delivered_accuracy")).all()
    with pytest.raises(ValueError, match="device 0 was given no model"):
        delivered_model(result, 0)


def test_delivery_on_mnist_misses_by_under_a_point(mnist):
    giving = [{"name": "fixed", "contribution": each} for each in range(300, 780, 30)]
    changes = {
        "events": [],
        "mechanism": {"name": "realfm", "deliver": True},
        "rounds": 3,
        "devices.phones.strategy": giving,
    }
    result = run(load_scenario("mnist", changes))
    owed = result.agents.query("entitled_accuracy >= 0.85")
    miss = (owed["delivered_accuracy"] - owed["entitled_accuracy"]).abs()
    print(
        f"{len(owed)} entitlements, {owed['entitled_accuracy'].nunique()} distinct; "
        f"mean miss {miss.mean():.4f}"
    )
    assert owed["entitled_accuracy"].nunique() >= 8
    assert miss.mean() < 0.01


def test_no_outcome_gets_past_the_planner():
    class Boosted(EqualShare):
        def outcome(self, trained, alone):
            return (1 + trained) / 2

    found = audit(run(four(Boosted(), rounds=4)))
    assert found.welfare == audit(run(four("equal_share", rounds=4))).welfare < found.best_welfare
    assert audit(run(four("local", rounds=2))).best_welfare > 0


def test_a_small_sample_of_liars_holds_the_unusual_devices():
    cost = {"distribution": "uniform", "low": 1e-3, "high": 4e-3}
    groups = {
        "crowd": {"count": 200, "cost": cost, "capacity": [100] * 150 + [900] + [100] * 49},
        "odd": {"count": 1, "cost": 2e-3, "capacity": 100},
    }
    game, group = game_of(four("equal_share", devices=groups)), np.arange(201) // 200
    rows = suspects(game, 100.0 * (game.truth.cost < 3e-3), group, np.arange(201), 8)
    assert {150, 200} <= set(rows.tolist())


def test_the_window_never_crosses_an_event_and_is_printed(tmp_path):
    scenario = four("posted_price", rounds=40, events=[{"round": 35, "mechanism": "realfm"}])
    results = sweep(scenario, tmp_path, workers=1)
    result = next(results.runs())[1]
    found = audit(result)
    assert (result.window, found.window) == ([39, 40], (39, 40))
    assert (found.payments, found.max_regret, results.summary["payments"][0]) == (0, 0, 0)
    for text in (str(found), summary(result), summary(results)):
        assert "rounds 39 to 40" in str(text)


def test_a_late_change_of_payoff_or_from_python_moves_the_window_too():
    events = [{"round": 19, "server": {"payoff": "linear"}}]
    found = audit(run(four(events=events)))
    assert 0 < found.welfare <= found.best_welfare
    market = Market(four("cost_sharing"))
    for _ in range(18):
        market.step()
    market.server.mechanism = "equal_share"
    assert audit(run(market)).devices_charged == 0


class Marginal(Mechanism):
    """Buys 100 samples from each, at the dearest report that is under a reserve."""

    floor: float = 0.0
    reserve: float = 1.07e-3

    def post(self, reports, context):
        within = reports.cost[(reports.cost >= self.floor) & (reports.cost <= self.reserve)]
        return {"price": within.max(initial=1e-3)}

    def options(self, terms, own):
        return Menu([100])

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, terms["price"] * contribution


@pytest.mark.parametrize(("floor", "reserve"), [(0, 1.07), (0, 1.004), (1.3, 1.4)])
@pytest.mark.parametrize("count", [3, 500])
def test_the_audit_finds_lies_near_the_truth_and_between_the_factors(floor, reserve, count):
    costs = np.linspace(1e-4, 1e-3, count).tolist()
    group = {"count": count, "cost": costs, "capacity": 100, "payoff": "none"}
    mechanism = Marginal(floor=floor / 1e3, reserve=reserve / 1e3)
    scenario = four(mechanism, devices={"all": group}, rounds=1, dynamics={"order": "simultaneous"})
    steps = []
    found = audit(run(scenario), progress=lambda *now: steps.append(now))
    assert found.max_misreport_gain == pytest.approx(0.1 * (reserve - 1), rel=0.15)
    assert steps[0][0] < steps[-1][0] == steps[-1][1]


def test_what_ifs_keep_a_fakers_whole_claim():
    strategies = ["best_response"] * 3 + [{"name": "faker", "claim": 500_000}]
    game = game_of(
        four(
            {"name": "realfm", "profit_margin": 0.9}, "linear", {"devices.all.strategy": strategies}
        )
    )
    choice = np.array([500.0, 500, 500, 500_000])
    assert utility_of_reports(game, choice, 0, [1]) == [
        game.best_response(game.others(choice))[1][0]
    ]
