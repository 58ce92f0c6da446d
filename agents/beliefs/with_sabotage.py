"""What is expected where some uploads carry noise, which their senders take out of their copies.

A device with the share w of the claims and the `sabotage` s adds w²·s to the variance V of the
average (after Dorner et al., 2023). On a curve, the accuracy falls by V. With training, the odds of
what is learnt are divided by 1 + (V / V₀)^p · W^q, where W is the saboteurs' share. A robust
average shows as a large q.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import ClassVar

import numpy as np

from ..base import NOTHING, Floats, Numbers, Totals
from ..devices.profiles import Profiles
from .expectation import Expectation
from .with_modes import with_odds

_CLAIMS, _NOISE, _SABOTAGED = "sabotage/claims", "sabotage/noise", "sabotage/sabotaged"
_POWERS = np.array(list(product((0.5, 0.75, 1, 1.25, 1.5, 2), (0, 0.5, 1, 2, 4, 8, 16))))
_LOG_SCALES = np.arange(-40, 15, 0.25)
"""Of V₀, beside the largest variance that was seen."""


def sabotage_parts(own: Profiles, claimed: Floats) -> Totals:
    """What each device adds to the sums from which the damage follows."""
    claims, sabotage = own.received(claimed), own.modes.now.sabotage
    return {_CLAIMS: claims, _NOISE: sabotage * claims**2, _SABOTAGED: claims * (sabotage > 0)}


def exposure(totals: Totals, cleaned: Totals | None = None) -> tuple[Floats, Floats]:
    """V and W, for a copy out of which one's own parts are `cleaned`."""
    claims = np.maximum(totals[_CLAIMS], NOTHING)
    noise, sabotaged = (totals[it] - (cleaned[it] if cleaned else 0) for it in (_NOISE, _SABOTAGED))
    is_any = (sabotaged > NOTHING) & (totals[_CLAIMS] > NOTHING)
    return is_any * np.maximum(noise, 0) / claims**2, is_any * np.minimum(sabotaged / claims, 1)


@dataclass(frozen=True)
class Damage:
    """What noise does to a trained model: log V₀, p and q."""

    guessing: float
    log_scale: Numbers = 0.0
    power: Numbers = 1.0
    of_share: Numbers = 0.0

    def __call__(self, accuracy: Numbers, variance: Floats, share: Floats) -> Floats:
        """What is left of an accuracy."""
        logs = self.power * (np.log(np.maximum(variance, 1e-300)) - self.log_scale)
        logs = logs + self.of_share * np.log(np.maximum(share, 1e-300))
        harm = np.where(variance > 0, np.exp(np.clip(logs, -100, 100)), 0.0)
        return with_odds(accuracy, 1 / (1 + harm), self.guessing)

    def fitted(self, evidence: Floats) -> "Damage":
        """The best fit to rows of V, W, the accuracy without sabotage, and the measured one."""
        variance, share, plain, measured = evidence.T
        scales = _LOG_SCALES[:, None, None] + np.log(variance.max())
        tried = Damage(self.guessing, scales, _POWERS[:, :1], _POWERS[:, 1:])
        misfit = np.square(tried(plain, variance, share) - measured).sum(axis=-1)
        scale, powers = np.unravel_index(misfit.argmin(), misfit.shape)
        return Damage(self.guessing, scales[scale].item(), *_POWERS[powers].tolist())


@dataclass(frozen=True, eq=False)
class WithSabotage(Expectation):
    """Called with a total, it goes by uploads that carry no noise."""

    goes_by_total: ClassVar[bool] = False

    clean: Expectation
    damage: Damage | None = None
    """None on a curve."""
    can_clean: bool = True
    """Whether the average is a weighted sum, so that a sender knows what its noise did to it."""

    def __call__(self, total: Numbers) -> Floats:
        return self.clean(total)

    def summands(self, own: Profiles, contribution: Floats) -> Totals:
        return {**self.clean.summands(own, contribution), **sabotage_parts(own, contribution)}

    def added(self, own: Profiles, contribution: Floats) -> Totals:
        return {**self.clean.added(own, contribution), **sabotage_parts(own, contribution)}

    def completed(self, others: Totals) -> Totals:
        """Totals that a strategy has made up are taken to carry no noise."""
        none = {_CLAIMS: others["contribution"], _NOISE: 0.0, _SABOTAGED: 0.0}
        return {**none, **self.clean.completed(others)}

    def accuracy(self, totals: Totals) -> Floats:
        return self._left(self.clean.accuracy(totals), totals)

    def accuracies(self, totals: Totals, own: Profiles, given: Floats) -> tuple[Floats, Floats]:
        return self._both(self.clean.accuracies(totals, own, given), totals, own, given)

    def joining(self, own: Profiles, contribution: Floats, others: Totals) -> tuple[Floats, Floats]:
        others, added = self.completed(others), sabotage_parts(own, contribution)
        totals = {name: others[name] + each for name, each in added.items()}
        return self._both(self.clean.joining(own, contribution, others), totals, own, contribution)

    def credit(self, totals: Totals, part: Totals) -> Floats:
        """On a curve, values are shares of the damaged accuracy."""
        credit = self.clean.credit(totals, part)
        if self.damage:  # they are measured before the noise comes
            return credit
        return credit * self.accuracy(totals) / np.maximum(self.clean.accuracy(totals), NOTHING)

    def as_plain(self, totals: Totals) -> Totals:
        return self.clean.as_plain(totals)

    def if_plain(self, totals: Totals, accuracy: Numbers) -> Floats | None:
        return None if exposure(totals)[0] > 0 else self.clean.if_plain(totals, accuracy)

    def under_names(self, everyone: Profiles) -> "WithSabotage":
        return replace(self, clean=self.clean.under_names(everyone))

    def _both(
        self, clean: tuple[Floats, Floats], totals: Totals, own: Profiles, given: Floats
    ) -> tuple[Floats, Floats]:
        cleaned = sabotage_parts(own, given) if self.can_clean else None
        return self._left(clean[0], totals), self._left(clean[1], totals, cleaned)

    def _left(self, accuracy: Floats, totals: Totals, cleaned: Totals | None = None) -> Floats:
        variance, share = exposure(totals, cleaned)
        if self.damage:
            return self.damage(accuracy, variance, share)
        return np.maximum(accuracy - variance, 0)
