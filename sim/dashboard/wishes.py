"""What the user wants of the rounds to come, written as a scenario's events."""

from dataclasses import dataclass, field
from typing import Any

from ...agents.base import Floats
from ..engine.population.table import Population
from ..scenario.merging import merge
from ..scenario.scenario import Scenario, Stage
from .dials import (
    Dials,
    has_own_strategies,
    moved_riders,
    riders_by_group,
    scaled_costs,
    with_riders,
)

Event = dict[str, Any]


@dataclass(frozen=True)
class Wishes:
    """The scenario's own plans, and the user's changes to them."""

    own: Scenario
    """The scenario that was started, less the events that were cancelled."""
    derived_costs: dict[str, Floats]
    """By group, the costs that came from a `local_optimum`."""
    dials: Dials = field(default_factory=Dials)
    played: Dials = field(default_factory=Dials)
    """The dials as they stood in the last round."""
    rules: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By server, the changes to its mechanism since the last round."""

    def later_event(self, stage: Stage) -> Event:
        """One of the scenario's own. Where it changes groups, the dials hold through it."""
        if "devices" not in stage.changes:
            return {"round": stage.round} | stage.changes
        turned = self.dials, self.played
        riders = any(it.riders for it in turned) and not has_own_strategies(self.own)
        dialled = self._groups(stage.settings, any(it.costs != 1 for it in turned), riders)
        own = stage.changes["devices"]
        groups = own | {name: merge(own.get(name), keys) for name, keys in dialled.items()}
        return {"round": stage.round} | stage.changes | {"devices": groups}

    def next_event(self, number: int, population: Population) -> Event | None:
        """The user's own, for a round. It has only what a control was moved for."""
        settings, now, before = self.own.at(number), self.dials, self.played
        was, shall = (riders_by_group(settings.devices, it.riders) for it in (before, now))
        is_moved, one_by_one = was != shall, has_own_strategies(self.own)
        by_group = is_moved and not one_by_one
        singles = {}
        if is_moved and one_by_one:
            singles = moved_riders(settings, population, before.riders, now.riders)
        tables = {
            "servers": {name: rules for name, rules in self.rules.items() if name},
            "devices": self._groups(settings, now.costs != before.costs, by_group),
            "device": singles,
        }
        changes = self.rules.get("", {}) | {key: each for key, each in tables.items() if each}
        return {"round": number} | changes if changes else None

    def _groups(self, settings: Scenario, costs: bool, riders: bool) -> dict[str, Any]:
        """Each group's keys for one dial, or both. One that was turned back restores them."""
        groups, parts = settings.devices, []
        parts += [scaled_costs(groups, self.dials.costs, self.derived_costs)] if costs else []
        parts += [with_riders(groups, self.dials.riders)] if riders else []
        return {
            name: dict(it for part in parts for it in part[name].items())
            for name in groups
            if parts
        }
