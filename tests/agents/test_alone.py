"""Curves, payoffs and what a device does by itself."""

import math

import numpy as np
import pytest
from fedmarket.agents import Payoff
from fedmarket.agents.devices.curves import Bound, PowerLaw, SquareRoot
from fedmarket.agents.devices.fitting import fit_power_law
from fedmarket.agents.payoffs import Power
from fedmarket.agents.random_streams import RandomStreams
from fedmarket.sim import ScenarioError
from hypothesis import given
from hypothesis import strategies as st
from markets import SQRT, game_of
from scipy import stats

BOUND = {"form": "bound", "a_opt": 0.95, "k": 1}


def alone(curve, **group):
    devices = {"all": {"count": 1} | group}
    return game_of({"devices": devices, "mechanism": "local", "curve": curve}).truth


def test_curves_by_hand():
    assert SquareRoot(0.95, 1)(400) == pytest.approx(0.85)
    assert PowerLaw(0.9, 2, 0.25)(10_000) == pytest.approx(0.7)
    assert Bound(0.95, 1)(10_000) == pytest.approx(
        0.95 - (math.sqrt(4 + 2 * math.log(1e4)) + 4) / 100
    )


@pytest.mark.parametrize(
    "curve", [Bound(0.9, 18), Bound(0.99, 500), SquareRoot(0.95, 10), PowerLaw(0.9, 0, 1)]
)
def test_curves_start_at_zero_and_never_fall(curve):
    accuracy = curve(np.arange(50_000))
    assert accuracy[0] == 0
    assert (np.diff(accuracy) >= 0).all()
    assert accuracy[-1] <= curve.a_opt


def test_a_payoff_needs_only_its_value():
    class Bare(Payoff):
        def value(self, accuracy):
            return (1 - accuracy) ** -2 - 1

    accuracy = np.array([0, 0.5, 0.99])
    assert Power().value(accuracy) == pytest.approx([0, 3, 9999])
    assert Bare().slope(accuracy) == pytest.approx(Power().slope(accuracy), rel=1e-7)
    assert Bare().curvature(accuracy) == pytest.approx(Power().curvature(accuracy), rel=1e-3)


@pytest.mark.parametrize(
    ("curve", "payoff", "cost", "optimum"),
    [
        (BOUND, "linear", 2.442e-5, 3000),
        (BOUND, "linear", 1.00185e-5, 5500),
        (BOUND, "power", 5.694e-3, 3001),
        (SQRT, "linear", 5e-3, 34),
        (SQRT | {"k": 10}, "linear", 5e-3, 0),
        (SQRT, "none", 0, 0),
    ],
)
def test_known_local_optima(curve, payoff, cost, optimum):
    assert alone(curve, payoff=payoff, cost=cost).local_optimum == [optimum]


@given(st.sampled_from([BOUND, SQRT]), st.sampled_from(["linear", "power"]), st.floats(-6, -1))
def test_corollary_2_cheaper_devices_collect_and_gain_more(curve, payoff, exponent):
    costs = (10**exponent * np.geomspace(1, 30, 20)).tolist()
    devices = alone(curve, count=20, payoff=payoff, cost=costs)
    assert (np.diff(devices.local_optimum) <= 0).all()
    assert (np.diff(devices.utility_alone) <= 0).all()


@pytest.mark.parametrize("exponent", [1, 1.5])
def test_a_target_gives_the_cost_that_makes_it_optimal(exponent):
    targets = [39, 500, 20_000]
    devices = alone(SQRT, count=3, payoff="power", local_optimum=targets, cost_exponent=exponent)
    assert devices.local_optimum.tolist() == targets


def test_the_derived_cost_is_the_central_difference():
    assert alone(BOUND, local_optimum=3000).cost == pytest.approx([2.442e-5], rel=1e-3)


@pytest.mark.parametrize("target", range(1, 39))
def test_a_small_target_is_refused_with_the_smallest_that_works(target):
    with pytest.raises(
        ScenarioError, match=r"devices.all.local_optimum.*smallest that works is 39"
    ):
        alone(SQRT, payoff="power", local_optimum=target)


def test_the_fit_recovers_a_power_law():
    samples = np.geomspace(20, 20_000, 6)
    fit = fit_power_law(samples, PowerLaw(0.97, 2.5, 0.55)(samples), ceiling=0.9999)
    assert list(vars(fit.curve).values()) == pytest.approx([0.97, 2.5, 0.55], rel=1e-3)
    assert fit.miss < 1e-4


@given(st.lists(st.tuples(st.integers(1, 10**6), st.floats(0, 1)), min_size=1, max_size=8))
def test_any_fit_is_finite_and_under_the_ceiling(points):
    curve = fit_power_law(*np.array(points).T, ceiling=0.995).curve
    assert 0 <= curve(1) <= curve(10**9) <= 0.995


def test_luck_is_uniform_and_addressed_by_device():
    devices = np.arange(50_000)
    draws = RandomStreams(3, 7).uniform("order", devices)
    assert stats.kstest(draws, "uniform").pvalue > 0.01
    assert (RandomStreams(3, 7).uniform("order", devices[[9, 4]]) == draws[[9, 4]]).all()
    for other, purpose in [
        (RandomStreams(4, 7), "order"),
        (RandomStreams(3, 8), "order"),
        (RandomStreams(3, 7), "revision"),
    ]:
        assert abs(np.corrcoef(draws, other.uniform(purpose, devices))[0, 1]) < 0.02
