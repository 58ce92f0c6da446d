"""From the population's columns to the `Profiles` that the economics works with."""

from dataclasses import replace

import numpy as np

from ....agents.base import Floats, Integers, rows_by_kind
from ....agents.devices.curves import CappedPowerLaw, Curve, WarmStartCurve
from ....agents.devices.holdings import Holdings
from ....agents.devices.profiles import Profiles
from ....agents.devices.targets import can_be_optimum, cost_for_optimum, smallest_optimum
from ....agents.payoffs import Payoffs
from ....agents.random_streams import RandomStreams
from ...errors import blame
from ...scenario.distributions import Distribution
from ...scenario.scenario import Scenario
from .modes import modes_of
from .table import Population
from .timing import timing_of

_FLATTER = 0.8 ** np.arange(1, 5)


def true_types(
    population: Population, curve: Curve, settings: Scenario, holdings: Holdings | None = None
) -> Profiles:
    """The devices with their local optima solved. A cost that is still NaN is derived, once."""
    devices = _unsolved(population, curve)
    unpriced = np.flatnonzero(np.isnan(population["cost"]))
    for group, places in rows_by_kind(population["group"][unpriced]):
        name, rows = population.groups[group], unpriced[places]
        with blame(f"devices.{name}.local_optimum"):
            own, target = devices.take(rows), population["local_optimum"][rows]
            if isinstance(drawn := settings.devices[name].value("local_optimum"), Distribution):
                target = _possible(drawn, own, target, RandomStreams(settings.seed))
            population.change(rows, {"cost": cost_for_optimum(own, target)})
    return replace(
        devices,
        cost=population["cost"],
        holdings=holdings,
        modes=modes_of(population, settings),
        usual_steps=_usual_steps(population, settings),
        timing=timing_of(population, settings),
    ).solved()


def _usual_steps(population: Population, settings: Scenario) -> Floats | float:
    if not settings.training:
        return np.nan
    usual = np.nan if settings.training.local_steps == "epoch" else settings.training.local_steps
    return np.where(np.isnan(population["local_steps"]), usual, population["local_steps"])


def fit_costs(population: Population, curve: Curve, rows: Integers) -> None:
    """Give these devices the costs that make their `local_optimum` exactly true."""
    with blame("local_optimum"):
        cost = cost_for_optimum(
            _unsolved(population, curve).take(rows), population["local_optimum"][rows]
        )
    population.change(rows, {"cost": cost})


def allowing_targets(population: Population, curve: Curve) -> Curve:
    """A calibrated curve, flattened until each stated `local_optimum` is possible on it.

    A few noisy trainings tell a curve's slope only roughly, and a stated optimum tells of it too.
    """
    fitted = curve.plateau if isinstance(curve, WarmStartCurve) else curve
    target = np.nan_to_num(population["local_optimum"])
    rows = np.flatnonzero((target > 0) & (target <= population["capacity"]))
    if not isinstance(fitted, CappedPowerLaw) or not len(rows):
        return curve
    factor = np.ones(len(population))
    for flatter in _FLATTER:
        rows = rows[~can_be_optimum(_unsolved(population, curve).take(rows), target[rows])]
        if not len(rows):
            break
        factor[rows] = flatter
        flat = fitted.flattened(target, factor)
        curve = replace(curve, plateau=flat) if isinstance(curve, WarmStartCurve) else flat
    return curve


def _unsolved(population: Population, curve: Curve) -> Profiles:
    blank = np.zeros(len(population))
    return Profiles(
        row=np.arange(len(population)),
        device=population["device"],
        cost=population["cost"],
        cost_exponent=population["cost_exponent"],
        joining_cost=population["joining_cost"],
        capacity=population["capacity"],
        quality=population["quality"],
        keeps_model=population["keeps_model"],
        payoff=Payoffs(
            tuple(population.kinds["payoff"]), population["payoff"], population["payoff_scale"]
        ),
        curve=curve,
        local_optimum=blank,
        accuracy_alone=blank,
        utility_alone=blank,
        attributes=population.attributes(),
        linear_costs=bool((population["cost_exponent"] == 1).all()),
        falls_back=bool(population["falls_back"].all()) or population["falls_back"],
        tests_on_own=bool(population["tests_on"].any()) and population["tests_on"],
    )


def _possible(
    distribution: Distribution, devices: Profiles, target: Floats, streams: RandomStreams
) -> Floats:
    """Local optima in which the impossible draws are redrawn from the possible range."""
    rows = np.flatnonzero(~can_be_optimum(devices, target))
    if not len(rows):
        return target
    own, (least, most) = devices.take(rows), distribution.support()
    low, high = smallest_optimum(own), own.capacity
    share = streams.uniform("devices/local_optimum/again", own.device)
    again = np.rint(np.clip(distribution.quantile(share, low, high), low, high))
    target = target.copy()
    target[rows] = np.where((low <= most) & (high >= least), again, target[rows])
    return target
