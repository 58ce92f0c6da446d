"""Figures that could mislead: the window, the shares of cheating, the audit's lies, and noise."""

import numpy as np
import pytest
from fedmarket.agents import Mechanism, Menu
from fedmarket.analysis import summary
from fedmarket.sim import Market, audit, run, sweep
from markets import SQRT, four, last, own_data, trained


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


def test_a_device_that_values_nothing_and_gets_nothing_only_shirks():
    result = run(four("equal_share", overrides={"devices.all.payoff": ["linear", *["none"] * 3]}))
    assert not last(result, "free_riding").any()
    assert result.result()[["free_rider_share", "shirker_share"]].tolist() == [0, 0.75]


def test_shirking_and_forging_show_where_the_model_is_ruined(tmp_path):
    changes = {"count": 10, "strategy": ["fixed", *["faker"] * 9], "cost": 0.006}
    results = sweep(trained({"devices.all": changes}, rounds=1), tmp_path, workers=1)
    result = next(results.runs())[1]
    claims = last(result, "claimed")
    assert result.result()["shirker_share"] == 0.9
    assert result.result()["forged_share"] == pytest.approx(claims[1:].sum() / claims.sum())
    assert "of what was claimed was forged" in str(summary(result))
    assert "shirker share 0.9, forged share 0.9" in str(summary(results))


def test_a_sweep_says_how_many_seeds_collapsed(tmp_path):
    cost = {"distribution": "uniform", "low": 0.001, "high": 0.07}
    scenario = four("equal_share", devices={"all": {"count": 1, "cost": cost}}, rounds=2)
    results = sweep(scenario, tmp_path, seeds=6, workers=1)
    dead = results.summary["accuracy"] == 0
    assert 0 < dead.sum() < 6
    assert results.summary["collapsed"].tolist() == dead.tolist()
    living = results.summary["accuracy"][~dead].mean()
    assert f"{dead.sum()} of 6 seeds collapsed" in summary(results)[1]
    assert f"Without them: accuracy {living:.4g}" in summary(results)[1]


@pytest.mark.parametrize(("payoff", "warns"), [("power", True), ("linear", False)])
def test_it_warns_when_one_test_row_moves_the_servers_utility(tmp_path, payoff, warns):
    changes = {"training.dataset": own_data(tmp_path / "d.npz"), "server.payoff": payoff}
    assert ("one test row" in str(run(trained(changes)).manifest["warnings"])) == warns


@pytest.mark.parametrize(("steps", "rounds"), [(5, 5), (0.05, 140)])
def test_communication_rounds_are_logged_and_a_stretch_is_warned_of(steps, rounds):
    own = {"local_steps": [steps, *[5] * 5], "strategy": {"name": "fixed", "contribution": 100}}
    result = run(trained({"devices.all": own}, curve=SQRT, rounds=1))
    assert result.rounds["communication_rounds"].tolist() == [rounds]
    assert ("makes everyone train for more" in str(result.manifest["warnings"])) == (rounds > 5)


@pytest.mark.parametrize("share", [0, 0.2, 1])
def test_right_labels_is_the_share_of_right_labels(share):
    market = Market(
        trained({"devices.all.right_labels": share, "devices.all.capacity": 200}, curve=SQRT)
    )
    trainer = market.core.state.source.trainer
    held = np.concatenate(list(trainer.shares.values()))
    right = trainer.labels[held] == trainer.samples.y_train[held]
    assert right.mean() == pytest.approx(share, abs=0.03 * (0 < share < 1))


def test_logit_tends_to_the_best_response_even_where_that_is_to_stay_out():
    def played(strategy):
        changes = {"joining_cost": [5, 0, 5, 0], "strategy": strategy, "capacity": 2000}
        return run(four("equal_share", overrides={"devices.all": changes})).agents

    cold, best = played({"name": "logit", "temperature": 1e-12}), played("best_response")
    assert cold[["joined", "claimed"]].equals(best[["joined", "claimed"]])
    assert cold["joined"].mean() == 0.5
