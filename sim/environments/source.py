"""A run's source of accuracy: its data, what devices believe of it, and its environments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...agents.base import Booleans, Floats, Numbers
from ...agents.devices.curves import Curve, PowerLaw
from ...agents.devices.profiles import Profiles
from ...agents.game.outcome import Outcome
from ..copying import Copyable
from ..scenario.scenario import Scenario
from .base import ClientData, MarketEnvironment
from .curve import CurveEnvironment

if TYPE_CHECKING:
    from .calibration import Calibration

DEFAULT_CAPACITY = 1_000_000.0
NO_ACCURACY = PowerLaw(a_opt=0.0, b=0.0, beta=1.0)


class AccuracySource(Copyable):
    """The source of a run with no training. A market for updates has no curve, and accuracy 0."""

    hardware = "cpu"
    test_rows: float | None = None
    """How many rows of equal weight the test set is as good as."""
    test_row_step = 0.0
    """The most that one test row moves the accuracy."""
    guessing = 0.0
    """The accuracy of a blind guess, as beliefs reckon with it."""
    calibration: "Calibration | None" = None
    """What trains before a round. None without training."""
    is_calibrated = False
    """Whether devices believe what calibration found, and not a curve."""
    notes: Sequence[str] = ()
    """What was done to the data before training."""
    cautions: Sequence[str] = ()
    """The warnings about the data that were given on reading it."""

    def __init__(self, scenario: Scenario) -> None:
        self.resource = scenario.resource
        given = scenario.curve if self.resource.is_data else None
        self.curve = given.curve() if given else None
        """The scenario's own curve, if it has one that applies."""

    @property
    def fingerprints(self) -> dict[str, str]:
        """Digests of what is trained, and on what."""
        return {}

    @property
    def belief_name(self) -> str:
        """What the log calls the belief that holds now."""
        return "curve"

    @property
    def calibrations(self) -> int:
        """A number that changes whenever the belief about the federation is calibrated anew."""
        return 0

    @property
    def can_deliver(self) -> bool:
        """Whether there is a validation set, which real rewards and measured values both need."""
        return False

    def environment(self, **fields: Any) -> MarketEnvironment:
        """One round's environment, with these fields."""
        curve = self.curve or NO_ACCURACY
        return CurveEnvironment(curve=curve, resource=self.resource, **fields)

    def deal(self, clients: ClientData) -> ClientData:
        """Give the devices their data. Returns them with the sizes that they left out filled in."""
        return replace(clients, capacity=np.nan_to_num(clients.capacity, nan=DEFAULT_CAPACITY))

    def admits(self, clients: ClientData) -> Booleans:
        """Which devices there is data for, the earliest first."""
        return np.ones(len(clients), dtype=bool)

    def standing_alone(self, clients: ClientData, solved: Callable[[Curve], Profiles]) -> Profiles:
        """The devices, once dealt their data, as they are `solved` on their local curves."""
        return solved(self.curve or NO_ACCURACY)

    def calibrated(self, clients: ClientData, truth: Profiles, has_fakers: bool) -> Profiles:
        """Get the belief ready for these devices. Returns them with what it knows of their data."""
        return truth

    def belief(self, everyone: Profiles) -> Callable[[Numbers], Floats]:
        """What is expected of one training on honest samples that all arrive."""
        return self.curve or NO_ACCURACY

    def learn(self, outcome: Outcome, round_number: int) -> None:
        """Add a round to the belief's evidence."""

    def saved(self) -> dict[str, Any]:
        """What a checkpoint needs."""
        return {}

    def restore(self, saved: dict[str, Any]) -> None:
        """Go back to a checkpoint."""
