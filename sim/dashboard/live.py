"""A market whose settings can be changed while it plays."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ...agents.base import Floats
from ...agents.mechanisms import MECHANISMS
from ...analysis.store.runs import Run
from ..market.market import Market
from ..scenario.families import MECHANISM
from ..scenario.groups import Group
from ..scenario.loading import ScenarioLike, load_scenario
from ..scenario.scenario import Scenario
from .recording import Recording
from .wishes import Wishes

_AT_AN_EVENT = re.compile(r".*?(?:events\.\d+ \(round|the event at round) (\d+)\)?: ", re.DOTALL)


class LiveMarket(Market):
    """Each change becomes an event of the next round, so `settings` repeats what was seen.

    A change that cannot hold raises `ValueError`, and leaves all as it was. A `server` is a name
    among `[servers]`, or "" for the only one.
    """

    def __init__(self, scenario: ScenarioLike) -> None:
        super().__init__(scenario)
        self.wishes = Wishes(self.settings, self._costs_from_local_optima())
        self._recording = Recording(self.settings.log.every)
        self._known_rules: dict[str, dict[str, dict[str, Any]]] = {}
        for stage in reversed(self.settings.stages):
            self._remember(stage.settings)

    @property
    def next_settings(self) -> Scenario:
        """The settings of the next round."""
        return self.settings.at(self.round + 1)

    @property
    def mechanisms(self) -> list[str]:
        """The built-in ones that buy what this market sells, and the scenario's own."""
        fitting = [name for name, kind in MECHANISMS.items() if kind.buys == self.settings.buys]
        own = (name for rules in self._known_rules.values() for name in rules)
        return list(dict.fromkeys([*fitting, *own]))

    def set_mechanism(self, name: str, server: str = "") -> None:
        """Post another mechanism, with the parameters that it last had."""
        self._remember(self.next_settings)
        known = (
            each.get(name) for each in (self._known_rules[server], *self._known_rules.values())
        )
        rules = next(filter(None, known), None) or {"mechanism": self._first_table(name)}
        settings = (
            it for stage in self.wishes.own.stages for it in stage.settings.by_server.values()
        )
        if any(each.stackelberg for each in settings):
            rules = {"stackelberg": "none"} | rules  # it picks a parameter of one mechanism
        self._follow(replace(self.wishes, rules=self.wishes.rules | {server: rules}))

    def set_parameter(self, name: str, value: Any, server: str = "") -> None:
        """Change one parameter of the next round's mechanism."""
        rules = self.wishes.rules.get(server, {})
        mechanism = self.next_settings.by_server[server].mechanism
        table = MECHANISM.table(mechanism) if server else {"name": MECHANISM.name(mechanism)}
        rules = rules | {"mechanism": table | rules.get("mechanism", {}) | {name: value}}
        self._follow(replace(self.wishes, rules=self.wishes.rules | {server: rules}))

    def set_dials(self, **dials: float) -> None:
        """Turn the dials."""
        self._follow(replace(self.wishes, dials=replace(self.wishes.dials, **dials)))

    def set_rounds(self, rounds: int) -> None:
        """Move the last round. If that has been played, changes for the next one are dropped."""
        if rounds < max(self.round, 1):
            raise ValueError(f"the last round cannot come before round {max(self.round, 1)}")
        if rounds == self.round < self.settings.rounds:
            self._follow(replace(self.wishes, rules={}, dials=self.wishes.played))
        self.settings = load_scenario(self.settings, {"rounds": rounds})

    def cancel(self, round_number: int) -> None:
        """Take the scenario's own events out of a coming round."""
        if round_number <= self.round:
            raise ValueError(f"the event of round {round_number} has already happened")
        own = self.wishes.own
        events = [event for event in own.events if event["round"] != round_number]
        try:
            own = load_scenario(own, {"events": events})
        except ValueError as error:
            raise self._refusal(error) from None
        self._follow(replace(self.wishes, own=own))

    def step(self) -> None:
        super().step()
        assert self.core.logbook.latest_part
        self._recording.add(self.core.logbook.latest_part)
        self.wishes = replace(self.wishes, rules={}, played=self.wishes.dials)

    def so_far(self) -> Run:
        """The rounds played."""
        return self._recording.as_run(self.core)

    def _follow(self, wishes: Wishes) -> None:
        """Keep the past events, and write the coming ones anew."""
        if self.round >= self.settings.rounds:
            raise ValueError("the last round has been played; raise it first")
        events = [event for event in self.settings.events if event["round"] <= self.round]
        events += [wishes.later_event(it) for it in wishes.own.stages if it.round > self.round]
        number, population = self.round + 1, self.core.state.population

        def under(each: Wishes) -> Scenario:
            own = filter(None, [each.next_event(number, population)])
            return load_scenario(self.settings, {"events": [*events, *own]})

        try:
            settings = under(wishes)
            with suppress(ValueError):  # a change that was taken back is no event
                before = under(undone := replace(wishes, rules={}))
                if _rules(before.at(number)) == _rules(settings.at(number)):
                    settings, wishes = before, undone
            self.settings = settings
        except ValueError as error:
            raise self._refusal(error) from None
        self.wishes = wishes

    def _refusal(self, error: ValueError) -> ValueError:
        """The user wrote no event, so one is named only if it is the scenario's, and later."""
        if not (found := _AT_AN_EVENT.match(str(error))):
            return ValueError(str(error).removeprefix(f"{self.settings.origin}: "))
        cause = str(error)[found.end() :]
        if int(found[1]) <= self.round + 1:
            return ValueError(cause)
        return ValueError(f"cancel the event of round {found[1]} first. It would fail: {cause}")

    def _remember(self, settings: Scenario) -> None:
        for server, own in settings.by_server.items():
            rules = {"mechanism": MECHANISM.table(own.mechanism)}
            if own.stackelberg:
                rules["stackelberg"] = own.stackelberg.model_dump()
            self._known_rules.setdefault(server, {})[MECHANISM.name(own.mechanism)] = rules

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


def _rules(settings: Scenario) -> list[Any]:
    return [(each.mechanism, each.stackelberg) for each in settings.by_server.values()]


def _is_priced_alike(first: Group, later: Group) -> bool:
    optima = first.value("local_optimum"), later.value("local_optimum")
    return first.size == later.size and np.array_equal(*optima)
