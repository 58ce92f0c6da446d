"""From the population's columns to the `Profiles` that the economics works with."""

from dataclasses import replace

import numpy as np

from ....agents.base import Floats, Integers, rows_by_kind
from ....agents.devices.curves import CappedPowerLaw, Continued, Curve
from ....agents.devices.holdings import Holdings
from ....agents.devices.profiles import Profiles
from ....agents.devices.targets import can_be_optimum, cost_for_optimum, smallest_optimum
from ....agents.luck import Luck
from ....agents.payoffs import Payoffs
from ...errors import blame
from ...scenario.distributions import Distribution
from ...scenario.scenario import Scenario
from .mode_table import modes_of
from .population import ATTRIBUTE, Population
from .timing import timing_of

_FLATTER = 0.8 ** np.arange(1, 5)


def true_types(
    people: Population, curve: Curve, settings: Scenario, holdings: Holdings | None = None
) -> Profiles:
    """The devices with their local optima solved. A cost that is still NaN is derived, once."""
    devices = _unsolved(people, curve)
    unpriced = np.flatnonzero(np.isnan(people["cost"]))
    for group, places in rows_by_kind(people["group"][unpriced]):
        name, rows = people.groups[group], unpriced[places]
        with blame(f"devices.{name}.local_optimum"):
            own, target = devices.take(rows), people["local_optimum"][rows]
            if isinstance(drawn := settings.devices[name].value("local_optimum"), Distribution):
                target = _possible(drawn, own, target, Luck(settings.seed))
            people.change(rows, {"cost": cost_for_optimum(own, target)})
    return replace(
        devices,
        cost=people["cost"],
        holdings=holdings,
        modes=modes_of(people, settings),
        usual_steps=_usual_steps(people, settings),
        timing=timing_of(people, settings),
    ).solved()


def _usual_steps(people: Population, settings: Scenario) -> Floats | float:
    if not settings.training:
        return np.nan
    usual = np.nan if settings.training.local_steps == "epoch" else settings.training.local_steps
    return np.where(np.isnan(people["local_steps"]), usual, people["local_steps"])


def fit_costs(people: Population, curve: Curve, rows: Integers) -> None:
    """Give these devices the costs that make their `local_optimum` exactly true."""
    with blame("local_optimum"):
        cost = cost_for_optimum(_unsolved(people, curve).take(rows), people["local_optimum"][rows])
    people.change(rows, {"cost": cost})


def allowing_targets(people: Population, curve: Curve) -> Curve:
    """A calibrated curve, flattened until each stated `local_optimum` is possible on it.

    A few noisy trainings tell a curve's slope only roughly, and a stated optimum tells of it too.
    """
    fitted = curve.plateau if isinstance(curve, Continued) else curve
    target = np.nan_to_num(people["local_optimum"])
    rows = np.flatnonzero((target > 0) & (target <= people["capacity"]))
    if not isinstance(fitted, CappedPowerLaw) or not len(rows):
        return curve
    factor = np.ones(len(people))
    for flatter in _FLATTER:
        rows = rows[~can_be_optimum(_unsolved(people, curve).take(rows), target[rows])]
        if not len(rows):
            break
        factor[rows] = flatter
        flat = fitted.flattened(target, factor)
        curve = replace(curve, plateau=flat) if isinstance(curve, Continued) else flat
    return curve


def _unsolved(people: Population, curve: Curve) -> Profiles:
    blank = np.zeros(len(people))
    return Profiles(
        row=np.arange(len(people)),
        device=people["device"],
        cost=people["cost"],
        cost_exponent=people["cost_exponent"],
        joining_cost=people["joining_cost"],
        capacity=people["capacity"],
        quality=people["quality"],
        keeps_model=people["keeps_model"],
        payoff=Payoffs(tuple(people.kinds["payoff"]), people["payoff"], people["payoff_scale"]),
        curve=curve,
        local_optimum=blank,
        accuracy_alone=blank,
        utility_alone=blank,
        attributes={name: people[ATTRIBUTE + name] for name in people.blanks},
        linear_costs=bool((people["cost_exponent"] == 1).all()),
        falls_back=bool(people["falls_back"].all()) or people["falls_back"],
        tests_on_own=bool(people["tests_on"].any()) and people["tests_on"],
    )


def _possible(distribution: Distribution, devices: Profiles, target: Floats, luck: Luck) -> Floats:
    """Local optima in which the impossible draws are redrawn from the possible range."""
    rows = np.flatnonzero(~can_be_optimum(devices, target))
    if not len(rows):
        return target
    own, (least, most) = devices.take(rows), distribution.support()
    low, high = smallest_optimum(own), own.capacity
    share = luck.uniform("devices/local_optimum/again", own.device)
    again = np.rint(np.clip(distribution.quantile(share, low, high), low, high))
    target = target.copy()
    target[rows] = np.where((low <= most) & (high >= least), again, target[rows])
    return target
