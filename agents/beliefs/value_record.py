"""Learning from measured values what to expect of the next ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..base import Booleans, Floats
from ..devices.profiles import Profiles
from .expectation import Expectation
from .values import ValueForecast

_FACTOR_FADING, _RECORD_FADING = 0.5, 0.9
"""Decay factors: a round's weight is multiplied by these whenever another is played."""
_MOST_SURPRISE = 2
_HALF_A_WITNESS = 10
"""A round with so few samples tells half as much about a device as one with very many."""


@dataclass(frozen=True, kw_only=True)
class ValueScale:
    """How large measured values have been, beside believed ones. Each is a sum of sizes."""

    measured: float = 0.0
    believed: float = 0.0
    latest: float = 0.0
    """`measured` in the latest round alone."""

    @property
    def factor(self) -> float:
        """Measured over believed values, or 1 until something has been measured."""
        return self.measured / self.believed if self.believed else 1.0

    def after(self, believed: Floats, measured: Floats) -> "ValueScale":
        """The scale after one more training."""
        latest = float(np.abs(measured).sum())
        return ValueScale(
            measured=_FACTOR_FADING * self.measured + latest,
            believed=_FACTOR_FADING * self.believed + float(np.abs(believed).sum()),
            latest=latest,
        )


@dataclass(frozen=True, kw_only=True)
class ValueRecord:
    """How each device's measured values have differed from the believed ones, in a variant.

    Its correction is the mean surprise, in which the calibrated one counts as a round that never
    fades. So it starts there, and goes back there while the device gives nothing in it.
    """

    prior: Floats
    """The surprise in calibration: per unit of m / M, in units of the values' total size."""
    surprise: Floats
    """A faded sum of the rounds' surprises."""
    seen: Floats
    """The faded number of rounds in that sum."""

    def after(self, surprise: Floats, weight: Floats) -> "ValueRecord":
        """The record after one more round, which has this weight for each device."""
        return replace(
            self,
            surprise=_RECORD_FADING * self.surprise + weight * surprise,
            seen=_RECORD_FADING * self.seen + weight,
        )

    def correction(self, scale: ValueScale) -> Floats:
        """In the valuation's units."""
        return scale.latest * (self.surprise + self.prior) / (self.seen + 1)


@dataclass(frozen=True)
class ValueRecords:
    """A record for each variant of training, since forgeries say little of real work."""

    by_variant: Mapping[str, ValueRecord]

    def after(
        self,
        believed: Floats,
        measured: Floats,
        contribution: Floats,
        played: Profiles,
        by_share: bool = True,
    ) -> "ValueRecords":
        """The records after one more round. A device that was not measured has contribution 0.

        Unless uploads count `by_share`, a token one can do as much good or harm as a large one.
        Its surprise for each sample is then bounded, or the device would expect that of them all.
        """
        surprise = surprises(believed, measured, contribution)
        surprise = surprise if by_share else surprise.clip(-_MOST_SURPRISE, _MOST_SURPRISE)
        weight = contribution / (contribution + _HALF_A_WITNESS)
        own = played.modes.table.keys[played.modes.places]
        return ValueRecords(
            {
                key: each.after(surprise, weight * (own == key))
                for key, each in self.by_variant.items()
            }
        )

    def forecast(
        self, scale: ValueScale, belief: Expectation, everyone: Profiles, last_choices: Floats
    ) -> ValueForecast:
        """What devices expect, given their records and their latest choices."""
        by_place = np.array(
            [
                self.by_variant[variant.key].correction(scale)
                for variant in everyone.modes.table.variants()
            ]
        )
        entry = everyone.modes.entry
        forecast = ValueForecast(
            factor=scale.factor,
            devices=everyone.device,
            correction=np.take_along_axis(by_place, entry, axis=0),
            counts=np.ones(len(everyone), dtype=bool),
        )
        return forecast.counted(belief, everyone, last_choices)


def believed_values(belief: Expectation, everyone: Profiles, choice: Floats) -> Floats:
    """Each device's credit for these choices, before any factor or correction."""
    added = belief.added(everyone, np.maximum(choice, 0))
    return np.where(choice > 0, belief.credit(belief.totals_of(everyone, choice), added), 0.0)


def surprises(
    believed: Floats, measured: Floats, contribution: Floats, yardstick: Booleans | bool = True
) -> Floats:
    """How far each value is above its credit, per unit of m / M.

    Both count in parts of their total size over the devices in the `yardstick`.
    """
    size, believed_size = (np.abs(each * yardstick).sum() or 1 for each in (measured, believed))
    miss = (measured * believed_size / size - believed) / (np.abs(believed).sum() or 1)
    return miss / np.where(contribution > 0, contribution / max(contribution.sum(), 1e-12), 1)
