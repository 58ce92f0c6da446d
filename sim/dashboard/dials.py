"""The two dials, for costs and free-riders, as changes to a scenario's devices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...agents.base import Floats
from ...agents.strategies import Fixed
from ..engine.population.table import Population
from ..scenario.distributions import Distribution
from ..scenario.groups import Group
from ..scenario.scenario import Scenario

Groups = dict[str, Group]
_RIDING = {"name": "fixed", "contribution": 0}
_IN_UNITS_OF_COST = ("mean", "sd", "low", "high", "median")
_MOST_SET_ONE_BY_ONE = 2000


@dataclass(frozen=True)
class Dials:
    """The dials for costs and for free-riders. At their defaults they change nothing."""

    costs: float = 1.0
    """A factor on the costs that the scenario has."""
    riders: float = 0.0
    """The share of all devices that are set to give nothing."""


def scaled_costs(groups: Groups, factor: float, derived: dict[str, Floats]) -> dict[str, Any]:
    """Each group's costs: of samples, of joining, of privacy and of its modes.

    `derived` has the costs of samples that came from a `local_optimum`.
    """
    return {name: _costs(name, group, factor, derived) for name, group in groups.items()}


def can_ride(settings: Scenario) -> bool:
    """Whether every mechanism lets a device join and give nothing."""
    rider = Fixed(contribution=0)
    return not any(rider.objection(each.mechanism) for each in settings.by_server.values())


def has_own_strategies(scenario: Scenario) -> bool:
    """Whether a device can have another strategy than its group gives it, as by imitation."""
    each = [stage.settings for stage in scenario.stages]
    singles = (table for settings in each for table in (settings.device or {}).values())
    return any(it.imitation for it in each) or any(it.strategy for it in singles)


def with_riders(groups: Groups, share: float) -> dict[str, Any]:
    """Each group's `strategy`, with its first seats set to give nothing."""
    return {
        name: {"strategy": [_RIDING] * riders + list(_by_seat(groups[name])[riders:])}
        if riders
        else {"strategy": groups[name].value("strategy")}
        for name, riders in riders_by_group(groups, share).items()
    }


def moved_riders(
    settings: Scenario, population: Population, before: float, now: float
) -> dict[str, Any]:
    """The `device` table for those whom a turn of the dial sets to give nothing, or lets go."""
    groups, tables = settings.devices, {}
    was, shall = riders_by_group(groups, before), riders_by_group(groups, now)
    if sum(abs(shall[name] - was[name]) for name in groups) > _MOST_SET_ONE_BY_ONE:
        raise ValueError(
            f"where devices have strategies of their own, the slider moves up to "
            f"{_MOST_SET_ONE_BY_ONE:,} of them in a round"
        )
    for name in groups.keys() & population.groups:
        rows, own = population.rows_of(name), _by_seat(groups[name])
        for number, seat in zip(population["device"][rows], population["seat"][rows], strict=True):
            if (seat < was[name]) != (seat < shall[name]):
                single = (settings.device or {}).get(str(number))
                usual = (single and single.strategy) or own[seat]
                tables[int(number)] = {"strategy": _RIDING if seat < shall[name] else usual}
    return {str(number): tables[number] for number in sorted(tables)}


def riders_by_group(groups: Groups, share: float) -> dict[str, int]:
    """How many give nothing. What rounding takes from one group is made up in the next."""
    up_to = np.rint(share * np.cumsum([group.size for group in groups.values()])).astype(int)
    return dict(zip(groups, np.diff(up_to, prepend=0).tolist(), strict=True))


def _by_seat(group: Group) -> tuple[Any, ...]:
    own = group.value("strategy")
    return own if isinstance(own, tuple) else (own,) * group.size


def _costs(name: str, group: Group, factor: float, derived: dict[str, Floats]) -> dict[str, Any]:
    if (cost := derived.get(name, group.value("cost"))) is None:
        raise ValueError(
            f"the costs of {name} cannot be scaled, since they come from a local_optimum and an "
            "event changes the group; give it a cost in the scenario"
        )
    others = {key: group.value(key) for key in ("joining_cost", "privacy_cost")}
    keys = {"cost": cost} | {key: each for key, each in others.items() if np.any(each)}
    modes = {
        mode: {"fixed_cost": factor * each.fixed_cost}
        for mode, each in group.offered_modes.items()
        if each.fixed_cost
    }
    return {key: _scaled(each, factor) for key, each in keys.items()} | (
        {"modes": modes} if modes else {}
    )


def _scaled(cost: Any, factor: float) -> Any:
    if isinstance(cost, Distribution):
        keys = cost.model_dump()
        return keys | {key: factor * keys[key] for key in _IN_UNITS_OF_COST if key in keys}
    return (factor * np.asarray(cost)).tolist()
