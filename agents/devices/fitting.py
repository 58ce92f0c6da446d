"""Fitting a power law to measured accuracies."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from ..base import Floats, Numbers
from .curves import PowerLaw


@dataclass(frozen=True)
class Fit:
    """A fitted curve, and the root mean square of its misses in log(1 − accuracy)."""

    curve: PowerLaw
    miss: float


def fit_power_law(samples: Numbers, accuracy: Numbers, ceiling: float) -> Fit:
    """Least squares on log(1 − a), with `a_opt` and the measurements held at `ceiling`.

    The logarithm weights the fit as the `power` payoff does: an error of 1% against 2% matters
    as much as 10% against 20%. The exponent stays in [0.01, 2].
    """
    log_samples = np.log(np.asarray(samples, dtype=np.float64))
    centre = log_samples.mean()
    offset = log_samples - centre
    log_error = np.log(1 - np.minimum(accuracy, ceiling))
    lowest = float(np.log(1 - ceiling))

    def misses(point: Floats) -> Floats:
        log_floor, log_scale, beta = point
        return np.logaddexp(log_floor, log_scale - beta * offset) - log_error

    def slopes(point: Floats) -> Floats:
        floor_part = np.exp(point[0] - misses(point) - log_error)
        return np.stack([floor_part, 1 - floor_part, (floor_part - 1) * offset], axis=1)

    floor = np.clip(log_error.min() - 0.7, lowest + 1e-6, -1e-6)
    solution = least_squares(
        misses,
        [floor, log_error.mean() - 0.3, 0.5],
        slopes,  # pyright: ignore[reportArgumentType]
        bounds=([lowest, -30, 0.01], [0, 5, 2]),
        ftol=1e-6,
    )
    log_floor, log_scale, beta = solution.x
    curve = PowerLaw(
        a_opt=min(float(1 - np.exp(log_floor)), ceiling),
        b=float(np.exp(log_scale + beta * centre)),
        beta=float(beta),
    )
    return Fit(curve, float(np.sqrt(np.mean(solution.fun**2))))
