"""Payoffs: what a model of a given accuracy is worth."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from .base import Floats, Integers, Numbers, Settings, newest_with, rows_by_kind

_STEP = 1e-5


class Payoff(Settings):
    """φ(a) at scale 1, for accuracies in [0, 1). Only `value` is required.

    >>> class Squared(agents.Payoff):
    ...     def value(self, accuracy):
    ...         return accuracy**2
    >>> round(Squared().slope(0.5), 6)
    1.0
    """

    def __init_subclass__(cls, **keywords: Any) -> None:
        """A subclass with a new `value` must not inherit the derivatives of the old one."""
        super().__init_subclass__(**keywords)
        for name in ("slope", "curvature"):
            if name not in newest_with(cls, "value", name):
                setattr(cls, name, getattr(Payoff, name))

    @abstractmethod
    def value(self, accuracy: Floats) -> Numbers:
        """φ(a), elementwise."""

    def slope(self, accuracy: Floats) -> Numbers:
        """φ'(a). The default is a finite difference that stays inside [0, 1)."""
        low, middle, high = self._values_near(accuracy)
        return (4 * middle - 3 * low - high) / (2 * _STEP * (1 - accuracy))

    def curvature(self, accuracy: Floats) -> Numbers:
        """φ''(a). The default is a finite difference that stays inside [0, 1)."""
        low, middle, high = self._values_near(accuracy)
        return (low - 2 * middle + high) / (_STEP * (1 - accuracy)) ** 2

    def _values_near(self, accuracy: Floats) -> list[Floats]:
        return [self.value(accuracy + steps * _STEP * (1 - accuracy)) for steps in range(3)]


class Linear(Payoff):
    """φ(a) = a."""

    def value(self, accuracy: Floats) -> Numbers:
        return accuracy

    def slope(self, accuracy: Floats) -> Numbers:
        return 1.0

    def curvature(self, accuracy: Floats) -> Numbers:
        return 0.0


class Power(Payoff):
    """φ(a) = (1 − a)^−2 − 1."""

    def value(self, accuracy: Floats) -> Numbers:
        return 1 / np.square(1 - accuracy) - 1

    def slope(self, accuracy: Floats) -> Numbers:
        return 2 / (1 - accuracy) ** 3

    def curvature(self, accuracy: Floats) -> Numbers:
        return 6 / (1 - accuracy) ** 4


class NoPayoff(Payoff):
    """φ(a) = 0: the device works for money alone."""

    def value(self, accuracy: Floats) -> Numbers:
        return 0.0 * accuracy


PAYOFFS: dict[str, type[Payoff]] = {"linear": Linear, "power": Power, "none": NoPayoff}


@dataclass(frozen=True)
class Payoffs:
    """The payoffs of many devices: device i has `scale[i]` times `kinds[kind[i]]`."""

    kinds: tuple[Payoff, ...]
    kind: Integers
    scale: Floats

    def __call__(self, accuracy: Numbers) -> Floats:
        """φ(a) for each device."""
        return self._each("value", accuracy)

    def slope(self, accuracy: Numbers) -> Floats:
        """φ'(a) for each device."""
        return self._each("slope", accuracy)

    def curvature(self, accuracy: Numbers) -> Floats:
        """φ''(a) for each device."""
        return self._each("curvature", accuracy)

    def take(self, rows: Integers | slice) -> "Payoffs":
        """The payoffs of some of the devices."""
        return Payoffs(self.kinds, self.kind[rows], self.scale[rows])

    def _each(self, method: str, accuracy: Numbers) -> Floats:
        accuracy = np.asarray(accuracy, dtype=np.float64)
        if len(self.kinds) == 1 or len(self.kind) == 1:
            only = self.kinds[self.kind[0] if len(self.kind) else 0]
            return self.scale * getattr(only, method)(accuracy)
        accuracy = np.broadcast_arrays(accuracy, self.scale)[0]
        result = np.empty(accuracy.shape)
        for number, rows in rows_by_kind(self.kind):
            result[..., rows] = getattr(self.kinds[number], method)(accuracy[..., rows])
        return self.scale * result
