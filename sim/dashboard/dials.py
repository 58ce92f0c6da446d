"""The two dials, for costs and free-riders, as changes to a scenario's groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...agents.base import Floats
from ..scenario.distributions import Distribution
from ..scenario.groups import Group

Groups = dict[str, Group]
_RIDING = {"name": "fixed", "contribution": 0}
_IN_UNITS_OF_COST = ("mean", "sd", "low", "high", "median")


@dataclass(frozen=True)
class Dials:
    """The dials for costs and for free-riders. At their defaults they change nothing."""

    costs: float = 1.0
    """A factor on the costs that the scenario has."""
    riders: float = 0.0
    """The share of all devices that give nothing."""


def scaled_costs(groups: Groups, factor: float, derived: dict[str, Floats]) -> dict[str, Any]:
    """Each group's `cost`. `derived` has those that came from a `local_optimum`."""
    return {name: _scaled(name, group, factor, derived) for name, group in groups.items()}


def with_riders(groups: Groups, share: float) -> dict[str, Any]:
    """Each group's `strategy`. What rounding takes from one group is made up in the next."""
    up_to = np.rint(share * np.cumsum([group.size for group in groups.values()])).astype(int)
    strategies = {}
    for (name, group), riders in zip(groups.items(), np.diff(up_to, prepend=0), strict=True):
        own = group.value("strategy")
        each = own if isinstance(own, tuple) else (own,) * group.size
        strategies[name] = [_RIDING] * riders + list(each[riders:]) if riders else own
    return strategies


def _scaled(name: str, group: Group, factor: float, derived: dict[str, Floats]) -> Any:
    cost = derived.get(name, group.value("cost"))
    if cost is None:
        raise ValueError(
            f"the costs of {name} cannot be scaled, since they come from a local_optimum and an "
            "event changes the group; give it a cost in the scenario"
        )
    if isinstance(cost, Distribution):
        keys = cost.model_dump()
        return keys | {key: factor * keys[key] for key in _IN_UNITS_OF_COST if key in keys}
    return (factor * np.asarray(cost)).tolist()
