"""The values that devices expect their uploads to be given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ..base import NOTHING, Booleans, Floats, Integers, Totals
from ..devices.profiles import Profiles
from .expectation import Expectation, share_of

_LEFT_OUT, _CORRECTION = "value/left out/", "value/correction"
"""Among the totals: the summands of devices that do not count, and Σ correction·m of the rest."""


@dataclass(frozen=True, kw_only=True)
class ValueForecast:
    """A device expects factor · credit + correction · m / M. Arrays go with `devices`."""

    factor: float
    """From the belief's scale to the valuation's."""
    devices: Integers
    correction: Floats
    """What each one's own record adds, as [modes, devices] in the order of `Modes.entry`."""
    counts: Booleans
    """Whose values the others take to be positive. It is fixed for the round. In a stack whose
    markets differ in that, it is [markets, devices]."""

    def counted(self, belief: Expectation, everyone: Profiles, last: Floats) -> "ValueForecast":
        """This forecast, where a device counts if its value is positive at the `last` choices.

        One that gave nothing is judged as if it gave the mean of those that did.
        """
        if belief.goes_by_total and not self.correction.any():
            return self
        givers = everyone.sums(gave := last > 0)
        latest = np.where(givers > 0, last, everyone.capacity)
        usual = np.where(givers > 0, everyone.sums(last, gave) / np.maximum(givers, 1), np.inf)
        tried = np.where(gave, latest, np.minimum(everyone.capacity, usual))
        totals, added = belief.totals_of(everyone, latest), belief.added(everyone, tried)
        totals = {name: each + added[name] * (latest <= 0) for name, each in totals.items()}
        counts = self.own(belief, everyone, tried, totals) >= 0
        return replace(self, counts=everyone.by_market(counts))

    def of_market(self, market: int) -> "ValueForecast":
        """The forecast in one market of a stack."""
        return replace(self, counts=self.counts[market]) if self.counts.ndim > 1 else self

    def summands(self, belief: Expectation, own: Profiles, contribution: Floats) -> Totals:
        """What a joined device adds to the totals, so that others can work out the total value."""
        place = self.devices.searchsorted(own.device)
        counts = self.counts[own.market, place] if self.counts.ndim > 1 else self.counts[place]
        added = belief.added(own, contribution)
        left_out = {_LEFT_OUT + name: each * ~counts for name, each in added.items()}
        return left_out | {_CORRECTION: self._correction(own) * counts * added["contribution"]}

    def own(
        self, belief: Expectation, own: Profiles, contribution: Floats, totals: Totals
    ) -> Floats:
        """Each device's value. `totals` include it."""
        added = belief.added(own, contribution)
        correction = self._correction(own) * share_of(totals, added)
        value = self.factor * belief.credit(totals, added) + correction
        return np.where(contribution > 0, value, 0.0)

    def of_others(self, belief: Expectation, others: Totals, totals: Totals) -> Floats:
        """The sum of the others' positive values, at `totals` that include the device itself."""
        left_out = {name: others.get(_LEFT_OUT + name, 0.0) for name in totals}
        counted = {name: np.maximum(others[name] - left_out[name], 0) for name in totals}
        correction = share_of(totals, {"contribution": others.get(_CORRECTION, 0.0)})
        value = self.factor * belief.credit(totals, counted) + correction
        return np.maximum(value, 0) * (counted["contribution"] > NOTHING)

    def if_joining(
        self, belief: Expectation, own: Profiles, contribution: Floats, others: Totals
    ) -> tuple[Callable[[], Floats], Callable[[], Floats]]:
        """`own.value` and `totals["value"]`. They are dear, so each is worked out when read."""

        @cache
        def totals() -> Totals:
            added = belief.added(own, contribution)
            return {name: others[name] + each for name, each in added.items()}

        @cache
        def value() -> Floats:
            return self.own(belief, own, contribution, totals())

        @cache
        def total() -> Floats:
            return np.maximum(value(), 0) + self.of_others(belief, others, totals())

        return value, total

    def _correction(self, own: Profiles) -> Floats:
        place = self.devices.searchsorted(own.device)
        return self.correction[own.modes.mode, place]
