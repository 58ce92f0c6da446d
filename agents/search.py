"""Global maximisation over whole numbers, for many devices at once.

Utilities here are flat, then S-shaped, then kinked, so a first-order condition is not enough.
The search scans a geometric grid and the known kinks, then narrows down every peak of the scan.
Which numbers a row tries follows from that row alone, so its result is the same in any company.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from .base import Booleans, Floats, Integers, Numbers
from .cores import on_cores

Rows = Integers | slice
Objective = Callable[[Rows], Callable[[Floats], Floats]]
"""Given some rows, the function from candidates [tries, rows] to their values."""

SPARSEST_GRID, _DENSEST_GRID = 32, 512
_SCANNED_AT_ONCE, _USUAL_TOTALS = 2**18, 8
"""Fewer would leave threads waiting for each other's Python, and more would spill the cache."""
_FREE_ELEMENTS = 2048  # below this size, a numpy call costs about the same whatever it holds
_MOST_PARTS = 128
_AROUND = np.array([-1.0, 0.0, 1.0])[:, None, None]

# Once glibc has freed a block of nearly 32 MB, it keeps up to twice that for reuse (mallopt(3)).
# Until then it hands a scan's arrays back to the system each time, which doubles a search's time.
np.empty(2**25 - 2**16, dtype=np.uint8)


