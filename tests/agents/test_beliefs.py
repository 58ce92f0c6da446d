"""Beliefs by class, and all that plans with them, on invented holdings and against brute force."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from fedmarket.agents import Evidence, equilibrium
from fedmarket.agents.beliefs import ByClass
from fedmarket.agents.beliefs.by_class import _Formula, _Labels
from fedmarket.agents.beliefs.expectation import FittedBelief, unprefixed
from fedmarket.agents.devices.holdings import Holdings
from fedmarket.agents.game.game import Game
from fedmarket.agents.mechanisms.best_price import PriceLeader, best_price
from fedmarket.agents.mechanisms.pricing import PostedPrice
from fedmarket.agents.solvers.coordinate_ascent import best_plan
from fedmarket.agents.solvers.planned_welfare import welfare_of
from markets import brute_force, four, game_of
from scipy.special import expit

CLASSES = 4
EVEN = np.full(CLASSES, 1 / CLASSES)
FITTED = {
    "theta": np.array([3.0, -1.0, 0.9, 0.6, -3.0]),
    "easiness": np.array([0.3, 0.0, -0.1, -0.2]),
    "level": 0.0,
    "test_mix": EVEN,
}


def by_class(mix, kept, mechanism="equal_share", on_own=False, server=1, **group):
    """A game among devices with these mixes of classes, and these chances of a true label."""
    mix, count = np.array(mix, dtype=float), len(mix)
    group = {"count": count, "cost": 0.002, "capacity": 60} | group
    server = {"payoff": "linear", "payoff_scale": server}
    plain = game_of(four(mechanism, devices={"all": group}, server=server))
    holdings = Holdings(
        label_mix=mix,
        kept_labels=np.ones(count) * kept,
        test_mix=mix if on_own else np.tile(EVEN, (count, 1)),
        test_ease=np.ones(count),
        test_ceiling=np.full(count, 0.999),
    )
    truth = replace(plain.truth, holdings=holdings, tests_on_own=on_own)
    belief = FittedBelief(ByClass(), FITTED, 0.999, truth)
    return Game.posted(
        plain.mechanism, replace(plain.context, expected_accuracy=belief), truth, truth
    )


def at_random(seed, count, mechanism="equal_share", capacity=60):
    random = np.random.default_rng(seed)
    mix = random.dirichlet(np.full(CLASSES, 0.3), count).round(1)
    return by_class(
        mix / mix.sum(axis=1, keepdims=True),
        random.choice([1, 1, 0.6, 0.1], count),
        mechanism,
        on_own=bool(seed % 2),
        server=float(random.choice([1, 10])),
        cost=(10 ** random.uniform(-3.5, -1.7, count)).tolist(),
        capacity=capacity,
        joining_cost=random.choice([0, 0, 0.05], count).tolist(),
        falls_back=random.choice([True, True, False], count).tolist(),
    )


def accuracy(game, choice):
    return game.expected(np.array(choice, dtype=float))[0]


def test_the_formula_by_hand():
    game = by_class([[0.5, 0.5, 0, 0], [0, 0.25, 0.75, 0]], [1, 0.5], on_own=True)
    true, random, total = np.array([20, 20 + 2.5, 7.5]), 10 / CLASSES, 60
    learnt = expit(3) * expit(
        -1
        + 0.9 * np.log(true)
        + 0.6 * np.log(CLASSES * true / total)
        - 3 * random / (true + random)
        + FITTED["easiness"][:3]
    )
    learnt = np.append(learnt, 0)
    recall = learnt + (1 - learnt) * random / total
    common, each = game.expected(np.array([40.0, 20.0]))
    assert common == pytest.approx(recall.mean())
    assert each == pytest.approx(game.truth.holdings.label_mix @ recall)


def test_accuracy_is_0_with_no_data_and_else_no_worse_than_a_guess():
    game = by_class([EVEN, [1, 0, 0, 0]], [1, 0])
    assert accuracy(game, [0, 0]) == accuracy(game, [-1, -1]) == 0
    assert accuracy(game, [0, 60]) == pytest.approx(1 / CLASSES)


def test_random_labels_lower_the_accuracy():
    game = by_class([EVEN, EVEN], [1, 0.1])
    assert accuracy(game, [60, 60]) < accuracy(game, [60, 0]) - 0.05


def test_a_total_alone_means_the_same_part_of_each_capacity():
    game = by_class([[1, 0, 0, 0], [0, 0.2, 0.4, 0.4]], [1, 0.7], capacity=[20, 60])
    assert game.context.expected_accuracy(40) == pytest.approx(accuracy(game, [10, 30]))


def test_the_fit_finds_the_parameters_that_made_the_evidence():
    game, sizes = at_random(0, 12), np.random.default_rng(0).integers(-40, 60, (200, 12))
    totals = unprefixed(game.context.belief.totals_of(game.truth, sizes.astype(float)))
    recall = ByClass()._recall(FITTED, totals).T
    evidence = Evidence(
        totals=totals,
        accuracy=recall @ EVEN,
        recall=recall,
        round=np.zeros(200, dtype=int),
        test_mix=EVEN.copy(),
        ceiling=0.999,
    )
    found = ByClass().accuracy(ByClass().fit(evidence), totals)
    assert found == pytest.approx(ByClass().accuracy(FITTED, totals), abs=0.01)


@pytest.mark.parametrize(
    "mechanism",
    ["equal_share", "realfm", "cost_sharing", {"name": "posted_price", "price": 0.002}],
)
@pytest.mark.parametrize("seed", range(12))
def test_a_best_response_is_the_best_of_all_contributions(mechanism, seed):
    game = at_random(seed, 4, mechanism, capacity=700)
    others = game.others(np.random.default_rng(seed).choice([-1.0, 0, 3, 40, 400], 4))
    best = np.maximum(brute_force(game, others).max(axis=0), game.truth.utility_alone)
    assert game.best_response(others)[1] == pytest.approx(best, abs=1e-9)


def test_the_only_holder_of_a_class_gives_more_than_a_like_device():
    game = by_class(np.eye(CLASSES)[[0, 1, 1, 2, 2, 3, 3]], 1)
    given = equilibrium(game, 10)
    assert given[0] > given[1:].max() > 0


@pytest.mark.parametrize("seed", range(12))
def test_the_planner_finds_the_best_of_all_plans(seed):
    game = at_random(seed, 3, capacity=25)
    plans = np.array(list(itertools.product(range(26), repeat=3)), dtype=float)
    capacity = game.truth.capacity
    plan, welfare = best_plan(game, [capacity, game.truth.local_optimum, 0 * capacity])
    assert welfare == pytest.approx(welfare_of(game, plans).max(), abs=1e-9)
    plan = plan.amount
    choice = np.where(plan > 0, plan, -1.0)
    joined = game.value(plan, game.others(choice))
    utility = np.where(plan > 0, joined, np.maximum(joined, game.truth.utility_alone))
    assert welfare == pytest.approx(
        utility.sum() + game.context.server_value(accuracy(game, choice))
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_fixed_price_beats_the_stackelberg_price(seed):
    game = at_random(seed, 4)
    market = PostedPrice(), game.reports, game.context
    prices = np.append(best_price(*market, True), np.linspace(0, 0.025, 300))
    utility = PriceLeader(market[0], "price", *market[1:], True).evaluate(prices).utility
    assert utility[0] >= utility.max() - 0.005 * abs(utility.max())


@pytest.mark.parametrize("seed", range(5))
def test_the_slopes_of_recall_are_its_finite_differences(seed):
    random = np.random.default_rng(seed)
    true = random.uniform(0, 50, (3, 6)) * (random.random((3, 6)) < 0.7)
    totals = {f"class {k}": each for k, each in enumerate(true)}
    totals["random"] = random.uniform(0, 30, 6)
    labels = _Labels.of(totals | {"contribution": true.sum(axis=0) + totals["random"]}, 3)
    point = random.normal(0, 0.5, 9)

    def recall(at):
        return _Formula(at[:5], at[5:-1]).recall(labels, at[-1])

    plain = [(recall(point + step) - recall(point - step)) / 2e-6 for step in 1e-6 * np.eye(9)]
    slopes = _Formula(point[:5], point[5:-1]).slopes(labels, point[-1])
    np.testing.assert_allclose(slopes, plain, atol=1e-8)
