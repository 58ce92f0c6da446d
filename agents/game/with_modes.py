"""What is expected of samples that are given in modes, from what is expected of plain ones.

Each sample has a worth w, a noise ν and a pace p. With W = Σ m·w and N = Σ m·ν, the federation has
as much to learn from as W / (1 + N / W) plain samples. That is how DP-SGD adds up: the average's
sampling variance goes as 1 / W, and the noise adds one that goes as Σ (m / ρ) / W². Clipping, few
steps and empty uploads also slow training down, however many samples there are. So the odds of a
right answer are multiplied by the mean pace, Σ m·p / Σ m.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..base import Floats, Numbers, Totals
from ..devices.profiles import Profiles
from .expectation import PREFIX, Expectation

COUNTED_IN_MODES = "modes/contribution"
"""The total that the other three belong to. A strategy may have made `contribution` up."""
_WORTH, _NOISE, _PACE = "modes/worth", "modes/noise", "modes/pace"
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
        now = own.modes.now
        return {
            **self.plain.summands(own, worth := contribution * now.worth),
            COUNTED_IN_MODES: contribution,
            _WORTH: worth,
            _NOISE: contribution * now.noise,
            _PACE: contribution * now.pace,
        }

    def completed(self, others: Totals) -> Totals:
        """A total that is not the one that was counted is taken to be of plain samples."""
        total = others["contribution"]
        is_real = np.equal(others.get(COUNTED_IN_MODES, np.nan), total)
        if is_real.all():
            return others
        if_plain = {COUNTED_IN_MODES: total, _WORTH: total, _NOISE: 0.0, _PACE: total}
        ours = {
            name: np.where(is_real, others.get(name, 0), each) for name, each in if_plain.items()
        }
        believed = self.plain.completed({**others, "contribution": ours[_WORTH]})
        return {**believed, **ours, "contribution": total}

    def accuracy(self, totals: Totals) -> Floats:
        return at_pace(self.plain.accuracy(self.as_plain(totals)), mean_pace(totals))

    def accuracies(self, totals: Totals, own: Profiles) -> tuple[Floats, Floats]:
        (common, each), pace = self.plain.accuracies(self.as_plain(totals), own), mean_pace(totals)
        paced = at_pace(common, pace)
        return paced, paced if each is common else at_pace(each, pace)

    def credit(self, totals: Totals, part: Totals) -> Floats:
        return self.plain.credit(self.as_plain(totals), _scaled(part, _kept(totals)))

    def as_plain(self, totals: Totals) -> Totals:
        return _scaled(totals, _kept(totals))


def mean_pace(totals: Totals) -> Floats:
    """It is 1 where there are no modes."""
    paced, counted = (totals.get(name, 0.0) for name in (_PACE, COUNTED_IN_MODES))
    return np.maximum(paced, _NOTHING) / np.maximum(counted, _NOTHING)


def at_pace(accuracy: Numbers, pace: Numbers) -> Floats:
    """The accuracy whose odds are so many times as high."""
    return accuracy * pace / (1 + accuracy * (pace - 1))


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
