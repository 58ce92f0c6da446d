"""Deadlines and absences in the game, against brute force and simulation."""

from itertools import product

import numpy as np
import pytest
from fedmarket.agents import STAY_OUT
from fedmarket.agents.devices.participation import Participation
from fedmarket.agents.devices.resources import RESOURCES
from fedmarket.agents.devices.timing import Clock, Timing
from fedmarket.agents.random_streams import RandomStreams
from hypothesis import given
from hypothesis import strategies as st
from markets import brute_force, four, game_of, timed

pick = st.sampled_from


def participation(chance, wait, cohort=None):
    return Participation(
        device=np.arange(len(wait)),
        chance=chance + np.zeros(len(wait)),
        wait=np.array(wait, dtype=float),
        is_late=np.zeros(len(wait), dtype=bool),
        clock=Clock(cohort=cohort),
    )


@given(
    pick([np.inf, 1, 7, 10, 33.3]),
    pick([0, 0.1, 1, 5]),
    pick([np.inf, 0, 0.3, 1, 2.5, 9]),
    pick([np.nan, 0.5, 1, 5]),
    pick([("samples", np.nan), ("samples", 16), ("updates", 1), ("updates", 16)]),
)
def test_the_most_in_time_is_the_last_amount_that_is_not_late(
    speed, latency, deadline, steps, kind
):
    timing = Timing(
        speed=np.array([speed]),
        latency=np.array([latency]),
        availability=np.ones(1),
        batch=np.array([kind[1]]),
        clock=Clock(deadline=deadline, resource=RESOURCES[kind[0]]),
    )
    amounts, steps = np.arange(400.0), np.array([steps])
    is_late = timing.seconds(amounts, steps) > timing.deadline * (1 + 1e-12)
    assert (is_late == (amounts > timing.late_beyond(steps))).all()


def test_rounding_makes_nobody_late():
    changes = {"devices.all.speed": 500, "devices.all.latency": 0.1, "server.deadline": 0.3}
    assert 0.1 + 100 / 500 > 0.3
    assert game_of(timed(changes)).truth.most_in_time.tolist() == [100] * 4


def exact_wait(each):
    """Over every set of present devices. The j-th slowest sets the length if it is first drawn."""
    mean, slowest_first = 0.0, np.argsort(-each.wait)
    for is_there in map(np.array, product([False, True], repeat=len(each.wait))):
        odds, waits = (
            np.where(is_there, each.chance, 1 - each.chance).prod(),
            each.wait[slowest_first],
        )
        for place, wait in enumerate(waits[is_there[slowest_first]]):
            drawn = min((each.clock.cohort or np.inf) / (is_there.sum() - place), 1)
            mean, odds = mean + odds * drawn * wait, odds * (1 - drawn)
    return mean


@pytest.mark.parametrize("seed", range(5))
def test_the_expected_wait_is_exact_or_near(seed):
    random = np.random.default_rng(seed)
    chance, wait = random.uniform(0.1, 1, 8), random.lognormal(size=8)
    for exact in participation(chance, wait), participation(1, wait, 3):
        assert exact.expected_wait() == pytest.approx(exact_wait(exact))
    for cohort in 1, 3, 6:
        both = participation(chance, wait, cohort)
        assert both.expected_wait() == pytest.approx(exact_wait(both), rel=0.02)
        alike = participation(np.full(8, 0.15), wait, cohort)
        assert alike.expected_wait() == pytest.approx(exact_wait(alike), rel=0.01)
        logged = np.mean([both.mean(RandomStreams(0, number)).duration for number in range(4)])
        assert logged == pytest.approx(exact_wait(both), rel=0.06)


def test_a_cohort_is_drawn_evenly_from_those_present_and_its_chances_are_unbiased():
    each, draws = participation(np.array([0.2, 0.5, 0.9, 1, 1, 0]), [9, 5, 4, 2, 1, 7], 2), 6000
    weights, waited = np.zeros(6), 0.0
    for number in range(draws):
        rows, chance = each.asked(RandomStreams(3), number)
        assert len(rows) == 2
        weights[rows] += 1 / chance / draws
        waited += each.wait[rows].max() / draws
    assert weights == pytest.approx([1, 1, 1, 1, 1, 0], abs=0.08)
    assert waited == pytest.approx(exact_wait(each), rel=0.02)


@pytest.mark.parametrize("cohort", ["none", 2])
@pytest.mark.parametrize(
    "mechanism",
    [
        "equal_share",
        "cost_sharing",
        "penalty",
        {"name": "realfm", "profit_margin": 0.9},
        {"name": "posted_price", "price": 1.3e-4},
        {"name": "pay_by_value", "pot": 0.5},
    ],
    ids=str,
)
def test_best_responses_under_a_deadline_match_brute_force(mechanism, cohort):
    group = {"capacity": 3000, "speed": [1000, 333, 77, 20], "availability": [1, 0.8, 0.5, 0.9]}
    game = game_of(
        four(
            mechanism, overrides={"devices.all": group}, server={"deadline": 2.9, "cohort": cohort}
        )
    )
    for held in ([0, 0, 0, 0], [200, 900, 300, 10], [2900, STAY_OUT, 5, 3000]):
        others = game.others(np.array(held, dtype=float))
        offered = game.options.low <= game.options.high
        joining = np.where(offered, brute_force(game, others).max(axis=0), -np.inf)
        best = np.maximum(joining, game.truth.utility_alone)
        assert game.best_response(others)[1] == pytest.approx(best, abs=1e-11)


def test_nobody_joins_late_for_nothing():
    game = game_of(four(overrides={"devices.all.latency": 9, "server.deadline": 1}))
    others = game.others(game.truth.local_optimum)
    assert game.value(game.truth.local_optimum, others) == pytest.approx(game.truth.utility_alone)
    assert game.best_response(others)[0].tolist() == [STAY_OUT] * 4


def test_a_total_that_a_strategy_makes_up_arrives_in_full():
    game = game_of(four("equal_share", overrides={"devices.all.availability": 0.5}))
    made_up = {"contribution": np.full(4, 350.0), "devices": np.full(4, 3.0)}
    assert game.value(np.full(4, 100.0), made_up) == pytest.approx(0.85 - 100 * game.truth.cost)


@pytest.mark.parametrize(("count", "chance"), [(20, 0.1), (1000, 0.002), (10, 0.1)])
def test_a_cohort_of_one_is_filled_unless_nobody_is_there(count, chance):
    each, filled = (
        participation(np.full(count, chance), np.full(count, 10.0), 1),
        1 - (1 - chance) ** count,
    )
    assert each.expected_wait() == pytest.approx(10 * filled)
    assert each.asked_chance().sum() == pytest.approx(filled)
