"""Global maximisation over whole numbers, for many devices at once.

Utilities here are flat, then S-shaped, then kinked, so a first-order condition is not enough.
The search scans a geometric grid and the known kinks, then narrows down every peak of the scan.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from .base import Booleans, Floats, Integers, Numbers

Rows = Integers | slice
Objective = Callable[[Rows], Callable[[Floats], Floats]]
"""Given some rows, the function from candidates [tries, rows] to their values."""

BATCH = 2048
"""How many devices to search at once. More would push the temporaries out of the cache."""

_SPARSEST_GRID, _DENSEST_GRID = 32, 512
_FREE_ELEMENTS = 2048  # below this size, a numpy call costs about the same whatever it holds
_AROUND = np.array([-1.0, 0.0, 1.0])[:, None, None]


def grid_size(devices: int) -> int:
    """The scan's size. Few devices get a dense scan, since it costs them next to nothing."""
    return min(max(2**17 // max(devices, 1), _SPARSEST_GRID), _DENSEST_GRID)


def maximise(
    objective: Objective, low: Floats, high: Floats, kinks: Sequence[Numbers], points: int
) -> tuple[Floats, Floats]:
    """Each row's best whole number in [low, high], and its value. A tie goes to the smallest.

    The result is exact when the range holds at most `points` numbers. Otherwise it is exact when
    the best peak shows as a peak of the scan, and is the only one between its neighbours there.
    """
    tries = low + _offsets(int((high - low).max()), points)[:, None]
    if kinks:
        near = np.rint([np.broadcast_to(kink, low.shape) for kink in kinks]) + _AROUND
        tries = np.sort(np.concatenate([tries, near.reshape(-1, len(low))]), axis=0)
    tries = np.minimum(np.maximum(tries, low), high)
    values = objective(slice(None))(tries)
    best, value = _first_best(tries, values)

    rows, below, above = _open_peaks(tries, values)
    if len(rows):
        peak, height = _narrow(objective(rows), below, above)
        top = value.copy()
        np.maximum.at(top, rows, height)
        best[value < top] = np.inf
        np.minimum.at(best, rows, np.where(height == top[rows], peak, np.inf))
        value = top
    return best, value


def maximise_exhaustively(objective: Objective, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """As `maximise`, by trying every whole number: exact for any function."""
    evaluate = objective(slice(None))
    best, value = low.copy(), np.full(len(low), -np.inf)
    end, block = int((high - low).max()) + 1, max(2**16 // len(low), 1)
    for start in range(0, end, block):
        tries = np.minimum(low + np.arange(start, min(start + block, end))[:, None], high)
        candidate, height = _first_best(tries, evaluate(tries))
        best, value = np.where(height > value, candidate, best), np.maximum(height, value)
    return best, value


def first_true(
    holds: Callable[[Floats], Booleans], low: Floats, high: Floats, most_parts: int = 128
) -> Floats:
    """The smallest whole number in [low, high] at which a condition that stays true holds.

    It is `high` where the condition never holds. Each step cuts into at most `most_parts`.
    """
    parts = min(max(_FREE_ELEMENTS // len(low), 2), most_parts)
    fractions = (np.arange(1, parts) / parts)[:, None]
    while (low < high).any():
        tries = low + np.floor((high - low) * fractions)
        true = holds(tries)
        high = np.where(true, tries, high).min(axis=0)
        low = np.minimum(np.where(true, low, tries + 1).max(axis=0), high)
    return high


@lru_cache(maxsize=256)
def _offsets(span: int, points: int) -> Floats:
    if span < points:
        return np.arange(span + 1.0)
    return np.unique(np.rint(np.append(0, np.geomspace(1, span, points - 1))))


def _first_best(tries: Floats, values: Floats) -> tuple[Floats, Floats]:
    place, columns = values.argmax(axis=0), np.arange(values.shape[1])
    return tries[place, columns], values[place, columns]


def _open_peaks(tries: Floats, values: Floats) -> tuple[Integers, Floats, Floats]:
    """The scan's peaks that have untried neighbours: their rows, and the tries on both sides."""
    edge = np.ones((1, tries.shape[1]), dtype=bool)
    rose = np.concatenate([edge, values[1:] > values[:-1]])
    place, rows = np.nonzero(rose & np.concatenate([~rose[1:], edge]))
    # A number may be tried several times in a row: its upper neighbour comes after the repeats.
    last, top = place.copy(), len(tries) - 1
    repeats = np.flatnonzero(tries[place, rows] < tries[top, rows])
    while len(repeats):
        at, row = last[repeats], rows[repeats]
        repeats = repeats[tries[at + 1, row] == tries[at, row]]
        last[repeats] += 1
    below, above = np.maximum(place - 1, 0), np.minimum(last + 1, top)
    here, low, high = tries[place, rows], tries[below, rows], tries[above, rows]
    keep = (values[above, rows] <= values[place, rows]) & ((here - low > 1) | (high - here > 1))
    return rows[keep], low[keep], high[keep]


def _narrow(
    evaluate: Callable[[Floats], Floats], low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """The top of the single peak in each [low, high]."""
    parts = min(max(_FREE_ELEMENTS // len(low), 4), 256)
    fractions = (np.arange(1, parts) / parts)[:, None]
    columns = np.arange(len(low))
    while (high - low).max() > parts:
        inner = low + np.rint((high - low) * fractions)
        place = evaluate(inner).argmax(axis=0)
        fence = np.concatenate([low[None], inner, high[None]])
        wide = high - low > parts
        low = np.where(wide, fence[place, columns], low)
        high = np.where(wide, fence[place + 2, columns], high)
    tries = np.minimum(low + np.arange((high - low).max() + 1)[:, None], high)
    return _first_best(tries, evaluate(tries))
