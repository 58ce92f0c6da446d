"""What is expected of samples that are given in modes, from what is expected of plain ones.

Each sample has a worth w, a pace p and a noise ν. The federation has as much to learn from as
Σ m·w plain samples. Clipping, few steps and empty uploads slow it down, however many samples there
are, and DP-SGD's noise has a variance that goes as Σ m / ρ, beside a signal of S = Σ m·p. So the
odds of what is learnt beyond a blind guess are multiplied by (S / Σ m) / (1 + Σ m·ν / S²).
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..base import NOTHING, Floats, Numbers, Totals
from ..devices.profiles import Profiles
from .expectation import Expectation, completed_around

COUNTED_IN_MODES = "modes/contribution"
"""The total that the others belong to. A strategy may have made `contribution` up."""
_WORTH, _NOISE, _PACE = "modes/worth", "modes/noise", "modes/pace"
_CLIMB = "modes/climb"
_SWAMPED = 0.05
"""Where modes leave less of the odds, a training says nothing about plain samples."""


@dataclass(frozen=True, eq=False)
class WithModes(Expectation):
    """Called with a total, it goes by plain samples: honest ones, with no privacy."""

    goes_by_total: ClassVar[bool] = False

    plain: Expectation
    guessing: float = 0.0
    """The accuracy of a blind guess."""
    continues: bool = False
    """Whether this is the plateau of a model that continues."""
    worth_only: bool = False
    """Whether no mode has noise or a pace of its own, as on a curve. The odds then stay."""

    def __call__(self, total: Numbers) -> Floats:
        return self.plain(total)

    def summands(self, own: Profiles, contribution: Floats) -> Totals:
        now = own.modes.now
        return {
            **self.plain.summands(own, worth := contribution * now.worth),
            COUNTED_IN_MODES: contribution,
            _WORTH: worth,
            **(
                {}
                if self.worth_only
                else {_NOISE: contribution * now.noise, _PACE: contribution * now.pace}
            ),
            **({_CLIMB: contribution * now.climb} if self.continues else {}),
        }

    def completed(self, others: Totals) -> Totals:
        """A total that is not the one that was counted is taken to be of plain samples."""
        total = others["contribution"]
        if_plain = {COUNTED_IN_MODES: total, _WORTH: total}
        if_plain |= {} if self.worth_only else {_NOISE: 0.0, _PACE: total}
        if_plain |= {_CLIMB: total} if self.continues else {}
        return completed_around(self.plain, others, if_plain, COUNTED_IN_MODES, _WORTH)

    def climb(self, totals: Totals) -> Numbers:
        return _mean(totals, _CLIMB) if self.continues else 1.0

    def accuracy(self, totals: Totals) -> Floats:
        plain = self.plain.accuracy(self.as_plain(totals))
        return plain if self.worth_only else self.with_odds(plain, _odds(totals))

    def accuracies(self, totals: Totals, own: Profiles, given: Floats) -> tuple[Floats, Floats]:
        plain, each = self.plain.accuracies(self.as_plain(totals), own, given)
        if self.worth_only:
            return plain, each
        common = self.with_odds(plain, odds := _odds(totals))
        return common, common if each is plain else self.with_odds(each, odds)

    def credit(self, totals: Totals, part: Totals) -> Floats:
        """The credit for a part's worth, times its pace beside the mean one."""
        credit = self.plain.credit(self.as_plain(totals), self.as_plain(part))
        return credit if self.worth_only else credit * _mean(part, _PACE) / _mean(totals, _PACE)

    def as_plain(self, totals: Totals) -> Totals:
        return {**totals, "contribution": totals[_WORTH] * (totals[_WORTH] > NOTHING)}

    def if_plain(self, totals: Totals, accuracy: Numbers) -> Floats | None:
        odds = 1.0 if self.worth_only else _odds(totals)
        return self.with_odds(accuracy, 1 / odds) if odds > _SWAMPED else None

    def with_odds(self, accuracy: Numbers, factor: Numbers) -> Floats:
        """`with_odds`, by this belief's blind guess."""
        return with_odds(accuracy, factor, self.guessing)


def with_odds(accuracy: Numbers, factor: Numbers, guessing: float) -> Floats:
    """An accuracy, with the odds of its gain over a blind guess multiplied by a factor."""
    gain = np.maximum(accuracy - guessing, 0)
    return accuracy - gain + gain * factor / (1 + gain / (1 - guessing) * (factor - 1))


def _mean(totals: Totals, name: str) -> Floats:
    """A figure's mean over the samples."""
    return np.maximum(totals[name], NOTHING) / np.maximum(totals[COUNTED_IN_MODES], NOTHING)


def _odds(totals: Totals) -> Floats:
    noise_to_signal = np.maximum(totals[_NOISE], 0) / np.maximum(totals[_PACE], NOTHING) ** 2
    return _mean(totals, _PACE) / (1 + noise_to_signal)
