"""What Python has asked for since the last round opened. It takes effect when the next one does."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....agents.base import Integers
from ....agents.mechanisms import Mechanism
from ...scenario.families import MECHANISM
from ...scenario.groups import PRICING
from .kinds import KINDS
from .table import ATTRIBUTE, Population, as_stored


@dataclass
class Changes:
    """Values that were checked when they were set. It is false while it holds nothing."""

    settings: dict[str, dict[int, Any]] = field(default_factory=dict)
    """New values, by the population's column and then by the device's number."""
    leaving: set[int] = field(default_factory=set)
    mechanisms: dict[str, Mechanism] = field(default_factory=dict)
    """By server."""

    def __bool__(self) -> bool:
        return bool(self.settings or self.leaving or self.mechanisms)

    def copy(self) -> "Changes":
        """A copy that later changes leave alone."""
        settings = {key: dict(values) for key, values in self.settings.items()}
        return Changes(settings, set(self.leaving), dict(self.mechanisms))

    def put(self, number: int, column: str, value: Any) -> None:
        """Note one device's new value. A cost and a local optimum replace each other."""
        if column in PRICING:
            for key in PRICING:
                self.settings.get(key, {}).pop(number, None)
        self.settings.setdefault(column, {})[number] = value

    def rows(self, population: Population, column: str) -> Integers:
        """Where the devices are that have a new value in a column. Some may have left since."""
        return np.flatnonzero(np.isin(population["device"], list(self.settings.get(column, ()))))

    def apply(self, population: Population) -> None:
        """Let the leavers go, and write the new values."""
        if self.leaving:
            population.keep(~np.isin(population["device"], list(self.leaving)))
        for column, new in self.settings.items():
            if not len(rows := self.rows(population, column)):
                continue
            values = [new[number] for number in map(int, population["device"][rows])]
            if column in KINDS:
                values = [population.kinds.place_of(column, each) for each in values]
            if column in PRICING:
                population.change(rows, dict.fromkeys(PRICING, np.full(len(rows), np.nan)))
            population.change(rows, {column: np.array(as_stored(column, values))})

    def described(self) -> list[str]:
        """Each kind of change, in the manifest's words."""
        keys = [key.removeprefix(ATTRIBUTE) for key, values in self.settings.items() if values]
        lines = [f"{key} was set" for key in keys]
        if self.leaving:
            lines.append("devices were removed")
        for server, mechanism in self.mechanisms.items():
            whose = f" of {server}" if server else ""
            lines.append(f"the mechanism{whose} was set to {MECHANISM.name(mechanism)}")
        return lines
