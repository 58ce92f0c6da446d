"""What is expected of samples that are given in modes: as much as of so many plain ones.

Each sample has a worth w and a noise ν. With W = Σ m·w and N = Σ m·ν, the federation does as well
as W / (1 + N / W) plain samples. That is how DP-SGD adds up: the average's sampling variance goes
as 1 / W, and the noise adds a variance that goes as Σ (m / ρ) / W². A forgery has no worth.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..base import Floats, Numbers, Totals
from ..devices.profiles import Profiles
from .expectation import PREFIX, Expectation

COUNTED_IN_MODES, _WORTH, _NOISE = "modes/contribution", "modes/worth", "modes/noise"
_NOTHING = 1e-6
"""Taking a device's part from a total can leave a rounding error in place of 0."""


@dataclass(frozen=True, eq=False)
class WithModes(Expectation):
    """Called with a total, it goes by plain samples: honest ones, with no privacy."""

    goes_by_total: ClassVar[bool] = False

    plain: Expectation

    def __call__(self, total: Numbers) -> Floats:
        return self.plain(total)

    def summands(self, own: Profiles, contribution: Floats) -> Totals:
        assert own.modes
        worth, noise = contribution * own.modes.now.worth, contribution * own.modes.now.noise
        ours = {COUNTED_IN_MODES: contribution, _WORTH: worth, _NOISE: noise}
        return {**self.plain.summands(own, worth), **ours}

    def completed(self, others: Totals) -> Totals:
        """A total that is not the one that was counted is taken to be of plain samples."""
        total = others["contribution"]
        is_real = np.equal(others.get(COUNTED_IN_MODES, np.nan), total)
        if is_real.all():
            return others
        worth = np.where(is_real, others.get(_WORTH, 0.0), total)
        ours = {COUNTED_IN_MODES: total, _WORTH: worth, _NOISE: others.get(_NOISE, 0.0) * is_real}
        return {
            **self.plain.completed({**others, "contribution": worth}),
            **ours,
            "contribution": total,
        }

    def accuracy(self, totals: Totals) -> Floats:
        return self.plain.accuracy(self.as_plain(totals))

    def accuracies(self, totals: Totals, own: Profiles) -> tuple[Floats, Floats]:
        return self.plain.accuracies(self.as_plain(totals), own)

    def credit(self, totals: Totals, part: Totals) -> Floats:
        return self.plain.credit(self.as_plain(totals), _scaled(part, _kept(totals)))

    def as_plain(self, totals: Totals) -> Totals:
        return _scaled(totals, _kept(totals))


def _kept(totals: Totals) -> Floats:
    """The part of the worth that the noise leaves."""
    worth = np.maximum(totals[_WORTH], _NOTHING)
    return (totals[_WORTH] > _NOTHING) * worth / (worth + np.maximum(totals[_NOISE], 0))


def _scaled(totals: Totals, factor: Floats) -> Totals:
    believed = {name: each for name, each in totals.items() if name.startswith(PREFIX)}
    return {"contribution": factor * totals[_WORTH]} | {
        name: each * (np.ones_like(factor) if name == PREFIX + "devices" else factor)
        for name, each in believed.items()
    }
