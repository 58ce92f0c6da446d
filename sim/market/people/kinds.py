"""The distinct payoffs and strategies of a run. A device's column holds its kind's place here."""

from typing import Any

from ...scenario.components import STRATEGY
from ...scenario.scenario import Scenario

KINDS = ("payoff", "strategy")
Objects = dict[str, list[Any]]
"""Mechanisms, payoffs or strategies, under the scenario key that takes them."""


class Kinds:
    """The scenario's own kinds, followed by those that were set from Python."""

    def __init__(self, scenario: Scenario) -> None:
        self._stated = {key: scenario.members(key) for key in KINDS}
        self._lists = self._stated
        imitated = any(stage.settings.imitation for stage in scenario.stages)
        strategies = self._stated["strategy"]
        # Under imitation a group no longer tells namesakes apart, so their labels must.
        rivals = [STRATEGY.table(each) for each in strategies] if imitated else []
        self._stated_labels = [_label(each, rivals) for each in strategies]
        self.labels = self._stated_labels
        """What the log calls each strategy."""

    def __getitem__(self, key: str) -> list[Any]:
        return self._lists[key]

    def place_of(self, key: str, kind: Any) -> int:
        """Where a payoff or strategy is. One that is new is added."""
        if kind not in self[key]:
            self._use(self._lists | {key: [*self[key], kind]})
        return self[key].index(kind)

    def label_of(self, strategy: Any) -> str:
        """What the log calls a strategy, or would if it were added now."""
        known = self["strategy"]
        if strategy in known:
            return self.labels[known.index(strategy)]
        return _label(strategy, [STRATEGY.table(each) for each in known])

    def state(self) -> Objects:
        """What a checkpoint needs: only the lists that the scenario does not give."""
        return {key: self[key] for key in KINDS if self[key] != self._stated[key]}

    def restore(self, state: Objects) -> None:
        """Go back to a checkpoint. Kinds that only a later event brings come last."""
        lists = {}
        for key, stated in self._stated.items():
            saved = state.get(key, [])
            lists[key] = saved + [each for each in stated if each not in saved]
        self._use(lists)

    def _use(self, lists: dict[str, list[Any]]) -> None:
        """An added strategy's label tells it from those before it, so that no label changes."""
        self._lists, self.labels, earlier = lists, [], []
        stated = self._stated["strategy"]
        if lists["strategy"] == stated:
            self.labels = self._stated_labels
            return
        for strategy in lists["strategy"]:
            if strategy in stated:
                self.labels.append(self._stated_labels[stated.index(strategy)])
            else:
                self.labels.append(_label(strategy, earlier))
            earlier.append(STRATEGY.table(strategy))


def _label(strategy: Any, rivals: list[dict[str, Any]]) -> str:
    """Its name, with the parameters in which it differs from its namesakes among these tables."""
    table = STRATEGY.table(strategy)
    namesakes = [each for each in rivals if each["name"] == table["name"]]
    keys = [key for key in table if any(each.get(key) != table[key] for each in namesakes)]
    details = ", ".join(f"{key}={table[key]}" for key in keys)
    return f"{table['name']}({details})" if details else str(table["name"])
