"""A server that looks ahead, and the solver that it relies on."""

from functools import cached_property

import numpy as np
import pytest
from fedmarket.agents import Mechanism, equilibrium
from fedmarket.agents.game.actions import Actions
from fedmarket.agents.game.parameters import with_value
from fedmarket.agents.mechanisms import PostedPrice
from fedmarket.agents.mechanisms.best_price import first_prices
from fedmarket.agents.solvers.gauss_seidel import gauss_seidel
from fedmarket.sim import MarketWarning, ScenarioError, audit, load_scenario, run
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import SQRT, assert_same_tables, evaluated, four, game_of, last, stop_after
from pydantic import PrivateAttr

pick = st.sampled_from
TOLERANCE = 1e-3


@st.composite
def markets(draw, mechanism="posted_price"):
    count = draw(st.integers(1, 4))

    def each(values):
        return draw(st.lists(values, min_size=count, max_size=count))

    group = {
        "count": count,
        "cost": each(st.floats(-4, -2).map(lambda power: round(10**power, 6))),
        "capacity": each(pick([5, 30, 100, 1000, 20_000])),
        "payoff": each(pick(["none", "linear", "power"])),
        "joining_cost": each(pick([0, 0.02, 0.1, 1])),
        "cost_exponent": each(pick([1, 0.7, 1.3, 2])),
    }
    return four(
        mechanism,
        devices={"all": group},
        curve=SQRT | {"k": draw(pick([1, 2, 10]))},
        server={"payoff": draw(pick(["linear", "power"])), "payoff_scale": draw(pick([1, 20]))},
        dynamics={"order": "sequential", "start": draw(pick(["zero", "local_optimum"]))},
        rounds=8,
    )


def alone_at(price, **device):
    group = {"count": 1, "cost": 0.001} | device
    mechanism = {"name": "posted_price", "price": price}
    return four(mechanism, devices={"all": group}, curve=SQRT | {"k": 2}, rounds=2)


def test_the_price_covers_a_joining_cost():
    result = run(alone_at("stackelberg", capacity=1000, payoff="none", joining_cost=0.1)).result()
    assert result["price"] == pytest.approx(0.0011, rel=1e-5)
    assert result["server_utility"] == pytest.approx(49.329, abs=1e-3)


def test_nothing_is_paid_for_what_comes_free():
    scenario = load_scenario(alone_at("stackelberg", capacity=100), {"server.payoff": "linear"})
    assert run(scenario).result()[["price", "total_contribution"]].tolist() == [0, 100]


