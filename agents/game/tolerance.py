"""How small a regret or a loss must be to count as none, where accuracy comes from a test set."""

from dataclasses import dataclass

import numpy as np

from ..base import Floats, Numbers
from ..payoffs import Payoffs
from .settlement import Settlement


@dataclass(frozen=True)
class Tolerance:
    """Utilities, each one number or one for each device. On a curve both are 0."""

    regret: Numbers = 0.0
    """What one test row is worth: no training could show a smaller gain."""
    loss: Numbers = 0.0
    """What the test set's standard error is worth: a loss compares two measured accuracies."""

    @classmethod
    def of(cls, payoff: Payoffs, settled: Settlement, rows: float | None) -> "Tolerance":
        """For a test set of so many rows. A step in accuracy moves a payment in proportion."""
        if not rows:
            return cls()

        def worth(step: Numbers) -> Floats:
            high = np.maximum(settled.accuracy, step)
            return payoff(high) - payoff(high - step) + step * np.abs(settled.payment)

        row, error = min(1 / rows, 0.5), np.sqrt(settled.accuracy * (1 - settled.accuracy) / rows)
        return cls(worth(row), worth(np.maximum(error, row)))
