"""Payments among the devices themselves. Every device that joins gets the model."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from ..base import Floats, Numbers, Totals
from ..devices.profiles import Profiles
from ..game.mechanism import Mechanism, Ranges, Terms


class CostSharing(Mechanism):
    """After Murhekar et al. (2023): β times a device's reported spending above the others' mean.

    The payments sum to zero.
    """

    elementwise_terms: ClassVar[bool] = True

    beta: float = Field(default=0.5, ge=0, lt=1)

    def parameter_ranges(self, worth: float, samples: float) -> Ranges:
        return {"beta": (0, 0.99)}

    def summands(self, terms: Terms, own: Profiles, contribution: Floats) -> Totals:
        return {"spent": own.cost_of(contribution)}

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        spent, others = own.cost_of(contribution), totals["devices"] - 1
        mean = (totals["spent"] - spent) / np.where(others > 0, others, 1)
        is_not_alone = np.clip(others, 0, 1)  # a chance, where the one other may be flagged
        return accuracy, self.beta * (spent - mean) * is_not_alone
