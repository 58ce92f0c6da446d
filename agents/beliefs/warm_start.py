"""What is expected of a round that goes on from the last round's model."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..base import Floats, Integers, Numbers, Totals
from ..devices.profiles import Profiles
from .convergence import ConvergenceRate
from .expectation import Expectation

_ALWAYS_LEFT = 0.02
"""A model at its plateau still grows surer of its answers, so uploads keep a little value."""


@dataclass(frozen=True, eq=False)
class WarmStart(Expectation):
    """A + λ·(C − A), one round ahead. With no contribution the model stays as it is."""

    goes_by_total: ClassVar[bool] = False  # a little data can do harm, where none does not

    plateau: Expectation
    """C: where long training on these contributions leads."""
    rate: ConvergenceRate
    start: float
    """A: the accuracy of the model so far."""
    devices: Integers
    start_as_tested: Floats
    """The accuracy of the model that each of `devices` has so far, as it tests it."""

    def __call__(self, total: Numbers) -> Floats:
        return self._moved(self.start, self.plateau(total), np.greater(total, 0))

    def summands(self, own: Profiles, contribution: Floats) -> Totals:
        return self.plateau.summands(own, contribution)

    def added(self, own: Profiles, contribution: Floats) -> Totals:
        return self.plateau.added(own, contribution)

    def completed(self, others: Totals) -> Totals:
        return self.plateau.completed(others)

    def as_plain(self, totals: Totals) -> Totals:
        return self.plateau.as_plain(totals)

    def accuracy(self, totals: Totals) -> Floats:
        return self._moved(self.start, self.plateau.accuracy(totals), self.climb(totals))

    def accuracies(self, totals: Totals, own: Profiles, given: Floats) -> tuple[Floats, Floats]:
        plateau, own_plateau = self.plateau.accuracies(totals, own, given)
        climb = self.climb(totals)
        common = self._moved(self.start, plateau, climb)
        if own_plateau is plateau and not np.any(own.tests_on_own):
            return common, common
        start = self.start_as_tested[self.devices.searchsorted(own.device)]
        return common, self._moved(start, own_plateau, climb)

    def under_names(self, everyone: Profiles) -> "WarmStart":
        assert everyone.names
        for_each = self.start_as_tested[self.devices.searchsorted(everyone.names.member)]
        plateau = self.plateau.under_names(everyone)
        return replace(self, plateau=plateau, devices=everyone.device, start_as_tested=for_each)

    def climb(self, totals: Totals) -> Numbers:
        return self.plateau.climb(totals) * np.greater(self.as_plain(totals)["contribution"], 0)

    def credit(self, totals: Totals, part: Totals) -> Floats:
        """The part's credit for the plateau, times how much of that is still to be climbed."""
        plateau = self.plateau.accuracy(totals)
        to_climb = np.maximum(plateau - self.start, _ALWAYS_LEFT) / np.maximum(
            plateau, _ALWAYS_LEFT
        )
        return to_climb * self.plateau.credit(totals, part)

    def _moved(self, start: Numbers, plateau: Floats, climb: Numbers) -> Floats:
        gap = plateau - start
        return start + np.minimum(self.rate.over(gap) * climb, 1) * gap
