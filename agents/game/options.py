"""The contributions that a mechanism lets each device choose from."""

from dataclasses import dataclass, field

import numpy as np

from ..base import Floats, Numbers

STAY_OUT = -1.0
"""The choice of a device that does not join. Any other choice is a contribution."""
BEST_RESPONSE = -2.0
"""In an `Action`: the amount and mode that are best for the round, at the device's turn."""
UNLIMITED = 1e15
"""More than any capacity. Infinity will not do, since wishes and ranges must be finite."""


@dataclass(frozen=True)
class Range:
    """From `low` to `high`: whole samples, or any number of updates.

    A device with `high < low` cannot join.

    >>> agents.Range(10, 50).nearest(np.array([3.0, 20.4, 80.0])).tolist()
    [10.0, 20.0, 50.0]
    """

    low: Numbers
    high: Numbers
    is_whole: bool = field(default=True, kw_only=True)
    """The market sets it, by what the mechanism buys."""

    def within(self, capacity: Floats, is_whole: bool = True) -> "Range":
        """The part that the devices can deliver, with one entry per device."""
        low, high = np.maximum(self.low, 0 * capacity), np.minimum(self.high, capacity)
        if low.shape != capacity.shape or not np.isfinite(low + high).all():
            raise ValueError("a range's ends must be numbers")
        return Range(np.ceil(low), np.floor(high)) if is_whole else Range(low, high, is_whole=False)

    def nearest(self, wish: Floats) -> Floats:
        """The allowed choice that is closest to each wish."""
        allowed = np.minimum(np.maximum(self._rounded(wish), self.low), self.high)
        return np.where((wish < 0) | (self.high < self.low), STAY_OUT, allowed)

    def _rounded(self, amounts: Floats) -> Floats:
        return np.rint(amounts) if self.is_whole else amounts

    def grid(self, points: int, maximum: float) -> Floats:
        """Up to `points` evenly spread contributions per device, padded with NaN."""
        maximum = np.floor(maximum) if self.is_whole else maximum
        high = np.maximum(np.minimum(self.high, maximum), self.low)
        grid = self._rounded(np.linspace(self.low, high, points))
        grid[1:][grid[1:] == grid[:-1]] = np.nan
        return np.where(self.high < self.low, np.nan, grid)


@dataclass(frozen=True)
class Menu:
    """A list of contributions, in the order of preference on ties.

    `items` is one list for all, or an array [items, devices] padded with NaN. An item may be
    `STAY_OUT`, to say where declining ranks. Items within 1e-9 of the best count as tied.

    >>> menu = agents.Menu([0, 100, 500]).within(np.array([1000.0, 200.0]))
    >>> menu.nearest(np.array([400.0, 400.0])).tolist()
    [500.0, 100.0]
    """

    items: Numbers

    def within(self, capacity: Floats, is_whole: bool = True) -> "Menu":
        """The items that the devices can deliver, as an array [items, devices]. None is rounded."""
        items = np.asarray(self.items, dtype=np.float64)
        items = items if items.ndim == 2 else items.reshape(-1, 1)
        items = items if len(items) else np.full((1, 1), np.nan)
        return Menu(np.where(items <= capacity, items, np.nan))

    def nearest(self, wish: Floats) -> Floats:
        """The item that is closest to each wish. Declining counts as a contribution of 0."""
        distance = np.nan_to_num(np.abs(np.maximum(self.items, 0) - wish), nan=np.inf)
        item = self.items[distance.argmin(axis=0), np.arange(len(wish))]
        return np.where((wish < 0) | np.isnan(item), STAY_OUT, item)

    def grid(self, points: int, maximum: float) -> Floats:
        """Every distinct item, padded with NaN. A menu is short enough to need no thinning."""
        grid = np.sort(self.items, axis=0)
        grid[1:][grid[1:] == grid[:-1]] = np.nan
        return grid


Options = Range | Menu
