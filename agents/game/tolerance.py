"""What the noise of a test set is worth, and so how small a regret or a loss counts as none."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..base import Floats, Numbers
from .outcome import Outcome


def standard_error(accuracy: Numbers, rows: float) -> Floats:
    """The standard error of an accuracy on so many test rows. It is at least one row."""
    return np.maximum(np.sqrt(accuracy * (1 - np.asarray(accuracy)) / rows), min(1 / rows, 0.5))


@dataclass(frozen=True)
class Slopes:
    """What changes with the measured accuracy, per unit of it, while all choices stay."""

    server_payoff: float
    payoff: Floats
    payment: Floats
    """`payoff` and `payment` have one entry per device."""

    @classmethod
    def of(cls, outcome: Outcome, rows: float) -> "Slopes":
        """The slopes over one standard error downward, for a test set of so many rows."""
        game, settled, accuracy = outcome.game, outcome.settlement, outcome.accuracy
        step = float(standard_error(accuracy, rows))

        def slope(function: Callable[[Numbers], Floats], at: Numbers) -> Floats:
            high = np.maximum(at, step)
            return (function(high) - function(high - step)) / step

        return cls(
            server_payoff=float(slope(game.context.server_value, accuracy)),
            payoff=slope(game.truth.payoff, settled.accuracy),
            payment=(settled.payment - outcome.payment_if_lower(min(step, accuracy))) / step,
        )


@dataclass(frozen=True)
class Tolerance:
    """Utilities, each one number or one for each device. On a curve both are 0."""

    regret: Numbers = 0.0
    """What one test row is worth: no training could show a smaller gain."""
    loss: Numbers = 0.0
    """What the test set's standard error is worth: a loss compares two measured accuracies."""

    @classmethod
    def of(cls, slopes: Slopes, accuracy: Floats, rows: float) -> "Tolerance":
        """The tolerances of devices whose models have these accuracies on so many test rows."""
        worth = np.abs(slopes.payoff + slopes.payment)
        return cls(worth / rows, worth * standard_error(accuracy, rows))
