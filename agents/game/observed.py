"""What the server saw of each device in a round."""

from dataclasses import dataclass

import numpy as np

from ..base import Arrays, Booleans, Floats


@dataclass(frozen=True, kw_only=True)
class Observed(Arrays):
    """Every array has one entry per device. All are 0 or false for one that was not there."""

    joined: Booleans
    contribution: Floats
    """The claim, or 0 if the device's uploads were late."""
    accuracy: Floats
    """What the server handed over."""
    payment: Floats
    value: Floats
    """0 without a valuation."""
    score: Floats
    """0 without a detector."""
    flagged: Booleans

    @classmethod
    def nothing(cls, devices: int) -> "Observed":
        """Before the first round."""
        no, zero = np.zeros(devices, dtype=bool), np.zeros(devices)
        numbers = dict.fromkeys(("contribution", "accuracy", "payment", "value", "score"), zero)
        return cls(joined=no, flagged=no, **numbers)
