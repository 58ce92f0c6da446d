"""A market whose settings can be changed while it plays."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ...agents.base import Floats
from ...agents.mechanisms import MECHANISMS
from ...analysis.store.runs import Run
from ..market.market import Market
from ..scenario.families import MECHANISM
from ..scenario.groups import Group
from ..scenario.loading import ScenarioLike, load_scenario
from ..scenario.merging import merge
from ..scenario.scenario import Scenario, Stage
from .dials import Dials, scaled_costs, with_riders


@dataclass(frozen=True)
class Wishes:
    """What the user wants of the rounds to come."""

    own: Scenario
    """The scenario that was started, less the events that were cancelled."""
    dials: Dials = field(default_factory=Dials)
    rules: dict[str, Any] = field(default_factory=dict)
    """Changes to the mechanism since the last round."""


def require_one_server(scenario: Scenario) -> None:
    """Refuse a scenario that the dashboard's controls do not fit."""
    if scenario.servers:
        raise ValueError(
            "the dashboard's controls are for one server; play a scenario with [servers] by "
            "fedmarket run, and see it by fedmarket report"
        )


class LiveMarket(Market):
    """Each change becomes an event of the next round, so `settings` repeats what was seen.

    A change that cannot hold raises `ValueError`, and leaves all as it was.
    """

    def __init__(self, scenario: ScenarioLike) -> None:
        super().__init__(scenario)
        require_one_server(self.settings)
        self.wishes, self._dials_played = Wishes(self.settings), Dials()
        self._derived_costs = self._costs_from_local_optima()
        self._known_rules: dict[str, dict[str, Any]] = {}
        for stage in reversed(self.settings.stages):
            self._remember(stage.settings)

    @property
    def next_settings(self) -> Scenario:
        """The settings of the next round."""
        return self.settings.at(self.round + 1)

    @property
    def mechanisms(self) -> list[str]:
        """The built-in ones that buy what this market sells, and the scenario's own."""
        buys = self.settings.mechanism.buys
        fitting = [name for name, kind in MECHANISMS.items() if kind.buys == buys]
        return list(dict.fromkeys([*fitting, *self._known_rules]))

    @property
    def coming(self) -> list[Stage]:
        """The scenario's own events that are still to come."""
        return [stage for stage in self.wishes.own.stages if stage.round > self.round]

    def set_mechanism(self, name: str) -> None:
        """Post another mechanism, with the parameters that it last had."""
        self._remember(self.next_settings)
        rules = self._known_rules.get(name) or {"mechanism": self._first_table(name)}
        if any(stage.settings.stackelberg for stage in self.wishes.own.stages):
            rules = {"stackelberg": "none"} | rules  # it picks a parameter of one mechanism
        self._follow(replace(self.wishes, rules=rules))

    def set_parameter(self, name: str, value: Any) -> None:
        """Change one parameter of the next round's mechanism."""
        table = MECHANISM.table(self.next_settings.mechanism) | {name: value}
        self._follow(replace(self.wishes, rules=self.wishes.rules | {"mechanism": table}))

    def set_dials(self, **dials: float) -> None:
        """Turn the dials. They hold through the scenario's later events, too."""
        self._follow(replace(self.wishes, dials=replace(self.wishes.dials, **dials)))

    def set_rounds(self, rounds: int) -> None:
        """Move the last round."""
        if rounds < self.round:
            raise ValueError(f"rounds cannot be {rounds}, since {self.round} have been played")
        self.settings = load_scenario(self.settings, {"rounds": rounds})

    def cancel(self, round_number: int) -> None:
        """Take the scenario's own events out of a coming round."""
        if round_number <= self.round:
            raise ValueError(f"the event of round {round_number} has already happened")
        own = self.wishes.own
        events = [event for event in own.events if event["round"] != round_number]
        self._follow(replace(self.wishes, own=load_scenario(own, {"events": events})))

    def step(self) -> None:
        super().step()
        self.wishes, self._dials_played = replace(self.wishes, rules={}), self.wishes.dials

    def so_far(self) -> Run:
        """The rounds played, for plotting."""
        rounds = pa.Table.from_pylist(list(self.history), self.core.logbook.schemas["rounds"])
        return Run.in_memory(self.settings.document(), {}, {"rounds": rounds})

    def _follow(self, wishes: Wishes) -> None:
        """Keep the past events, and write the coming ones anew."""
        events = [event for event in self.settings.events if event["round"] <= self.round]
        for stage in wishes.own.stages:
            if stage.round > self.round:
                dialled = (
                    self._dialled(stage.settings, wishes) if "devices" in stage.changes else {}
                )
                events.append({"round": stage.round} | _laid_over(stage.changes, dialled))
        changes, rounds = dict(wishes.rules), self.settings.rounds
        if wishes.dials != self._dials_played:
            changes |= self._dialled(wishes.own.at(self.round + 1), wishes)
        if changes:
            events.append({"round": self.round + 1} | changes)
            rounds = max(rounds, self.round + 1)
        self.settings = load_scenario(self.settings, {"events": events, "rounds": rounds})
        self.wishes = wishes

    def _dialled(self, settings: Scenario, wishes: Wishes) -> dict[str, Any]:
        """An event's part for the groups. A dial that was turned back restores their own keys."""
        now, before, keys = wishes.dials, self._dials_played, {}
        if now.costs != 1 or before.costs != 1:
            keys["cost"] = scaled_costs(settings.devices, now.costs, self._derived_costs)
        if now.riders or before.riders:
            keys["strategy"] = with_riders(settings.devices, now.riders)
        groups = {name: {key: keys[key][name] for key in keys} for name in settings.devices}
        return {"devices": groups} if keys else {}

    def _remember(self, settings: Scenario) -> None:
        rules = {"mechanism": MECHANISM.table(settings.mechanism)}
        if settings.stackelberg:
            rules["stackelberg"] = settings.stackelberg.model_dump()
        self._known_rules[MECHANISM.name(settings.mechanism)] = rules

    def _first_table(self, name: str) -> dict[str, Any]:
        """A mechanism that needs a budget gets half of what all supply costs."""
        kind, truth = MECHANISMS[name], self.core.state.truth
        if "budget" not in kind.model_fields:
            return {"name": name}
        supply = truth.capacity if kind.buys == "samples" else 1.0
        return {"name": name, "budget": float(f"{truth.cost_of(supply).sum() / 2:.3g}")}

    def _costs_from_local_optima(self) -> dict[str, Floats]:
        """The derived costs of the groups that keep their size and local optima throughout."""
        population, stages = self.core.state.population, self.settings.stages
        return {
            name: population["cost"][population.rows_of(name)]
            for name, first in self.settings.devices.items()
            if first.value("cost") is None
            and all(_is_priced_alike(first, stage.settings.devices[name]) for stage in stages)
        }


def _is_priced_alike(first: Group, later: Group) -> bool:
    optima = first.value("local_optimum"), later.value("local_optimum")
    return first.size == later.size and np.array_equal(*optima)


def _laid_over(changes: dict[str, Any], dialled: dict[str, Any]) -> dict[str, Any]:
    if not dialled:
        return changes
    own = changes["devices"]
    groups = {name: merge(own.get(name), keys) for name, keys in dialled["devices"].items()}
    return changes | {"devices": groups}
