"""The distinct payoffs and strategies of a run. A device's column holds its kind's place here."""

from collections.abc import Iterable
from typing import Any

from ...copying import Copyable
from ...scenario.families import STRATEGY
from ...scenario.places import Places
from ...scenario.scenario import Scenario

KINDS = ("payoff", "strategy")
Objects = dict[str, list[Any]]
"""Mechanisms, payoffs or strategies, under the scenario key that takes them."""


class Kinds(Copyable):
    """The scenario's own kinds, followed by those that were set from Python."""

    def __init__(self, scenario: Scenario) -> None:
        self._stated = {key: Places(scenario.members(key)) for key in KINDS}
        self._places = self._stated
        imitated = any(stage.settings.imitation for stage in scenario.stages)
        strategies = self._stated["strategy"].members
        # Under imitation a group no longer tells namesakes apart, so their labels must.
        rivals = _Namesakes(strategies if imitated else ())
        self._stated_labels = [rivals.label(each) for each in strategies]
        self.labels = self._stated_labels
        """What the log calls each strategy."""
        self._known = _Namesakes(strategies)
        self._is_shared = True
        """Whether the places and the namesakes must be copied before anything is added."""

    def _detach(self, copies: dict[int, Any]) -> None:
        self._is_shared = True

    def __getitem__(self, key: str) -> list[Any]:
        return self._places[key].members

    def place_of(self, key: str, kind: Any) -> int:
        """Where a payoff or strategy is. One that is new is added."""
        if (place := self._places[key].find(kind)) is not None:
            return place
        if self._is_shared:
            self._places = {each: Places(self[each]) for each in KINDS}
            self._known, self._is_shared = _Namesakes(self["strategy"]), False
        if key == "strategy":
            self.labels = [*self.labels, self.label_of(kind)]
            self._known.add(kind)
        return self._places[key].add(kind)

    def label_of(self, strategy: Any) -> str:
        """What the log calls a strategy, or would if it were added now."""
        place = self._places["strategy"].find(strategy)
        return self._known.label(strategy) if place is None else self.labels[place]

    def saved(self) -> Objects:
        """What a checkpoint needs: only the lists that the scenario does not give."""
        return {key: list(self[key]) for key in KINDS if self[key] != self._stated[key].members}

    def restore(self, saved: Objects) -> None:
        """Go back to a checkpoint. Kinds that only a later event brings come last.

        An added strategy's label tells it from those before it, so that no label changes.
        """
        self._places = {
            key: Places([*saved[key], *stated.members]) if key in saved else stated
            for key, stated in self._stated.items()
        }
        self.labels, self._known, self._is_shared = [], _Namesakes(()), True
        for strategy in self["strategy"]:
            stated = self._stated["strategy"].find(strategy)
            if stated is None:
                self.labels.append(self._known.label(strategy))
            else:
                self.labels.append(self._stated_labels[stated])
            self._known.add(strategy)


class _Namesakes:
    """The values that each parameter has among the strategies of each name."""

    def __init__(self, strategies: Iterable[Any]) -> None:
        self._values: dict[tuple[str, str], set[str]] = {}
        for strategy in strategies:
            self.add(strategy)

    def add(self, strategy: Any) -> None:
        for key, value in (table := STRATEGY.table(strategy)).items():
            self._values.setdefault((table["name"], key), set()).add(repr(value))

    def label(self, strategy: Any) -> str:
        """A strategy's name, with the parameters in which it differs from a namesake."""
        table = STRATEGY.table(strategy)
        details = ", ".join(
            f"{key}={value}"
            for key, value in table.items()
            if not self._values.get((table["name"], key), set()) <= {repr(value)}
        )
        return f"{table['name']}({details})" if details else str(table["name"])
