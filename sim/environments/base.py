"""What a market's two environments are told: whose data there is, and who is watching."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...agents.base import Booleans, Floats, Integers
from ...agents.devices.mode_table import ModeTable
from ...agents.devices.names import Names
from ...agents.devices.resources import Resource
from ...agents.game.effort import Effort
from ...agents.game.environment import Environment, Measurement, Models
from ...agents.random_streams import RandomStreams


@dataclass(frozen=True, kw_only=True)
class ClientData:
    """The devices present, as holders of data. NaN stands for a key that was left out."""

    device: Integers
    owner: np.ndarray
    """The name that each has in the data set, or "" for one that is dealt its samples."""
    capacity: Floats
    samples: Floats
    quality: Floats
    right_labels: Floats
    local_steps: Floats
    tests_on: Booleans
    """Whether each tests on its own data."""

    def __len__(self) -> int:
        return len(self.device)

    def in_modes(self, modes: ModeTable) -> "ClientData":
        """The clients with the local steps that their modes set."""
        stated = modes.local_steps
        return replace(self, local_steps=np.where(np.isnan(stated), self.local_steps, stated))


@dataclass(frozen=True, kw_only=True)
class MarketEnvironment(Environment):
    """One round's environment. Components set the fields with defaults, by `Component.equip`."""

    clients: ClientData
    streams: RandomStreams
    resource: Resource
    spot_check: float = 0.0
    """The chance that a forger is flagged before any training."""
    has_values: bool = False
    valuation: Any = None
    """What measures values in real training."""
    detector: Any = None
    """What reads real uploads."""
    until_verdict: bool = False
    """Whether training may stop once the detector has given its verdict."""
    delivers: bool = False
    """Whether the rewards will be real networks."""
    is_logged: bool = True
    """Whether the log will want the weights, the test loss and the score's error."""
    start: Models | None = None
    """The model that training goes on from. {} is the untrained one, and None a new training."""
    at_home: bool = False
    """Whether a device trains by itself: with no server's algorithm, and no personal model."""
    to_plateau: bool = False
    """Whether a model that continues is trained until it has levelled, and not for one round."""

    def redrawn(self) -> Self:
        """This environment with initial weights, if it has any, drawn from its own streams."""
        return self

    def under_names(self, names: Names) -> Self:
        """This environment, with the real members' samples handed to the clients behind them."""
        return self

    def spotted(self, effort: Effort) -> Booleans:
        """Whom a spot check flags."""
        if not self.spot_check:
            return np.zeros(len(self.clients), dtype=bool)
        draw = self.streams.uniform("spot check", self.clients.device)
        return effort.forges & (effort.received > 0) & (draw < self.spot_check)

    def measured(self, accuracy: float, flagged: Booleans, **more: Any) -> Measurement:
        """A measurement with these fields. Values are 0 unless they are among them."""
        value = np.zeros(len(flagged)) if self.has_values else None
        fields = {"flagged": flagged, "value": value, "value_error": value} | more
        return Measurement.plain(accuracy, len(flagged), **fields)
