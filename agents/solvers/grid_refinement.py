"""Maximising a function of one number that is dear to compute, and has jumps and several peaks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..base import Floats

TOLERANCE = 2e-4
"""A gap between two tries is left alone if it can hide no more than this share of the best."""
_PRECISION = 1e-5
"""Nor is one split whose ends differ by less than this share."""
_WORTH_A_CHANGE = 1e-7
_MOST_PEAKS = 4


@dataclass(frozen=True)
class Evaluations:
    """What is known so far, in rising order of `value`."""

    value: Floats
    utility: Floats
    total: Floats
    """The total contribution that each value brought."""

    def joined(self, more: "Evaluations") -> "Evaluations":
        """These tries and some others."""
        both = [
            np.append(*pair) for pair in zip(vars(self).values(), vars(more).values(), strict=True)
        ]
        order = np.unique(both[0], return_index=True)[1]
        return Evaluations(*(each[order] for each in both))


Ceilings = Callable[[Evaluations], Floats]
"""For each gap between neighbouring tries, the most utility that could lie in it."""


def beside_peaks(tries: Evaluations) -> Floats:
    """The `Ceilings` of a function of which nothing is known: only its best peaks can hide more."""
    padded = np.pad(tries.utility, 1, constant_values=-np.inf)
    peaks = np.flatnonzero((tries.utility > padded[:-2]) & (tries.utility >= padded[2:]))
    peaks = peaks[np.argsort(-tries.utility[peaks], kind="stable")][:_MOST_PEAKS]
    gaps = np.arange(len(tries.value) - 1)
    slopes = np.diff(tries.utility) != 0
    return np.where((np.isin(gaps, peaks) | np.isin(gaps + 1, peaks)) & slopes, np.inf, -np.inf)


def best_value(
    attempt: Callable[[Floats], Evaluations],
    first: Floats,
    ceilings: Ceilings,
    at_once: int,
    incumbent: float | None,
) -> float:
    """Try the `first` values, then split the gaps that could hide better, about `at_once` a time.

    A tie goes to the `incumbent`, so that a market at rest stays so, and then to the lowest value.
    """
    if incumbent is not None and first.min() <= incumbent <= first.max():
        first = np.append(first, incumbent)
    tries = attempt(np.unique(first))
    while len(gaps := _promising(tries, ceilings(tries))):
        low, high = tries.value[gaps], tries.value[gaps + 1]
        tries = tries.joined(attempt(_inside(low, high, max(at_once // len(gaps), 1))))
    best = tries.utility.max()
    holds = (tries.value == incumbent) & (tries.utility >= best - _WORTH_A_CHANGE * abs(best))
    return float(tries.value[holds.argmax() if holds.any() else tries.utility.argmax()])


def _promising(tries: Evaluations, ceilings: Floats) -> np.ndarray:
    """The gaps to split. Those beside the best try are narrowed further, to pin its value down."""
    value, place, gaps = tries.value, tries.utility.argmax(), np.arange(len(ceilings))
    best, beside = tries.utility[place], (gaps == place) | (gaps == place - 1)
    could_gain = ceilings > best + abs(best) * np.where(beside, 1e-9, TOLERANCE)
    size = np.maximum(np.abs(value[:-1]), np.abs(value[1:]))
    is_wide = np.diff(value) > np.maximum(_PRECISION * size, 1e-30 * np.ptp(value))
    return np.flatnonzero(could_gain & is_wide)


def _inside(low: Floats, high: Floats, count: int) -> Floats:
    """So many values in each gap: evenly by ratio where it is above 0, and else by difference."""
    shares = (np.arange(1, count + 1) / (count + 1))[:, None]
    even = low + shares * (high - low)
    by_ratio = np.abs(low) ** (1 - shares) * np.abs(high) ** shares
    from_zero = high * 1e-3 ** (1 - shares)
    return np.unique(np.where(low > 0, by_ratio, np.where(low == 0, from_zero, even)))
