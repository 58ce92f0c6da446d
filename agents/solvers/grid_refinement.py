"""Maximising a function of one number that is dear to compute, and has jumps and several peaks."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..base import Floats

TOLERANCE = 2e-4
"""A gap between two tries is left alone if it can hide no more than this share of the best."""
_PRECISION = 1e-5
"""A gap is not split if its ends differ by less than this share."""
_WORTH_A_CHANGE = 1e-7
_MOST_PEAKS, _LEAST_STEP = 4, 12


@dataclass(frozen=True)
class Evaluations:
    """What is known so far, in rising order of `value`."""

    value: Floats
    utility: Floats
    total: Floats
    """The total contribution that each value brought, where ceilings need it."""

    def joined(self, more: "Evaluations") -> "Evaluations":
        """These evaluations and some others."""
        both = [
            np.append(*pair) for pair in zip(vars(self).values(), vars(more).values(), strict=True)
        ]
        order = np.unique(both[0], return_index=True)[1]
        return Evaluations(*(each[order] for each in both))


Ceilings = Callable[[Evaluations], Floats]
"""For each gap between neighbouring tries, the most utility that could lie in it."""
Beyond = Callable[[Evaluations], float]
"""The most utility that a value above all the tries could bring."""


def beside_peaks(known: Evaluations) -> Floats:
    """The `Ceilings` of a function of which nothing is known: only its best peaks can hide more."""
    padded = np.pad(known.utility, 1, constant_values=-np.inf)
    peaks = np.flatnonzero((known.utility > padded[:-2]) & (known.utility >= padded[2:]))
    peaks = peaks[np.argsort(-known.utility[peaks], kind="stable")][:_MOST_PEAKS]
    gaps = np.arange(len(known.value) - 1)
    slopes = np.diff(known.utility) != 0
    return np.where((np.isin(gaps, peaks) | np.isin(gaps + 1, peaks)) & slopes, np.inf, -np.inf)


def refine(
    evaluate: Callable[[Floats], Evaluations],
    known: Evaluations,
    next_values: Callable[[Evaluations], Floats],
    most_steps: int = sys.maxsize,
) -> Evaluations:
    """Evaluate the `next_values` of all that is known, until there are none."""
    for _ in range(most_steps):
        if not len(values := next_values(known)):
            break
        known = known.joined(evaluate(values))
    return known


def halfway_around(known: Evaluations, value: float) -> Floats:
    """The values halfway from a known one to its neighbours."""
    place = int(known.value.searchsorted(value))
    return (value + np.append(known.value[:place][-1:], known.value[place + 1 :][:1])) / 2


def best_value(
    evaluate: Callable[[Floats], Evaluations],
    first: Floats,
    ceilings: Ceilings,
    at_once: int,
    incumbent: float | None,
    beyond: Beyond | None = None,
    tick: float = 0.0,
) -> float:
    """Try the `first` values, then split the gaps that could hide better, about `at_once` a time.

    A tie goes to the `incumbent`, so that a market at rest stays so, and then to the lowest value.
    With `beyond`, the first values are tried in rising order until no higher one can win.
    With a `tick`, values above 0 are powers of 1 + `tick`, or the ends of the first ones' range.
    """
    low, high = first.min(), first.max()

    def on_ticks(values: Floats) -> Floats:
        powers = np.rint(np.log(np.where(values > 0, values, 1)) / np.log1p(tick))
        return np.where(values > 0, np.clip((1 + tick) ** powers, low, high), values)

    def in_promising_gaps(known: Evaluations) -> Floats:
        gaps = _promising(known, ceilings(known))
        count = max(at_once // max(len(gaps), 1), 1)
        inside = _inside(known.value[gaps], known.value[gaps + 1], count)
        return np.setdiff1d(on_ticks(inside), known.value) if tick else inside

    first = on_ticks(first) if tick else first
    if incumbent is not None and low <= incumbent <= high:
        first = np.append(first, incumbent)
    first = np.unique(first)
    step = max(at_once, _LEAST_STEP) if beyond else len(first)

    def still_worth_it(known: Evaluations) -> Floats:
        is_over = beyond and beyond(known) < known.utility.max()
        return first[len(known.value) :][: 0 if is_over else step]

    known = refine(evaluate, evaluate(first[:step]), still_worth_it)
    known = refine(evaluate, known, in_promising_gaps)
    best = known.utility.max()
    holds = (known.value == incumbent) & (known.utility >= best - _WORTH_A_CHANGE * abs(best))
    return float(known.value[holds.argmax() if holds.any() else known.utility.argmax()])


def _promising(known: Evaluations, ceilings: Floats) -> np.ndarray:
    """The gaps to split. Those beside the best try are narrowed further, to pin its value down."""
    value, place, gaps = known.value, known.utility.argmax(), np.arange(len(ceilings))
    best, beside = known.utility[place], (gaps == place) | (gaps == place - 1)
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
