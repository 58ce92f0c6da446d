"""The fast search against brute force, and the rule against a plain transcription of it."""

import math

import numpy as np
import pytest
from fedmarket.agents import search
from fedmarket.sim import Market
from hypothesis import example, given
from hypothesis import strategies as st
from markets import brute_force, four, game_of


def logarithmic(low, high):
    return st.floats(math.log(low), math.log(high)).map(math.exp)


CURVES = st.fixed_dictionaries(
    {
        "form": st.sampled_from(["bound", "sqrt"]),
        "a_opt": st.floats(0.5, 0.995),
        "k": logarithmic(0.1, 20),
    }
) | st.fixed_dictionaries(
    {
        "form": st.just("power_law"),
        "a_opt": st.floats(0.5, 0.995),
        "b": st.floats(0.3, 8),
        "beta": st.floats(0.2, 1.2),
    }
)
MECHANISMS = st.just("equal_share") | st.fixed_dictionaries(
    {
        "name": st.just("realfm"),
        "profit_margin": st.just(1.0) | st.floats(0.3, 1),
        "epsilon": st.sampled_from([1e-9, 1e-5]),
        "payment": st.sampled_from(["continuous"] * 4 + ["paper"]),
    }
)


@pytest.mark.parametrize("points", [32, 512])
@given(curve=CURVES, mechanism=MECHANISMS, seed=st.integers(0, 2**32), plain=st.booleans())
@example(
    curve={"form": "sqrt", "a_opt": 0.53125, "k": 1.0},
    mechanism={"name": "realfm", "profit_margin": 0.5},
    seed=35385,
    plain=True,
)
def test_best_responses_are_global(points, curve, mechanism, seed, plain):
    random, count = np.random.default_rng(seed), 12
    payoff = random.choice(["linear", "power"], count)
    group = {
        "count": count,
        "payoff": payoff.tolist(),
        "cost": 10 ** random.uniform(-5, -2, count) * np.where(payoff == "power", 30, 1),
        "capacity": np.rint(10 ** random.uniform(0, 3.8, count)),
    }
    if not plain:
        group |= {
            "reported_cost_factor": random.choice([1, 0.3, 0.8, 1.5, 4], count),
            "cost_exponent": random.choice([1, 1, 0.8, 1.3], count),
            "joining_cost": random.choice([0, 0.01], count),
            "keeps_model": (random.random(count) < 0.2).tolist(),
        }
    dynamics = {"revision_rate": 0}
    game = game_of(
        {"devices": {"all": group}, "mechanism": mechanism, "curve": curve, "dynamics": dynamics}
    )
    total = np.rint(10 ** random.uniform(-1, 5, count))
    others = {"contribution": total, "devices": np.full(count, 3.0)}

    tries = np.arange(game.truth.capacity.max() + 1)[:, None]
    alone = np.where(tries <= game.truth.capacity, game.truth.alone(tries), -np.inf)
    assert game.truth.local_optimum.tolist() == alone.argmax(axis=0).tolist()

    values = brute_force(game, others)
    choice, value = game.respond(others, points)
    best = np.maximum(values.max(axis=0), game.truth.utility_alone)
    assert value == pytest.approx(best, rel=1e-12, abs=1e-12)
    assert game.value(choice, others) == pytest.approx(value, rel=1e-12, abs=1e-12)


@pytest.mark.parametrize("rows", [1, 3000])
def test_a_tie_goes_to_the_smallest(rows):
    def plateau(_):
        return lambda x: np.minimum(x, 777) - np.maximum(x - 5000, 0)

    low, high = np.zeros(rows), np.full(rows, 1e6)
    assert set(search.maximise(plateau, low, high, (), 32)[0]) == {777}
    assert search.maximise_exhaustively(plateau, low[:1], high[:1])[0] == [777]


@given(st.integers(0, 10**6), st.integers(1, 3000))
def test_first_true_finds_the_threshold(threshold, rows):
    found = search.first_true(lambda x: x >= threshold, np.zeros(rows), np.full(rows, 900_000.0))
    assert set(found) == {min(threshold, 900_000)}


@pytest.mark.parametrize("margin", [1, 0.9])
@pytest.mark.parametrize("contribution", [0, 5923, 5924, 9000, 40_000])
def test_realfm_agrees_with_the_papers_equation_10(margin, contribution):
    cost, optimum, others = 1e-2, 5923, 40_000

    def accuracy(samples):
        return max(0.95 - 2 / math.sqrt(samples), 0) if samples else 0

    def payoff(value):
        return (1 - value) ** -2 - 1

    total, base, extra = others + contribution, accuracy(optimum), contribution - optimum
    rate = (1 - margin) * payoff(accuracy(total)) / total
    expected = payoff(accuracy(contribution)) - cost * contribution
    if extra > 0:
        slope, bend = 2 / (1 - base) ** 3, 6 / (1 - base) ** 4
        shaping = (-slope + math.sqrt(slope**2 + 2 * bend * (cost - rate + 1e-9) * extra)) / bend
        given = max(min(base + shaping, accuracy(total)), accuracy(contribution))
        expected = payoff(given) + rate * extra - cost * contribution

    game = game_of(four({"name": "realfm", "profit_margin": margin}, "power")).take(np.array([0]))
    value = game.value(np.array([float(contribution)]), {"contribution": others, "devices": 3})
    assert value == pytest.approx([expected], rel=1e-10)


def test_best_responses_with_money_are_global_in_a_large_market():
    cost = {"distribution": "lognormal", "median": 3e-4, "sigma": 1}
    devices = {"all": {"count": 4100, "cost": cost, "capacity": 20_000}}
    market = Market(
        four(
            {"name": "realfm", "profit_margin": 0.9},
            devices=devices,
            dynamics={"order": "simultaneous"},
        )
    )
    market.step()
    game, rows = market.core.latest.outcome.game, np.arange(100)
    others = game.others(market.core.latest.outcome.choice)
    best = brute_force(game.take(rows), {name: each[rows] for name, each in others.items()}).max(
        axis=0
    )
    assert game.best_response(others)[1][rows] == pytest.approx(best, rel=1e-12)
