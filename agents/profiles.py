"""Devices as the economics sees them: their true types, or what they report."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from . import search
from .base import Booleans, Floats, Integers, MarketError, Numbers
from .curves import Curve
from .payoffs import Payoffs


@dataclass(frozen=True)
class Profiles:
    """Many devices. Every array has one entry per device."""

    row: Integers
    """Each device's place among all those present: the index into a mechanism's own arrays."""
    device: Integers
    """Each device's number, as in the log."""
    cost: Floats
    cost_exponent: Floats
    joining_cost: Floats
    capacity: Floats
    quality: Floats
    keeps_model: Booleans
    payoff: Payoffs
    """φ: call it with an accuracy."""
    curve: Curve
    """a(m), the accuracy of training alone: call it with a number of samples."""
    local_optimum: Floats
    """m°, what the device would collect alone."""
    accuracy_alone: Floats
    """a(m°)."""
    utility_alone: Floats
    """φ(a(m°)) less the cost of m°."""
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The user's own columns."""
    linear_costs: bool = False
    """Whether every `cost_exponent` is known to be 1, which saves taking powers."""

    def __post_init__(self) -> None:
        # Plug-ins get these very arrays, and an in-place sort there would swap true costs.
        for value in (*vars(self).values(), self.payoff.scale, *self.attributes.values()):
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __len__(self) -> int:
        return len(self.row)

    def cost_of(self, contribution: Numbers) -> Floats:
        """c·m^e."""
        if self.linear_costs:
            return self.cost * contribution
        return self.cost * contribution**self.cost_exponent

    def alone(self, samples: Numbers) -> Floats:
        """The utility of training alone on so many samples."""
        return self.payoff(self.curve(samples)) - self.cost_of(samples)

    def take(self, rows: search.Rows) -> "Profiles":
        """Some of the devices."""
        if isinstance(rows, slice) and rows == slice(None):
            return self
        taken: dict[str, Any] = {
            name: value[rows] if isinstance(value, np.ndarray) else value
            for name, value in vars(self).items()
        }
        taken["payoff"], taken["curve"] = self.payoff.take(rows), self.curve.take(rows)
        taken["attributes"] = {name: values[rows] for name, values in self.attributes.items()}
        return Profiles(**taken)

    def solved(self, rows: Integers | None = None) -> "Profiles":
        """These devices with the stand-alone figures of `rows`, or of all, worked out anew."""
        rows = np.arange(len(self)) if rows is None else rows
        optimum, points = self.local_optimum.copy(), search.grid_size(len(self))
        for start in range(0, len(rows), search.BATCH):
            part = rows[start : start + search.BATCH]
            optimum[part] = _local_optimum(self.take(part), points)
        return replace(
            self,
            local_optimum=optimum,
            accuracy_alone=self.curve(optimum),
            utility_alone=self.alone(optimum),
        )

    def with_cost(self, cost: Floats) -> "Profiles":
        """The same devices at other costs, as the server sees those that misreport."""
        changed = np.flatnonzero(cost != self.cost)
        return replace(self, cost=cost).solved(changed) if len(changed) else self


def _local_optimum(devices: Profiles, points: int) -> Floats:
    zero = np.zeros(len(devices))
    return search.maximise(
        lambda rows: devices.take(rows).alone, zero, devices.capacity, (), points
    )[0]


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
