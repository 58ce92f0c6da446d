"""The cost at which a device would collect a given number of samples alone."""

from dataclasses import replace

import numpy as np

from .. import search
from ..base import Booleans, Floats, MarketError
from .profiles import Profiles


def cost_for_optimum(devices: Profiles, target: Floats) -> Floats:
    """The cost that makes `target` each device's local optimum.

    It equates the marginal cost with the central difference of φ(a(m)) at the target. Raises
    `MarketError` where no cost does, and names the smallest target that works.
    """
    if (beyond := target > devices.capacity).any():
        first = beyond.argmax()
        raise MarketError(
            f"{target[first]:.0f} is more than the capacity of device {devices.device[first]}, "
            f"which is {devices.capacity[first]:.0f}"
        )
    cost, works = _try_targets(devices, target)
    if works.all():
        return cost
    first = int(works.argmin())
    one = devices.take(np.array([first]))
    smallest = smallest_optimum(one)
    advice = (
        f"the smallest that works is {smallest[0]:.0f}"
        if can_be_optimum(one, smallest)[0]
        else "nor can any other within its capacity, so give a cost instead"
    )
    raise MarketError(
        f"{target[first]:.0f} cannot be the local optimum of device {one.device[0]} with this "
        f"curve and payoff; {advice}"
    )


def can_be_optimum(devices: Profiles, target: Floats) -> Booleans:
    """Whether some cost makes `target`, of shape [..., devices], a device's local optimum."""
    copies = devices.take(np.arange(target.size) % len(devices))
    return _try_targets(copies, np.maximum(target.ravel(), 1))[1].reshape(target.shape)


def smallest_optimum(devices: Profiles) -> Floats:
    """The least positive local optimum that a cost can give, or else the capacity."""
    one, most = np.ones(len(devices)), np.maximum(devices.capacity, 1)
    return search.first_true(lambda target: can_be_optimum(devices, target), one, most)


def _try_targets(devices: Profiles, target: Floats) -> tuple[Floats, Booleans]:
    def rise(low: Floats, high: Floats) -> Floats:
        gain = devices.payoff(devices.curve(high)) - devices.payoff(devices.curve(low))
        return gain / (high**devices.cost_exponent - low**devices.cost_exponent)

    cost, break_even = rise(target - 1, target + 1), rise(0 * target, target)
    # Just past the smallest possible optimum, only a slightly lower cost beats collecting nothing.
    cost = np.where(cost < break_even, cost, (rise(target, target + 1) + break_even) / 2)
    optimum = replace(devices, cost=cost).solved().local_optimum
    return cost, (cost > 0) & (optimum == target)
