"""The audit's verdicts: their tolerance, their yardstick, and where they say "not tested"."""

import numpy as np
import pytest
from fedmarket import analysis
from fedmarket.agents import Mechanism
from fedmarket.sim import audit, load_scenario, run
from markets import EVERYTHING, NO_EXPLOITS, SQRT, four, trained


def answers(found):
    return {question: (short, figures) for question, short, figures in found.answers()}


def on_curve(mechanism, rounds=4, **group):
    devices = {"all": {"count": 3, "cost": 1e-4, "capacity": 1000} | group}
    return load_scenario(
        {"rounds": rounds, "devices": devices, "mechanism": mechanism, "curve": SQRT}
    )


@pytest.fixture(scope="module")
def quickstarts():
    results = [run(load_scenario("quickstart", {"seed": seed})) for seed in range(8)]
    return [(result, audit(result)) for result in results]


@pytest.mark.slow
def test_the_quickstarts_story_holds_on_eight_seeds(quickstarts):
    for result, _ in quickstarts:
        shared, rewarded = analysis.by_stretch(result).to_dict("records")
        assert result.manifest["warnings"] == []
        assert shared["free_rider_share"] > 0.9 > 0.05 > rewarded["shirker_share"]
        assert shared["accuracy"] + 0.1 < rewarded["accuracy"] > 0.9
        assert result.rounds["shirker_share"][15] > 0.3 > result.rounds["free_rider_share"][15]
        assert shared["device_utility"] > 1.2 * shared["device_utility_alone"]
        assert rewarded["device_utility"] == pytest.approx(
            rewarded["device_utility_alone"], rel=0.02
        )


@pytest.mark.slow
def test_its_verdicts_agree_or_say_why_not(quickstarts):
    said = [answers(found) for _, found in quickstarts]
    assert [each["Is it truthful?"][0] for each in said] == ["no"] * 8
    for question in "Is it individually rational?", "Is it an equilibrium?":
        verdicts = [each[question] for each in said]
        assert sum(short == "yes" for short, _ in verdicts) >= 6
        assert all(short == "yes" or "reconsiders in 30%" in figures for short, figures in verdicts)
    equilibria = [each["Is it an equilibrium?"] for each in said]
    assert all("tolerance of 0.002778" in it or "no device has any" in it for _, it in equilibria)
    assert np.ptp([1 - it.expected_welfare / it.best_welfare for _, it in quickstarts]) < 0.07


def test_selfishness_sets_belief_against_belief(quickstarts):
    for result, found in quickstarts:
        late = result.rounds.tail(4)
        expected = result.read_agents(["expected_utility"], late["round"])["expected_utility"]
        by_log = expected.sum() / 4 + 10 * late["expected_accuracy"].mean()
        assert found.expected_welfare == pytest.approx(by_log, abs=0.03)
        lost = 1 - found.expected_welfare / found.best_welfare
        assert answers(found)["What does selfishness cost?"][0] == f"{lost:.1%}"


def test_the_overview_shows_shirking_and_what_devices_have_alone(quickstarts):
    figure = analysis.plot_overview(quickstarts[0][0])
    assert {"shirking", "all devices, alone"} <= {
        line.get_label() for axes in figure.axes for line in axes.lines
    }
    steep = analysis.plot_overview(run(four(rounds=2))).axes[-1]
    assert steep.get_yscale() == "symlog" and "symlog" in steep.get_ylabel()


def test_a_regret_or_a_loss_beyond_the_tolerance_counts():
    result = run(trained({"devices.all.strategy": {"name": "fixed", "contribution": 100}}))
    found, lost = audit(result), (result.agents["utility_alone"] - result.agents["utility"]).tail(6)
    said = answers(found)
    assert said["Is it an equilibrium?"][0] == said["Is it individually rational?"][0] == "no"
    assert "its strategy, fixed, need not best-respond" in said["Is it an equilibrium?"][1]
    assert found.tolerance == pytest.approx(1 / 360)
    assert 0.01 < found.loss_tolerance < 0.03 < found.worst_loss == lost.max()
    assert result.rounds["loss_below_alone"].iloc[-1] == pytest.approx(lost.clip(lower=0).sum())


class Gift(Mechanism):
    gift: float

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, self.gift + 0.1 * contribution


def test_a_payment_that_the_test_set_cannot_move_excuses_nothing():
    group = {"count": 4, "cost": 0.1002, "capacity": 60, "payoff": "none", "strategy": EVERYTHING}
    sure_loss, with_gift = (
        audit(run(trained(devices={"all": group}, mechanism=Gift(gift=each)))) for each in (0, 200)
    )
    assert sure_loss.below_alone_share == sure_loss.expected_below_alone_share == 1
    assert (sure_loss.is_equilibrium, with_gift.is_equilibrium) == (False, False)


def test_a_payment_that_it_moves_is_allowed_for():
    class Bonus(Mechanism):
        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy, 9 * accuracy

    result = run(trained({"server.payoff_scale": 60}, mechanism=Bonus()))
    assert audit(result).tolerance == pytest.approx(10 / 360)
    errors = result.rounds.filter(like="_data_error").iloc[-1]
    assert (errors / errors.iloc[0]).tolist() == pytest.approx([1, 60 - 54, 6 + 54, 66])


