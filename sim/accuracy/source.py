"""Where accuracy comes from: the interface, and the source that is only a formula."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...agents.base import Booleans, Floats
from ...agents.devices.curves import Curve, PowerLaw
from ...agents.luck import Luck
from ..market.population import Population
from ..scenario.scenario import Scenario

DEFAULT_CAPACITY = 1_000_000.0
NO_ACCURACY = PowerLaw(a_opt=0.0, b=0.0, beta=1.0)


@dataclass(frozen=True)
class Work:
    """What the devices hand in. Every array has one entry per device present."""

    collected: Floats
    claimed: Floats
    forgery: Sequence[str]
    """Each device's forgery, or "". Empty when all are honest."""
    settings: Scenario
    luck: Luck


@dataclass(frozen=True)
class Measurement:
    """What came of the work."""

    accuracy: float
    score: Floats
    flagged: Booleans
    diverged: bool = False
    progress: Sequence[float] = field(default_factory=list)
    """The accuracy after each communication round, if the scenario logs it."""
    deliver: Callable[[Floats], Floats] | None = None
    """From the accuracy that is owed to that of a real model, if models are delivered."""

    @classmethod
    def plain(cls, accuracy: float, devices: int) -> "Measurement":
        """An accuracy, with nobody scored or flagged."""
        return cls(accuracy, np.zeros(devices), np.zeros(devices, dtype=bool))


class AccuracySource:
    """A = a(M). Markets for updates have no curve, and so an accuracy of 0."""

    hardware = "cpu"

    def __init__(self, scenario: Scenario) -> None:
        given = scenario.curve if scenario.mechanism.buys == "samples" else None
        self.curve = given.curve() if given else None
        self.together: Curve = self.curve or NO_ACCURACY
        """The belief about the federation's accuracy."""

    def deal(self, population: Population) -> None:
        """Fill in the default capacities."""
        capacity = population["capacity"]
        population.columns["capacity"] = np.where(np.isnan(capacity), DEFAULT_CAPACITY, capacity)

    def enrol(self, population: Population) -> Curve:
        """Take in a changed population, and give its devices' curves alone."""
        self.deal(population)
        return self.curve or NO_ACCURACY

    def forget_curve(self, group: int) -> None:
        """Have a group's shared curve measured again, because its data has changed."""

    def admits(self, population: Population) -> Booleans:
        """Which devices there is data for, the earliest first."""
        return np.ones(len(population), dtype=bool)

    def delivered_model(self, device: int) -> Any:
        """The network that a device got in the latest round."""
        raise ValueError(
            f"device {device} was given no model in the latest round; that needs training, a "
            "mechanism with deliver = true, and an entitlement above 0"
        )

    def measure(self, population: Population, work: Work) -> Measurement:
        """Train, or work out what training would give."""
        return Measurement.plain(float(self.together(work.collected.sum())), len(population))

    def learn(self, total: float, accuracy: float) -> None:
        """Refit the belief after a round with this claimed total."""

    def state(self) -> dict[str, Any]:
        """What a checkpoint needs."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Go back to a checkpoint."""
