"""A menu's incentive constraints: no type may work more than any cheaper type.

So there is a falling chain of ceilings, one for each cost, and each type's updates lie between its
own ceiling and the next. The cheapest chain is found exactly, by pooling adjacent violators.
"""

import math
from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..base import Floats, Integers


def wanted_updates(ratio: Floats, returns: float) -> Floats:
    """The r that minimises cost·r − worth·r^ρ / ρ, where `ratio` is worth over cost."""
    with np.errstate(over="ignore"):
        return ratio ** (1 / (1 - returns)) if returns < 1 else np.where(ratio > 1, np.inf, 0)


class _Level(NamedTuple):
    """The types of one cost, in rising order of the updates that are wanted of each by itself."""

    free: list[float]
    below: list[tuple[float, float]]
    """The sums of N·cost and of N·worth over the first 0, 1, … types."""
    above: list[tuple[float, float]]
    """The same sums over all but those."""


_NO_LEVEL = _Level([], [(0.0, 0.0)], [(0.0, 0.0)])


class Chain:
    """The ceilings of some types. `costs` are the distinct ones, and `level` each type's place."""

    def __init__(self, costs: Floats, level: Integers, count: Floats, capacity: Floats) -> None:
        self._level, self._count, self._spent = level, count, count * costs[level]
        cheaper = np.cumsum(np.bincount(level, count))[:-1]
        self._rents: list[float] = np.append(0, np.diff(costs) * cheaper).tolist()
        limit = np.full(len(costs) + 1, capacity.max())
        np.minimum.at(limit, level + 1, capacity)
        self._limits: list[float] = np.minimum.accumulate(limit).tolist()
        ends = np.cumsum(np.bincount(level)).tolist()
        self._spans = list(zip([0, *ends], ends, strict=False))

    def held(self, free: Floats, worth: Floats, returns: float) -> Floats:
        """The best updates under the chain. `free` are the best without it."""
        order = np.lexsort((free, self._level))
        rising, worths = free[order].tolist(), (self._count * worth)[order].tolist()
        pairs = list(zip(self._spent[order].tolist(), worths, strict=True))
        levels = [_level(rising[start:end], pairs[start:end]) for start, end in self._spans]
        pools: list[tuple[int, float, float, float]] = []
        for last, tail in enumerate(levels):
            first, cost, gain = last, self._rents[last], 0.0
            while True:
                head = levels[first - 1] if first else _NO_LEVEL
                ceiling = _best(head, tail, cost, gain, returns, self._limits[last])
                if not pools or pools[-1][3] >= ceiling:
                    break
                first, more_cost, more_gain, _ = pools.pop()
                cost += more_cost + head.below[-1][0]
                gain += more_gain + head.below[-1][1]
            pools.append((first, cost, gain, ceiling))
        firsts, _, _, values = zip(*pools, (len(levels), 0, 0, 0.0), strict=True)
        ceilings = np.repeat(values, np.diff([*firsts, len(levels) + 1]))
        return np.minimum(np.maximum(free, ceilings[self._level + 1]), ceilings[self._level])


def _level(free: list[float], pairs: list[tuple[float, float]]) -> _Level:
    def sums(each: list[tuple[float, float]]) -> list[tuple[float, float]]:
        return list(accumulate(each, lambda a, b: (a[0] + b[0], a[1] + b[1]), initial=(0.0, 0.0)))

    return _Level(free, sums(pairs), sums(pairs[::-1])[::-1])


def _best(
    head: _Level, tail: _Level, cost: float, gain: float, returns: float, limit: float
) -> float:
    """The lowest best ceiling, up to a `limit`, for a pool of adjacent levels.

    `cost` has its rents, and with `gain` the types that it fixes. It also pushes up the types of
    the cheaper level `head` that want less. Of its last level, `tail`, it holds down those that
    want more.
    """

    def root(ceiling: float) -> float:
        """The best ceiling, if it always moved the types that it moves just above this one."""
        pushed = head.below[bisect_right(head.free, ceiling)]
        held = tail.above[bisect_right(tail.free, ceiling)]
        gains, costs = gain + pushed[1] + held[1], cost + pushed[0] + held[0]
        if returns == 1 or not gains:
            return math.inf if gains > costs else 0.0
        return math.exp(min((math.log(gains) - math.log(costs)) / (1 - returns), 700))

    low, high = 0.0, limit
    for free in (head.free, tail.free):
        place = bisect_left(free, True, key=lambda each: each >= limit or root(each) <= each)
        low = max(low, free[place - 1]) if place else low
        high = min(high, free[place]) if place < len(free) else high
    return min(max(root(low), low), high)