def grid_size(devices: int) -> int:
    """The scan's size. Few devices get a dense scan, since it costs them next to nothing."""
    return min(max(2**17 // max(devices, 1), SPARSEST_GRID), _DENSEST_GRID)


def batch_size(points: int, totals: int = 1) -> int:
    """How many devices to search at once, where each of so many totals is an array of the scan."""
    return max(_SCANNED_AT_ONCE // (points * math.ceil(totals / _USUAL_TOTALS)), 1)


def in_batches(
    search: Callable[[slice], tuple[Floats, Floats]], count: int, size: int
) -> tuple[Floats, Floats]:
    """The best numbers and their values for so many rows. The batches are spread over the cores."""
    found, batches = np.empty((2, count)), [slice(at, at + size) for at in range(0, count, size)]
    for rows, each in zip(batches, on_cores(search, batches), strict=True):
        found[:, rows] = each
    return found[0], found[1]


def maximise(
    objective: Objective, low: Floats, high: Floats, kinks: Sequence[Numbers], points: int
) -> tuple[Floats, Floats]:
    """Each row's best whole number in [low, high], and its value. A tie goes to the smallest.

    The result is exact when the range holds at most `points` numbers. Otherwise it is exact when
    the best peak shows as a peak of the scan, and is the only one between its neighbours there.
    """
    tries = low + _offsets(high - low, points)
    if tries_all(low, high, points):
        return _first_best(tries, objective(slice(None))(tries))
    if kinks:
        near = np.rint([np.broadcast_to(kink, low.shape) for kink in kinks]) + _AROUND
        tries = np.sort(np.concatenate([tries, near.reshape(-1, len(low))]), axis=0)
    tries = np.minimum(np.maximum(tries, low), high)
    values = objective(slice(None))(tries)
    best, value = _first_best(tries, values)

    rows, below, above = _open_peaks(tries, values)
    if len(rows):
        peak, height = _narrow(objective(rows), below, above, min(max(points**2 // 1024, 4), 256))
        top = value.copy()
        np.maximum.at(top, rows, height)
        best[value < top] = np.inf
        np.minimum.at(best, rows, np.where(height == top[rows], peak, np.inf))
        value = top
    return best, value


def tries_all(low: Floats, high: Floats, points: int) -> bool:
    """Whether `maximise` scans every whole number of every row, and so needs no kinks."""
    return bool((high - low).max() < points)


def maximise_fractions(
    objective: Objective, low: Floats, high: Floats, kinks: Sequence[Numbers], points: int
) -> tuple[Floats, Floats]:
    """`maximise` over real numbers, in steps of 1e-6, or of a millionth of a range below 1."""
    digits = np.ceil(np.log10(np.clip(high - low, 1e-12, None)))
    per_unit = 10.0 ** np.minimum(6 - np.minimum(digits, 0), 14 - digits)

    def number(steps: Floats, rows: Rows) -> Floats:
        return np.minimum(low[rows] + steps / per_unit[rows], high[rows])

    def in_steps(rows: Rows) -> Callable[[Floats], Floats]:
        evaluate = objective(rows)
        return lambda steps: evaluate(number(steps, rows))

    at_kinks = [(kink - low) * per_unit for kink in kinks]
    best, value = maximise(in_steps, 0 * low, np.ceil((high - low) * per_unit), at_kinks, points)
    return number(best, slice(None)), value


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


def first_true(holds: Callable[[Floats], Booleans], low: Floats, high: Floats) -> Floats:
    """The smallest whole number in [low, high] at which a condition that stays true holds.

    It is `high` where the condition never holds. This is a bisection, of which few rows take
    several steps at once, with up to `_MOST_PARTS` tries.
    """
    at_once = min(max(_FREE_ELEMENTS // len(low), 2), _MOST_PARTS).bit_length() - 1
    bits_left, columns = int((high - low).max(initial=0)).bit_length(), np.arange(len(low))
    while bits_left:
        bits = min(at_once, bits_left)
        bits_left -= bits
        tries = (low - 1) + np.arange(1, 2**bits)[:, None] * 2.0**bits_left
        passed = (tries < high) & ~holds(np.minimum(tries, high))
        place = passed[2 ** (bits - 1) - 1] * 2 ** (bits - 1)
        for step in (2**bit for bit in reversed(range(bits - 1))):
            place += step * passed[place + (step - 1), columns]
        low = low + place * 2.0**bits_left
    return np.minimum(low, high)


def _offsets(span: Floats, points: int) -> Floats:
    """[tries, rows] from 0 to each span, or one column for all. A short column repeats its end."""
    if span.min() == span.max():
        return _shared_offsets(float(span[0]), points)
    spans, column = np.unique(span, return_inverse=True)
    return _grids(spans, points)[:, column]


@lru_cache(maxsize=256)
def _shared_offsets(span: float, points: int) -> Floats:
    return _grids(np.array([span]), points)


def _grids(spans: Floats, points: int) -> Floats:
    """Every whole number where a span has few, and else those nearest to a geometric series."""
    whole = np.minimum(np.arange(min(spans.max() + 1, points))[:, None], spans)
    if spans.max() < points:
        return whole
    series = np.vstack([0 * spans, np.rint(np.geomspace(1, np.maximum(spans, 1), points - 1))])
    is_repeat = np.diff(series, axis=0, prepend=-1) == 0
    grids = np.where(spans < points, whole, np.sort(np.where(is_repeat, spans, series), axis=0))
    return grids[: (grids < spans).sum(axis=0).max() + 1]


def _first_best(tries: Floats, values: Floats) -> tuple[Floats, Floats]:
    place, columns = values.argmax(axis=0), np.arange(values.shape[1])
    return tries[place, columns], values[place, columns]


def _open_peaks(tries: Floats, values: Floats) -> tuple[Integers, Floats, Floats]:
    """The scan's peaks that have untried neighbours: their rows, and the tries on both sides."""
    edge = np.ones((1, tries.shape[1]), dtype=bool)
    rose = np.concatenate([edge, values[1:] > values[:-1]])
    is_peak = rose & np.concatenate([~rose[1:], edge])
    place, rows = np.divmod(np.flatnonzero(is_peak), tries.shape[1])  # far faster than `nonzero`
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
    evaluate: Callable[[Floats], Floats], low: Floats, high: Floats, parts: int
) -> tuple[Floats, Floats]:
    """The top of the single peak in each [low, high], by cutting that into so many parts."""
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
