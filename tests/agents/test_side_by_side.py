"""Lies, terms and a planner's orders that are tried many at a time, against plain ways."""

import sys

import numpy as np
import pytest
from fedmarket.agents.game import stack
from fedmarket.agents.game.actions import Actions
from fedmarket.agents.game.game import take_totals
from fedmarket.agents.solvers import coordinate_ascent, stackelberg
from fedmarket.agents.solvers.coordinate_ascent import best_plan
from fedmarket.agents.solvers.misreports import utility_of_reports
from fedmarket.agents.solvers.planned_welfare import welfare_of
from fedmarket.sim import audit, load_scenario, run
from markets import SQRT, evaluated, game_of

pytestmark = pytest.mark.filterwarnings("ignore::fedmarket.sim.MarketWarning")
MODES = {"devices.all.modes": {"careful": {}, "lean": {"worth": 0.7, "cost_factor": 0.6}}}
TIME = {
    "devices.all.speed": {"distribution": "uniform", "low": 10, "high": 90},
    "devices.all.availability": 0.8,
    "server.deadline": 1.5,
    "server.cohort": 3,
}
KINDS = pytest.mark.parametrize("more", [{}, MODES | TIME], ids=["plain", "modes and time"])


def market(mechanism, more, count=5, seed=0):
    cost = {"distribution": "lognormal", "median": 4e-3, "sigma": 0.6}
    keys = {"seed": seed, "rounds": 1, "mechanism": mechanism, "curve": SQRT}
    keys |= {"devices": {"all": {"count": count, "cost": cost, "capacity": 80}}}
    return load_scenario(load_scenario(keys | {"server": {"payoff_scale": 10}}), more)


def after_one_lie(game, choice, row, factor):
    cost = game.reports.cost.copy()
    cost[row] = factor * game.truth.cost[row]
    reports = game.reports.with_cost(cost)
    lied = stackelberg.post(game.mechanism, game.context, game.truth, reports)
    rows, others = np.array([row]), lied.others(lied.options.nearest(choice))
    return lied.take(rows).best_choice(take_totals(others, rows))[1][0]


@KINDS
@pytest.mark.parametrize(
    "mechanism",
    [
        "cost_sharing",
        "penalty",
        {"name": "realfm", "profit_margin": 0.9},
        {"name": "auction", "budget": 1},
        {"name": "reputation_auction", "budget": 1},
        pytest.param("posted_price", marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_lies_side_by_side_earn_what_each_does_alone(mechanism, more, monkeypatch):
    game, choice = game_of(market(mechanism, more)), np.array([80.0, 0, 30, -1, 55])
    rows, factors = [0, 3], [0.4, 1, 1.7]
    plain = [[after_one_lie(game, choice, row, factor) for row in rows] for factor in factors]
    for most in stack._MOST_NUMBERS, 20:
        monkeypatch.setattr(stack, "_MOST_NUMBERS", most)
        found = utility_of_reports(game, choice, rows, np.c_[factors])
        np.testing.assert_allclose(found, plain, rtol=1e-9, atol=1e-12)


@KINDS
@pytest.mark.parametrize("mechanism, parameter", [("shared_pot", "pot"), ("posted_price", "price")])
def test_terms_side_by_side_bring_what_each_does_alone(mechanism, parameter, more):
    game = game_of(market({"name": mechanism, parameter: 1}, more | {"server.time_cost": 0.1}))
    values = np.array([0, 0.5, 1, 2, 5]) / (1 if parameter == "pot" else 300)
    fast, plain = (evaluated(game, parameter, values, each) for each in (True, False))
    np.testing.assert_allclose(fast.utility, plain.utility, rtol=1e-9)
    np.testing.assert_array_equal(fast.total, plain.total)


@KINDS
@pytest.mark.parametrize("mechanism, parameter", [("shared_pot", "pot"), ("posted_price", "price")])
def test_no_value_on_a_fine_grid_beats_the_one_that_is_chosen(mechanism, parameter, more):
    game = game_of(market(mechanism, more, seed=1))
    chosen = game.terms[parameter]
    grid = np.append(chosen, np.geomspace(chosen / 100, 100 * chosen, 150))
    utility = evaluated(game, parameter, grid, True).utility
    assert utility.max() <= utility[0] * (1 + 1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("time_cost", [0, 0.5])
def test_shadow_prices_plan_as_well_as_moving_every_device_singly(seed, time_cost, monkeypatch):
    changes = MODES | TIME | {"server.time_cost": time_cost, "server.cohort": 8}
    game = game_of(market("equal_share", changes, count=18, seed=seed))
    starts = [0 * game.truth.capacity, game.truth.capacity]
    plan, welfare = best_plan(game, starts)
    assert welfare_of(game.in_modes(plan.mode), plan.amount[None])[0] == pytest.approx(welfare)
    monkeypatch.setattr(coordinate_ascent, "_FEW_DEVICES", 18)
    assert welfare >= best_plan(game, starts)[1] * (1 - 1e-3)


def test_a_large_market_gets_the_best_of_all_plans_that_take_the_cheapest_first():
    """With one mode that is worth less, only the total matters, so one of those is the best."""
    scenario = market("equal_share", {"devices.all.modes.lean.worth": 0.7}, count=300)
    game = game_of(scenario)
    before = 80 * np.argsort(np.argsort(game.truth.cost))
    plans = np.clip(np.arange(0, 24_001, 4)[:, None] - before, 0, 80).astype(float)
    best = welfare_of(game, plans).max()
    assert audit(run(scenario)).best_welfare == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("period", [2, 3, 7])
def test_skipping_the_laps_of_a_cycle_ends_where_all_the_passes_would(period, monkeypatch):
    game, passes = game_of(market("equal_share", {}, count=1)), []

    def one_pass(game, before, decide):
        passes.append(before)
        amount = before.amount
        return Actions.of(np.where(amount > 20, amount - 1, (amount + 1) % period))

    solver = sys.modules["fedmarket.agents.solvers.equilibrium"]
    monkeypatch.setattr(solver, "batched_gauss_seidel", one_pass)
    plain = start = Actions.of(np.array([[0.0], [1], [23], [28]]))
    stacked = game.take(np.zeros(4, dtype=int))
    found, at_rest = solver.equilibria(stacked, start, 8)
    assert len(passes) < 20 and not at_rest.any()
    for _ in range(61):
        plain = one_pass(stacked, plain, None)
    np.testing.assert_array_equal(found.amount, plain.amount)
