"""Posted prices, the auction, the penalty and cost sharing."""

import numpy as np
import pytest
from fedmarket.agents.solvers.misreports import FACTORS, utility_of_reports
from fedmarket.sim import load_scenario, run
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import four, game_of, last


def auction(costs, capacity, budget):
    group = {"count": len(costs), "cost": costs, "capacity": capacity, "payoff": "none"}
    return four({"name": "auction", "budget": budget}, devices={"all": group}, rounds=1)


def test_the_auction_by_hand():
    result = run(auction([5, 2, 1, 3], 10, 100))
    assert last(result).tolist() == [0, 10, 10, 10]
    assert result.rounds["price"][0] == pytest.approx(10 / 3)
    assert run(auction([1, 2], 10, 35)).rounds["price"][0] == 2
    assert last(run(auction([2, 2], 10, 20))).tolist() == [10, 0]
    assert run(auction([2, 2], 10, 5)).rounds["participants"][0] == 0


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 20)), min_size=1, max_size=6),
    st.integers(1, 300),
)
def test_the_auction_is_truthful_rational_and_within_budget(devices, budget):
    scenario = auction(*map(list, zip(*devices, strict=True)), budget)
    result, game = run(scenario), game_of(scenario)
    assert result.rounds["payments"][0] <= budget + 1e-9
    assert last(result, "utility").min() >= -1e-9
    for row in range(len(devices)):
        worth = utility_of_reports(game, game.truth.capacity, row, FACTORS)
        assert worth.max() <= worth[0] + 1e-9


def test_the_penalty_in_facts_own_setting():
    curve = {"form": "power_law", "a_opt": 0.99, "b": 1, "beta": 1}
    scenario = four(
        "penalty", devices={"all": {"count": 16, "cost": 1.024e-7}}, curve=curve, rounds=2
    )
    game = game_of(scenario)
    assert game.terms["weight"] == pytest.approx([1.734e-5] * 16, rel=1e-3)
    assert game.reward(game.terms, np.full(16, 2625.0), {}, 0.9)[1] == pytest.approx(
        [-4.335] * 16, rel=1e-3
    )
    assert set(last(run(scenario))) == {3125}


def test_the_penalty_keeps_out_a_device_with_nothing_to_gain():
    assert not last(run(four("penalty", devices={"all": {"count": 1, "cost": 1e-4}})), "joined")[0]


def test_cost_sharing_by_hand():
    giving = [{"name": "fixed", "contribution": each} for each in (1000, 0, 0, 200)]
    result = run(four("cost_sharing", "linear", {"devices.all.strategy": giving}, rounds=1))
    assert last(result, "payment") == pytest.approx(
        0.5 * np.array([0.1 - 0.01, -0.13 / 3, -0.13 / 3, 0.03 - 0.1 / 3])
    )
    assert result.rounds["payments"][0] == pytest.approx(0, abs=1e-15)
    assert last(
        run(four("cost_sharing", devices={"all": {"count": 1, "cost": 1e-4}})), "payment"
    ) == [0]


MARKETS = {
    "capacities bind": {"devices.all.capacity": 2000},
    "a thrifty server": {"server.payoff": "linear", "server.payoff_scale": 8},
    "money alone": {
        "devices.all.payoff": "none",
        "devices.all.capacity": 900,
        "server.payoff_scale": 0.005,
    },
    "convex costs": {"devices.all.cost_exponent": 1.5},
    "joining costs": {
        "devices.all.payoff": "none",
        "devices.all.capacity": 900,
        "devices.all.joining_cost": 0.5,
    },
}


def served(market, price, rounds=8):
    scenario = load_scenario(
        four({"name": "posted_price", "price": price}, rounds=rounds), MARKETS[market]
    )
    return run(load_scenario(scenario, {"dynamics.start": "zero"})).result()


@pytest.mark.parametrize("market", MARKETS)
def test_no_price_on_a_grid_beats_the_stackelberg_one(market):
    best = served(market, "stackelberg")
    tried = best["price"] * np.concatenate([np.geomspace(0.05, 20, 15), np.linspace(0.9, 1.1, 8)])
    rivals = [served(market, price)["server_utility"] for price in tried]
    assert best["max_regret"] == 0
    assert max(rivals) <= best["server_utility"] * (1 + 1e-3)
    assert min(rivals) < best["server_utility"] * 0.95


@pytest.mark.parametrize("market", ["capacities bind", "a thrifty server", "convex costs"])
def test_a_learning_server_gets_close_to_the_best(market):
    assert (
        served(market, "learn", 60)["server_utility"]
        > 0.99 * served(market, "stackelberg")["server_utility"]
    )
