"""What the devices' actions mean: what they claim, collect and upload, and when."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..base import Booleans, Floats
from ..devices.participation import Participation
from ..devices.profiles import Profiles

HONEST = np.array([""], dtype=object)
"""The forgeries of any number of devices whose strategies forge nothing."""


@dataclass(frozen=True)
class Effort:
    """All that an environment needs to know of one round's play. Arrays go by device."""

    devices: Profiles
    """The true types, each in the mode that it chose."""
    choice: Floats
    """Each device's claim, or `STAY_OUT`."""
    scripted: np.ndarray
    """The forgery that each one's strategy uploads, or "". One entry holds for all."""
    weigh: Callable[[Floats], Floats] = np.asarray
    """From the usual weights in the average of the uploads to the mechanism's."""

    def __getstate__(self) -> dict[str, Any]:
        """A forgery may be a lambda, which no pickle can hold. Its description is kept."""
        return vars(self) | {"scripted": self.scripted.astype(str)}

    @cached_property
    def claimed(self) -> Floats:
        """What each device says that it gives."""
        return np.maximum(self.choice, 0)

    @cached_property
    def forges(self) -> Booleans:
        """Who uploads a forgery, by its strategy or by its mode."""
        forges = (self.scripted != "") | self.devices.modes.now.forges
        return np.broadcast_to(forges, self.choice.shape)

    @cached_property
    def trained_on(self) -> Floats:
        """How many real samples are behind each device's upload."""
        return np.where(self.forges, 0.0, self.claimed)

    @cached_property
    def collected(self) -> Floats:
        """What each device really collects, and bears the cost of. A copy is collected once."""
        return self.devices.members.fresh(self.trained_on)

    @cached_property
    def held(self) -> Floats:
        """What the member behind each device has collected, under all its names."""
        return self.devices.members.sum(self.collected)

    @cached_property
    def for_own_model(self) -> Floats:
        """How many samples in each device's mode are worth what its member holds, in all modes."""
        if self.devices.members.is_neutral:
            return self.collected
        worth = self.devices.modes.now.own_worth + 0 * self.collected
        pooled = self.devices.members.sum(self.collected * worth)
        return np.divide(pooled, worth, out=0 * worth, where=worth > 0)

    @property
    def received(self) -> Floats:
        """What the server counts for each device: its claim, or 0 if that is late."""
        return self.devices.received(self.claimed)

    @property
    def forgery(self) -> np.ndarray:
        """Each device's forgery, or "". A strategy's goes before a mode's."""
        forgery = np.where(self.scripted != "", self.scripted, self.devices.modes.now.forgery)
        return np.broadcast_to(forgery, self.choice.shape)

    def participation(self, is_called: Booleans) -> Participation:
        """Who takes part how often, if the server wants only the uploads in a mask."""
        return Participation.of(self.devices, self.claimed).only(is_called)
