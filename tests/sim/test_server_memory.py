"""The hooks by which a mechanism remembers, selects and weighs."""

import numpy as np
import pytest
from fedmarket.agents import MarketError, Mechanism, Menu
from fedmarket.sim import Market, MarketWarning, ScenarioError, audit, run
from markets import EVERYTHING, SQRT, assert_same_tables, by_round, four, last, stop_after, trained


class Plain(Mechanism):
    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, 2e-4 * contribution


class Loyalty(Plain):
    """Draws half the devices, and counts what each has given."""

    bonus: float = 0.0

    def first_memory(self):
        return {"given": 7, "constant": 1}

    def select(self, terms, reports, context):
        return context.random("lottery") < 0.5

    def remember(self, memory, own, outcome):
        return {"given": memory["given"] + outcome.contribution}


def busy(**keys):
    changes = {"devices.all.strategy": ["fixed", "best_response", "faker", "bandit"]}
    moving = {"turnover": {"rate": 0.15}, "imitation": {"rate": 1, "mutation": 0.3}, "rounds": 12}
    return four(Loyalty(), overrides=changes, **moving | keys)


def test_memory_follows_turnover_and_outlasts_imitation_and_a_new_parameter():
    agents = run(busy(events=[{"round": 6, "mechanism": {"bonus": 1}}])).agents
    claims = agents.groupby("device")["claimed"]
    assert agents["given"].tolist() == (7 + claims.cumsum() - agents["claimed"]).tolist()
    assert agents["device"].nunique() > 6
    assert agents.groupby("device")["strategy"].nunique().max() > 1
    assert set(agents["constant"]) == {1}


def test_memory_and_luck_survive_a_resume_a_snapshot_and_the_audit(tmp_path):
    whole = run(busy())
    stop_after(busy(), tmp_path, 5)
    assert_same_tables(run(busy(), tmp_path, resume=True), whole)
    assert audit(whole).max_misreport_gain == 0
    market = Market(busy())
    market.step()
    snapshot = market.snapshot()
    market.step()
    market.restore(snapshot)
    assert_same_tables(run(market), whole)


class LoyaltyMenu(Loyalty):
    def options(self, terms, own):
        return Menu([0, 500])


@pytest.mark.parametrize("mechanism", [Loyalty(), LoyaltyMenu()])
def test_only_the_selected_join_and_the_others_have_no_regret(mechanism):
    market, selected = Market(four(mechanism, overrides={"devices.all.capacity": 500})), []
    while market.running:
        with market.open_round() as this:
            selected.append(this.game.context.random("lottery") < 0.5)
    result, selected = run(market), np.array(selected)
    assert 0.3 < selected.mean() < 0.7
    assert not by_round(result, "joined")[~selected].any()
    assert by_round(result, "joined")[selected].mean() > 0.5
    assert not by_round(result, "regret")[~selected].any()


def test_a_sampled_audit_gives_the_hooks_only_its_devices():
    crowd = {"all": {"count": 130, "cost": 0.001, "capacity": 20, "payoff": "none"}}
    keys = {"devices": crowd, "rounds": 2, "dynamics": {"order": "simultaneous"}}
    assert audit(run(four({"name": "reputation_auction", "budget": 1}, **keys))).unique


def test_the_last_outcome_is_by_row_and_blank_for_newcomers():
    events = [{"round": 2, "devices": {"all": {"count": 0}}}]
    groups = {name: {"count": 2, "cost": 1e-4, "capacity": 90} for name in ("all", "rest")}
    events[0]["devices"]["rest"] = {"count": 3}
    market = Market(four(Plain(), devices=groups, events=events))
    with market.open_round() as first:
        assert first.game.context.last_outcome.joined.tolist() == [False] * 4
    seen = market.open_round().game.context.last_outcome
    assert seen.joined.tolist() == [True, True, False]
    assert seen.contribution.tolist() == [90, 90, 0]
    assert seen.payment == pytest.approx([0.018, 0.018, 0])
    assert seen.accuracy.tolist() == [first.accuracy, first.accuracy, 0]


class Weighing(Plain):
    weights: tuple[float, ...] = ()

    def weigh(self, terms, own, samples):
        return samples * np.array(self.weights)


def test_weights_change_the_average():
    def played(mechanism, strategy=EVERYTHING):
        changes = {"devices.all.count": 3, "devices.all.strategy": strategy}
        return run(trained(changes, mechanism=mechanism, rounds=1, curve=SQRT, valuation="cosine"))

    def accuracy(*arguments):
        return played(*arguments).rounds["accuracy"][0]

    without_last = [EVERYTHING, EVERYTHING, {"name": "fixed", "contribution": 0}]
    assert accuracy(Weighing(weights=(1, 1, 0))) == accuracy(Plain(), without_last)
    assert accuracy(Weighing(weights=(4, 4, 4))) == accuracy(Plain())
    assert accuracy(Weighing(weights=(0, 0, 0))) == 0
    values = last(played(Weighing(weights=(1, 1, 0.01))), "value")
    assert values[2] == pytest.approx(0.01 * values[0], rel=0.5)


def test_weights_with_no_training_get_a_warning():
    with pytest.warns(MarketWarning, match="weigh has no effect"):
        run(four(Weighing(), rounds=1))


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        ({"select": lambda self, terms, reports, context: np.arange(6)}, "true or false"),
        ({"weigh": lambda self, terms, own, samples: -samples - 1}, "finite weight"),
        ({"weigh": lambda self, terms, own, samples: samples[:2]}, "finite weight"),
        ({"remember": lambda self, memory, own, outcome: None}, "dictionary"),
        ({"remember": lambda self, memory, own, outcome: {"other": 1}}, "first_memory"),
        ({"remember": lambda self, memory, own, outcome: {"given": np.nan}}, "finite number"),
        ({"first_memory": lambda self: {"cost": 1}}, "cannot remember cost"),
        ({"first_memory": lambda self: ["given"]}, "dictionary of numbers"),
    ],
)
def test_a_broken_hook_is_named(hook, message):
    broken = type("Broken", (Loyalty,), hook | {"__module__": __name__})()
    with pytest.raises((MarketError, ScenarioError), match=message):
        run(trained(mechanism=broken, curve=SQRT))
