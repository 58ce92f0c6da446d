"""What is known of one mode's effect on accuracy, and how sure that is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.optimize import minimize

from ..base import Floats
from ..devices.mode_table import TrainingVariant

Predict = Callable[[Floats], Floats]
"""From a worth, a noise and a pace to the accuracies that are expected of some trainings."""

_STARTS = np.linspace(-4, 0, 5), np.linspace(-4, 12, 9), np.linspace(-5, 1, 7)
"""The logarithms of the worths, noises and paces that a fit starts from."""
_FASTEST, _LEAST = 4, 1e-3
_NARROW, _WIDE, _UNKNOWN = 0.2, 2.0, 6.0
"""Standard deviations of a logarithm: of what the keys tell well, roughly, and not at all."""
_DRIFT = 0.02
"""By so much a logarithm may change in a round, since the formula holds only roughly."""
_NUDGE = 0.05


@dataclass(frozen=True)
class ModeEstimate:
    """A Gaussian over the logarithms of a mode's worth, noise and pace."""

    logs: Floats
    covariance: Floats
    variance: float
    """The variance of a training's accuracy about its prediction."""

    @classmethod
    def fitted(
        cls, variant: TrainingVariant, predict: Predict, target: Floats, least: float
    ) -> "ModeEstimate":
        """The most likely figures, shrunk toward those that the mode's keys imply.

        The noisier the trainings, the less they move it. `least` is their least variance.
        """
        implied, spread = _implied(variant)

        def squares(logs: Floats) -> float:
            return float(np.square(predict(figures_of(variant, logs)) - target).sum())

        def best(variance: float) -> Floats:
            def misfit(logs: Floats) -> float:
                return squares(logs) + variance * float(np.square((logs - implied) / spread).sum())

            near = min(map(np.array, [implied, *product(*_STARTS)]), key=misfit)
            options = {"initial_simplex": near - np.eye(4, 3), "xatol": 0.01, "fatol": 1e-8}
            return _within(variant, minimize(misfit, near, method="Nelder-Mead", options=options).x)

        variance = max(squares(best(least)) / (len(target) - 2), least)
        logs = best(variance)
        slopes = _slopes(variant, logs, predict)
        precision = slopes @ slopes.T / variance + np.diag(spread**-2)
        return cls(logs, np.linalg.inv(precision).astype(np.float64), variance)

    def slopes(self, variant: TrainingVariant, predict: Predict) -> Floats:
        """How one training's expected accuracy changes with each logarithm."""
        return _slopes(variant, self.logs, predict).reshape(3)

    def after(
        self, variant: TrainingVariant, slopes: Floats, surprise: float, variance: float
    ) -> "ModeEstimate":
        """One step of an extended Kalman filter, for a round that missed its prediction so.

        `variance` is that of the miss, with the doubt about all the modes that were in use.
        """
        gain = self.covariance @ slopes / variance
        covariance = self.covariance - np.outer(gain, gain) * variance + _DRIFT**2 * np.eye(3)
        return replace(
            self, logs=_within(variant, self.logs + gain * surprise), covariance=covariance
        )


def figures_of(variant: TrainingVariant, logs: Floats) -> Floats:
    """The worth, the noise and the pace, within what the mode's keys allow."""
    return np.clip(np.exp(logs), *_limits(variant))


def _slopes(variant: TrainingVariant, logs: Floats, predict: Predict) -> Floats:
    """[3, trainings]. They are taken downward, since a figure may lie at its upper limit."""
    lower = [predict(figures_of(variant, logs - step)) for step in _NUDGE * np.eye(3)]
    return (predict(figures_of(variant, logs)) - np.array(lower)) / _NUDGE


def _implied(variant: TrainingVariant) -> tuple[Floats, Floats]:
    """The logarithms that the keys imply, and their standard deviations.

    Care scales the part of a gradient that points the right way, and so both worth and pace.
    """
    care = np.log(max(variant.care, _LEAST))
    is_only_careless = variant._replace(care=1.0) == TrainingVariant()
    of_care = _NARROW * max(-care / np.log(2), 1)
    return np.array([care, 0, care]), np.array(
        [of_care, _UNKNOWN, of_care if is_only_careless else _WIDE]
    )


def _within(variant: TrainingVariant, logs: Floats) -> Floats:
    most = np.array(_limits(variant)[1])
    return np.minimum(logs, np.log(np.where(most > 0, most, 1)))


def _limits(variant: TrainingVariant) -> tuple[list[float], list[float]]:
    """The least and the most figures. Only care lowers the worth, and only privacy adds noise."""
    if variant.forgery:
        return [0, 0, 0], [0, 0, 1]
    most = [1, np.inf if np.isfinite(variant.rho) else 0, _FASTEST if variant.local_steps else 1]
    return [0 if variant.care < 1 else 1, 0, 0], most