@settings(max_examples=settings().max_examples // 4)
@given(markets())
def test_no_fixed_price_beats_the_stackelberg_price(scenario):
    """A fine grid names the strongest rivals, and each is then really played."""
    game = game_of(scenario)
    top = first_prices(game.reports).max()
    grid = evaluated(game, "price", np.append(0, np.geomspace(top / 1e7, top, 600)), True)
    ours = run(scenario).rounds.iloc[-1]
    for price in (0, *grid.value[np.argsort(-grid.utility, kind="stable")[:2]]):
        rival = run(load_scenario(scenario, {"mechanism.price": float(price)})).rounds.iloc[-1]
        if rival["max_regret"] == ours["max_regret"] == 0:
            assert rival["server_utility"] <= ours["server_utility"] * (1 + TOLERANCE) + 1e-9
    expected = evaluated(game, "price", [game.terms["price"]], True).utility[0]
    assert grid.utility.max() <= expected * (1 + TOLERANCE) + 1e-9


@settings(max_examples=settings().max_examples // 4)
@given(markets(), st.lists(st.floats(0, 0.02), min_size=3, max_size=3))
def test_prices_side_by_side_agree_with_the_solver(scenario, prices):
    game = game_of(scenario)
    fast = evaluated(game, "price", np.array(prices), True)
    plain = evaluated(game, "price", np.array(prices))
    assert fast.utility == pytest.approx(plain.utility)
    for price, total in zip(prices, fast.total, strict=True):
        fixed = game_of(load_scenario(scenario, {"mechanism.price": price}))
        if (rest := equilibrium(fixed, game.context.last_choices)) is not None:
            assert np.maximum(rest, 0).sum() == total


@pytest.mark.parametrize("keys", [{}, {"cost_exponent": 1.3}, {"joining_cost": 0.1}])
def test_in_a_crowd_stopping_early_agrees_with_the_solver(keys):
    cost = {"distribution": "uniform", "low": 1e-3, "high": 4e-3}
    game = game_of(
        four("posted_price", devices={"all": {"count": 80, "cost": cost, "capacity": 300} | keys})
    )
    prices = game.terms["price"] * np.array([0, 0.5, 0.9, 1, 1.1, 2])
    plain = evaluated(game, "price", prices).utility
    fast = evaluated(game, "price", prices, True).utility
    assert fast == pytest.approx(plain, abs=TOLERANCE * plain.max())
    assert plain.argmax() == 3


@settings(max_examples=settings().max_examples // 4)
@given(pick(["equal_share", "cost_sharing", "penalty"]).flatmap(markets), pick([0, 50, 1e9]))
def test_the_solver_equals_taking_turns_one_by_one(scenario, start):
    game = game_of(scenario)
    choice, rows = game.options.nearest(np.full(len(game.truth), float(start))), game.truth.row
    with pytest.MonkeyPatch.context() as patch:
        for width in "_NARROWEST", "_WIDEST_IN_BATCH":
            patch.setattr(f"fedmarket.agents.solvers.gauss_seidel.{width}", 3)
        rest = equilibrium(game, start)
    choice = Actions.of(choice)
    for _ in range(61):
        before = choice
        choice = gauss_seidel(game, choice, rows, lambda _, own, seen: own.best_choice(seen)[0])
        if not choice.differs(before).any():
            assert rest.tolist() == choice.amount.tolist()
            return
    assert rest is None


class Pot(Mechanism):
    pot: float = 1.0

    def rule(self, terms, own, contribution, totals, accuracy):
        return accuracy, self.pot * contribution / np.maximum(totals["contribution"], 1)


def test_a_users_own_parameter_is_chosen_the_same_way():
    group = {"count": 5, "cost": [0.010, 0.012, 0.014, 0.016, 0.030], "payoff": "none"}
    scenario = four(
        Pot(),
        devices={"all": group},
        server={"payoff": "linear", "payoff_scale": 1000},
        stackelberg={"parameter": "pot", "low": 0, "high": 100},
        rounds=6,
    )
    result = run(scenario)
    assert result.rounds["server_utility"].iloc[-1] == pytest.approx(872.36, abs=0.05)
    assert result.rounds["chosen_value"].iloc[-1] == pytest.approx(25.8, rel=0.05)
    assert last(result) == pytest.approx([632, 460, 287, 114, 0], rel=0.05)


def test_it_can_begin_and_end_with_events_and_is_resumed_and_audited(tmp_path):
    plan = {"parameter": "budget", "low": 0.01, "high": 5}
    events = [{"round": 2, "stackelberg": plan}, {"round": 4, "stackelberg": "none"}]
    group = {"count": 2, "cost": [1e-3, 2e-3], "capacity": 500, "payoff": "none"}
    scenario = four(
        {"name": "auction", "budget": 0.1}, devices={"all": group}, events=events, rounds=4
    )
    stop_after(scenario, tmp_path, 2)
    result = run(tmp_path, tmp_path, resume=True)
    assert_same_tables(result, run(scenario))
    assert result.rounds["chosen_value"].tolist() == pytest.approx([0, 2, 2, 0], rel=1e-4)
    assert audit(result).payments == 0


def test_a_subclass_with_its_own_rule_gets_its_own_price():
    class Taxed(PostedPrice):
        def rule(self, terms, own, contribution, totals, accuracy):
            return accuracy, terms["price"] * contribution - 0.05

    scenario = load_scenario(alone_at(0, capacity=1000, payoff="none"), {"mechanism": Taxed()})
    assert game_of(scenario).terms["price"] == pytest.approx(0.00105, rel=1e-4)


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"parameter": "bta", "low": 0, "high": 0.5}, "did you mean 'beta'"),
        ({"parameter": "beta", "low": 0, "high": 1}, "beta: must be less than 1"),
        ({"parameter": "beta", "low": 0.5, "high": 0.5}, "must be below high"),
    ],
)
def test_a_range_that_cannot_be_searched_is_refused(plan, message):
    with pytest.raises(ScenarioError, match=message):
        four("cost_sharing", stackelberg=plan)


def test_a_subclass_that_marks_the_price_up_starts_from_the_plain_best():
    class Generous(PostedPrice):
        def post(self, reports, context):
            return {"price": 2 * super().post(reports, context)["price"]}

    plain = alone_at("stackelberg", capacity=1000, payoff="none")
    generous = load_scenario(plain, {"mechanism": Generous()})
    assert game_of(generous).terms["price"] == 2 * game_of(plain).terms["price"]


def test_a_tried_value_keeps_what_was_set_and_renews_what_follows_from_it():
    class Private(Pot):
        _table: dict = PrivateAttr(default_factory=dict)
        _bonus: float = 0.0
        _double: float = 0.0

        def model_post_init(self, context):
            self._double = 2 * self.pot

        @cached_property
        def triple(self):
            return 3 * self.pot

    mine = Private()
    mine._table["a"], mine._bonus = mine.triple, 7.0
    tried = with_value(mine, "pot", 5)
    assert (tried._table, tried._bonus, tried._double, tried.triple) == ({"a": 3}, 7, 10, 15)
    assert with_value(mine, "pot", 0)._double == 0


def test_looking_ahead_past_a_forecast_is_warned_of():
    plan = {"parameter": "profit_margin", "low": 0.5, "high": 0.9}
    with pytest.warns(MarketWarning, match="looks one round ahead"):
        run(four({"name": "realfm", "rate_forecast": "last_round"}, stackelberg=plan, rounds=1))