def test_a_cost_of_zero_tests_no_lie():
    auction, sellers = {"name": "cost_sharing", "beta": 0.5}, {"capacity": 100, "rounds": 2}
    for cost in 0, 1e-12, 1e-5:
        found = audit(
            run(on_curve(auction, cost=cost, modes={"only": {"fixed_cost": 0.1}}, **sellers))
        )
        assert answers(found)["Is it truthful?"][0] == "not tested"
        assert found.max_misreport_gain is None
    found = audit(run(on_curve(auction, cost=[0, 0.001, 0.001], **sellers)))
    assert found.max_misreport_gain > 0
    assert "most of what only 2 of the 3 devices bear" in str(found.notes)


@pytest.mark.parametrize(
    ("scenario", "questions"),
    [
        (
            four("local"),
            {"Is it an equilibrium?", "Is it the only one?", "Is it individually rational?"}
            | {"Is it truthful?"},
        ),
        (four(rounds=1), {"Did play settle?"}),
        (four(overrides={"dynamics.revision_rate": 0}), {"Did play settle?"}),
        (
            four(overrides={"devices.all.capacity": 0}),
            {"Is it an equilibrium?", "Is it the only one?", "Is it individually rational?"}
            | {"Is it truthful?"},
        ),
        (four(), set()),
    ],
)
def test_what_could_not_have_come_out_otherwise_is_not_tested(scenario, questions):
    said = answers(audit(run(scenario)))
    if "Is it an equilibrium?" in questions:
        questions = questions | set(list(said)[-4:])  # those about exploits
        if scenario.devices["all"].capacity == 0:
            questions.add("Would a group break away?")
    assert {question for question in said if said[question][0] == "not tested"} == questions


class Remembering(Mechanism):
    def first_memory(self):
        return {"seen": 0.0}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 0.0


class Grudge(Mechanism):
    def post(self, reports, context):
        return {"was_flagged": bool(context.last_outcome.flagged.any())}

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy * (not terms["was_flagged"]), 0.0


@pytest.mark.parametrize(
    ("scenario", "verdict"),
    [
        (on_curve({"name": "auction", "budget": 1}, payoff="none"), "yes"),
        (on_curve(Remembering(), payoff="none"), "for one round"),
        (on_curve(Grudge()), "for one round"),
        (
            trained({"training.continues": True, "rounds": 8}, mechanism="equal_share"),
            "for one round",
        ),
    ],
)
def test_one_round_is_no_plain_yes_where_the_past_matters(scenario, verdict):
    said = answers(audit(run(scenario)))
    assert said["Is it an equilibrium?"][0] == said["Is it truthful?"][0] == verdict


def test_a_server_that_only_looks_ahead_has_no_memory():
    assert audit(run(on_curve("posted_price")), **NO_EXPLOITS).carries_over is None
    assert audit(run(on_curve({"name": "posted_price", "price": "learn"}))).carries_over


def test_equilibria_with_one_total_are_told_apart_by_who_gives():
    found = audit(run(on_curve("equal_share")))
    short, figures = answers(found)["Is it the only one?"]
    assert (short, set(found.equilibria.values())) == ("no", {464})
    assert figures.startswith("different devices give")
    assert "at 464, given by device 0" in figures and "at 464, given by device 2" in figures


class Halves(Mechanism):
    def rule(self, terms, own, contribution, totals, accuracy):
        return np.where(own.device == 0, accuracy, accuracy / 2), 0.0


@pytest.mark.parametrize(
    ("mechanism", "is_bound"),
    [
        (Halves(), True),
        ("realfm", True),
        ({"name": "auction", "budget": 0.1}, True),
        ("equal_share", False),
    ],
)
def test_a_planner_that_the_rule_cannot_match_is_called_an_upper_bound(mechanism, is_bound):
    figures = answers(audit(run(on_curve(mechanism))))["What does selfishness cost?"][1]
    assert ("an upper bound" in figures) == is_bound


def test_the_default_server_does_not_magnify_luck():
    from sklearn.datasets import load_breast_cancer

    keys = {"training.dataset": load_breast_cancer(return_X_y=True), "devices.all.capacity": 60}
    scenario = trained(keys, mechanism={"name": "realfm", "profit_margin": 0.9}, rounds=2)
    results = [run(load_scenario(scenario, {"seed": seed})) for seed in range(4)]
    assert all(0.85 < each.result()["server_utility"] < 1 for each in results)
    assert not any("payoff" in it for each in results for it in each.manifest["warnings"])


@pytest.mark.parametrize(("payoff", "advises"), [("linear", False), ("power", True)])
def test_a_warning_never_advises_what_is_set(payoff, advises):
    x, y = np.arange(60.0), np.arange(60) >= 30
    keys = {"training.dataset": (x, y), "devices.all.capacity": 6, "server.payoff": payoff}
    (said,) = [it for it in run(trained(keys)).manifest["warnings"] if "test row" in it]
    assert ("'linear'" in said) == advises


def test_only_a_capacity_that_nobody_stated_is_warned_of():
    paid = {"name": "posted_price", "price": 1}
    assert run(on_curve(paid)).manifest["warnings"] == []
    unstated = {"devices": {"all": {"count": 1, "cost": 1e-4}}, "mechanism": paid, "curve": SQRT}
    assert "the default capacity" in run(unstated).manifest["warnings"][0]
