"""What is expected where each upload has a vote, whatever its samples, as under a median.

A token upload then does harm that no count of samples shows. So the log odds of the accuracy that
the samples would give are moved by θ·features, which say how unequal the uploads are.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from ..base import NOTHING, Floats, Numbers, Totals
from ..devices.profiles import Profiles
from .base import Evidence, Fitted
from .expectation import Expectation, completed_around

_PREFIX = "votes/"
_COUNTED, _VOTES, _LOGS, _NOISE, _QUALITY, _TRUE = (
    _PREFIX + name for name in ("contribution", "count", "logs", "noise", "quality", "true")
)
_FEATURES, _PULL, _PASSES = 5, 0.03, 4


def vote_summands(own: Profiles, contribution: Floats) -> Totals:
    """What a joined device adds to the totals. Less than one sample is a part of a vote."""
    vote, size = np.minimum(contribution, 1), np.maximum(contribution, 1)
    quality = own.holdings.kept_labels if own.holdings else 1.0
    return {
        _COUNTED: contribution,
        _VOTES: vote,
        _LOGS: vote * np.log(size),
        _NOISE: vote / np.sqrt(size),
        _QUALITY: vote * quality,
        _TRUE: contribution * quality,
    }


def of_votes(totals: Totals) -> Totals:
    """Those among some totals that `vote_summands` makes."""
    return {name: each for name, each in totals.items() if name.startswith(_PREFIX)}


def _features(totals: Totals) -> list[Floats]:
    votes, total = (np.maximum(totals[name], NOTHING) for name in (_VOTES, _COUNTED))
    mean = np.maximum(total / votes, 1)
    uneven = np.log(mean) - totals[_LOGS] / votes
    return [
        uneven,
        np.minimum(uneven, 1) ** 2,
        totals[_NOISE] / votes - 1 / np.sqrt(mean),
        1 / np.maximum(votes, 1),
        totals[_QUALITY] / votes - totals[_TRUE] / total,
    ]


def shift_at(theta: Floats, totals: Totals) -> Floats:
    """How far the log odds move."""
    return np.asarray(sum(a * b for a, b in zip(theta, _features(totals), strict=True)))


def _moved(accuracy: Numbers, shift: Numbers) -> Floats:
    """An accuracy of 0 or 1 stays."""
    gain = expit(shift)
    return accuracy * gain / np.maximum(accuracy * gain + (1 - accuracy) * (1 - gain), 1e-300)


def fit_with_votes(
    evidence: Evidence,
    fit: Callable[[Evidence], Fitted],
    predict: Callable[[Fitted, Totals], Numbers],
) -> tuple[Fitted, Floats]:
    """A belief's parameters, and θ. They are fitted in turns, each with the other held."""
    table, theta = np.stack(_features(evidence.totals), axis=1), np.zeros(_FEATURES)
    theirs = {name: it for name, it in evidence.totals.items() if not name.startswith(_PREFIX)}
    fitted, believed = {}, evidence.accuracy

    def misses(theta: Floats) -> Floats:
        miss = _moved(believed, (table * theta).sum(axis=1)) - evidence.accuracy
        return np.append(miss, _PULL * theta)

    for _ in range(_PASSES):
        back = -(table * theta).sum(axis=1)
        plain = {
            "accuracy": _moved(evidence.accuracy, back),
            "recall": _moved(evidence.recall, back[:, None]),
        }
        fitted = fit(replace(evidence, totals=theirs, **plain))
        believed = np.clip(predict(fitted, theirs), 0, evidence.ceiling)
        # Unlike the default method, this one calls no BLAS, so no digit depends on the cores.
        theta = least_squares(misses, theta, method="lm", x_scale=1.0, ftol=1e-6).x
    return fitted, theta


@dataclass(frozen=True, eq=False)
class WithVotes(Expectation):
    """Called with a total, it goes by devices that all give the same part of their capacity."""

    goes_by_total: ClassVar[bool] = False

    by_samples: Expectation
    theta: Floats
    ceiling: float
    usual_shift: float
    """That of all devices at their capacity."""
    others: int
    """How many other devices each has."""

    def __call__(self, total: Numbers) -> Floats:
        return self._held(self.by_samples(total), self.usual_shift)

    def summands(self, own: Profiles, contribution: Floats) -> Totals:
        return {**self.by_samples.summands(own, contribution), **vote_summands(own, contribution)}

    def completed(self, others: Totals) -> Totals:
        """A total other than the one that was counted is taken to be of equal, clean uploads."""
        total = others["contribution"]
        votes = np.minimum(total, max(self.others, 1))
        size = np.maximum(total / max(self.others, 1), 1)
        made_up = {_COUNTED: total, _VOTES: votes, _QUALITY: votes, _TRUE: total}
        made_up |= {_LOGS: votes * np.log(size), _NOISE: votes / np.sqrt(size)}
        return completed_around(self.by_samples, others, made_up, _COUNTED, _COUNTED)

    def accuracy(self, totals: Totals) -> Floats:
        return self._held(self.by_samples.accuracy(totals), shift_at(self.theta, totals))

    def accuracies(self, totals: Totals, own: Profiles, given: Floats) -> tuple[Floats, Floats]:
        plain, each = self.by_samples.accuracies(totals, own, given)
        common = self._held(plain, shift := shift_at(self.theta, totals))
        if each is plain:
            return common, common
        assert own.holdings
        return common, np.minimum(_moved(each, shift), own.holdings.test_ceiling)

    def credit(self, totals: Totals, part: Totals) -> Floats:
        return self.by_samples.credit(totals, part)

    def _held(self, accuracy: Floats, shift: Numbers) -> Floats:
        return np.minimum(_moved(accuracy, shift), self.ceiling)
