"""Accuracy curves: how good a model is after training on m samples."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..base import Floats, Integers, Numbers


class Curve(ABC):
    """Call it with a number of samples."""

    @abstractmethod
    def __call__(self, samples: Numbers) -> Floats: ...

    @abstractmethod
    def take(self, rows: Integers | slice) -> Self:
        """The curve of some of the devices."""


@dataclass(frozen=True)
class Formula(Curve):
    """a(m) = max(a_opt − shortfall(m), 0), and a(0) = 0.

    A parameter is one number, or an array with one number per device.
    """

    a_opt: Numbers

    @abstractmethod
    def shortfall(self, samples: Floats) -> Floats:
        """How far below `a_opt` the accuracy is, for a positive number of samples."""

    def __call__(self, samples: Numbers) -> Floats:
        samples = np.asarray(samples, dtype=np.float64)
        accuracy = self.a_opt - self.shortfall(np.maximum(samples, 1e-12))
        return np.maximum(accuracy, 0.0) * (samples > 0)

    def take(self, rows: Integers | slice) -> Self:
        if np.ndim(self.a_opt) == 0:
            return self
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})


@dataclass(frozen=True)
class Bound(Formula):
    """The generalisation bound (sqrt(2k(2 + ln(m/k))) + 4) / sqrt(m). It gives 0 up to m = k."""

    k: Numbers

    def shortfall(self, samples: Floats) -> Floats:
        # Holding m at k leaves a shortfall above 2, which clips the accuracy to 0.
        samples = np.maximum(samples, self.k)
        return (np.sqrt(2 * self.k * (2 + np.log(samples / self.k))) + 4) / np.sqrt(samples)


@dataclass(frozen=True)
class SquareRoot(Formula):
    """A shortfall of 2·sqrt(k/m)."""

    k: Numbers

    def shortfall(self, samples: Floats) -> Floats:
        return 2 * np.sqrt(self.k / samples)


@dataclass(frozen=True)
class PowerLaw(Formula):
    """A shortfall of b·m^(−beta): the form that is fitted to real training."""

    b: Numbers
    beta: Numbers

    def shortfall(self, samples: Floats) -> Floats:
        return self.b * samples**-self.beta


@dataclass(frozen=True)
class CappedPowerLaw(PowerLaw):
    """A power law that levels off at the accuracy `top`."""

    top: Numbers

    def __call__(self, samples: Numbers) -> Floats:
        return np.minimum(super().__call__(samples), self.top)

    def flattened(self, at: Floats, factor: Floats) -> "CappedPowerLaw":
        """Each device's curve with its slope times `factor`, and the same accuracy `at` a size."""
        through = self(at) + factor * self.shortfall(np.maximum(at, 1))
        a_opt = np.where(factor == 1, self.a_opt, through)
        return CappedPowerLaw(*np.broadcast_arrays(a_opt, factor * self.b, self.beta, self.top))


@dataclass(frozen=True)
class WarmStartCurve(Curve):
    """A device that goes on from the best model it has had. It never ends with a worse one."""

    plateau: Curve
    """Where long training on so many samples leads."""
    kept: Floats
    """The accuracy of each device's model."""
    rate: float
    """The part of the way to the plateau that one round covers."""

    def __call__(self, samples: Numbers) -> Floats:
        return self.kept + self.rate * np.maximum(self.plateau(samples) - self.kept, 0)

    def take(self, rows: Integers | slice) -> Self:
        return type(self)(self.plateau.take(rows), self.kept[rows], self.rate)


CURVES: dict[str, type[Formula]] = {
    "bound": Bound,
    "sqrt": SquareRoot,
    "power_law": PowerLaw,
    "capped_power_law": CappedPowerLaw,
}
