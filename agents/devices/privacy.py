"""From the privacy that was spent, ρ, to the ε of (ε, δ)-differential privacy."""

import numpy as np
from scipy.special import log_ndtr, ndtr

from ..base import Floats

DELTA = 1e-5
_HALVINGS = 60


def epsilon_of(rho: Floats) -> Floats:
    """The least ε at `DELTA`, from the exact curve of Gaussian noise (Balle and Wang, 2018).

    With μ = √(2ρ), δ(ε) = Φ(μ/2 − ε/μ) − e^ε·Φ(−μ/2 − ε/μ). It is 0 for ρ = 0, and ∞ for ∞.
    """
    epsilon, is_private = rho.copy(), (rho > 0) & np.isfinite(rho)
    distinct, place = np.unique(rho[is_private], return_inverse=True)
    mu = np.sqrt(2 * distinct)
    low, high = 0 * mu, distinct + 2 * np.sqrt(-distinct * np.log(DELTA))  # the bound of zCDP
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        delta = ndtr(mu / 2 - middle / mu) - np.exp(middle + log_ndtr(-mu / 2 - middle / mu))
        low, high = np.where(delta > DELTA, middle, low), np.where(delta > DELTA, high, middle)
    epsilon[is_private] = high[place]
    return epsilon
