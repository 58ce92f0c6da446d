"""From a figure's spread over the seeds to an interval that also allows for the limited data.

All seeds test on the same few rows, so more of them cannot make a figure sure. Where each tests on
a part p of the rows, the variance over the seeds times p / (1 − p) is that over other such rows
(Nadeau and Bengio, 2003).
"""

from dataclasses import dataclass

import numpy as np

from ...agents.base import Booleans, Floats, Numbers
from ...analysis.metrics.student import t_margin
from ...federated.data.samples import Samples

_OF_A_FIFTH = 1 / 4


@dataclass(frozen=True)
class Estimate:
    """Some means, each with half the width of its interval."""

    mean: Floats
    margin: Floats

    @property
    def is_above_zero(self) -> Booleans:
        """Whether the whole interval is."""
        return self.mean > self.margin

    def columns(self, name: str, floor: float = -np.inf, most: float = np.inf) -> dict[str, Floats]:
        """As a table has them. The intervals are cut at what the figure can be."""
        low, high = np.clip([self.mean - self.margin, self.mean + self.margin], floor, most)
        return {name: self.mean, f"{name}_low": low, f"{name}_high": high}

    def at_least(self, margin: Numbers) -> "Estimate":
        """With no narrower intervals than this."""
        return Estimate(self.mean, np.maximum(self.margin, margin))


@dataclass(frozen=True)
class Uncertainty:
    """Figures come with the seeds first. NaN is a seed that has no such figure."""

    of_data: float
    """The part of a figure's variance over the seeds that no number of them takes away."""

    @classmethod
    def of(cls, samples: Samples) -> "Uncertainty":
        """Where a seed draws a fifth of the rows, or half of a test set that the user gave."""
        return cls(_OF_A_FIFTH if samples.is_drawn else 1 / samples.telling_part)

    @property
    def for_scores(self) -> "Uncertainty":
        """Rows that are held out in turn also train each other's models, so in a score they count
        half, as in a market. A difference of two scores is covered without that."""
        return Uncertainty(max(self.of_data, 2 * _OF_A_FIFTH))

    def error(self, by_seed: Floats, of_sampling: Numbers = 0.0) -> Floats:
        """The mean's standard error. `of_sampling` is a part of the variance that is no data's."""
        seeds, variance = _seeds(by_seed), _variance(by_seed)
        return np.sqrt(variance / seeds + self.of_data * np.maximum(variance - of_sampling, 0))

    def estimate(
        self, by_seed: Floats, of_sampling: Numbers = 0.0, level: float = 0.95
    ) -> Estimate:
        """The mean over the seeds."""
        margin = t_margin(self.error(by_seed, of_sampling), _seeds(by_seed), level)
        return Estimate(_mean(by_seed), margin)

    def replicas(self, by_seed: Floats, of_sampling: Numbers = 0.0) -> Floats:
        """The seeds' figures, drawn toward their mean until they vary as that mean would."""
        mean, spread = _mean(by_seed), np.sqrt(_variance(by_seed))
        shrink = self.error(by_seed, of_sampling) / np.where(spread > 0, spread, 1)
        return mean + shrink * (by_seed - mean)

    @staticmethod
    def from_replicas(found: Floats, again: Floats) -> Estimate:
        """For what is no mean: it was `found` from the means, and `again` from their replicas."""
        error = np.sqrt(np.square(again - found).sum(axis=0) / (len(again) - 1))
        return Estimate(found, t_margin(error, len(again)))


def _seeds(by_seed: Floats) -> Floats:
    """NaN where there are too few to show a spread."""
    seeds = np.isfinite(by_seed).sum(axis=0)
    return np.where(seeds > 1, seeds, np.nan)


def _mean(by_seed: Floats) -> Floats:
    return np.nansum(by_seed, axis=0) / _seeds(by_seed)


def _variance(by_seed: Floats) -> Floats:
    return np.nansum(np.square(by_seed - _mean(by_seed)), axis=0) / (_seeds(by_seed) - 1)
