"""The values that devices expect their uploads to be given."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..base import NOTHING, Booleans, Floats, Integers, Numbers, Totals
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
    """Whose values the others take to be positive. It is fixed for the round."""

    def summands(self, belief: Expectation, own: Profiles, contribution: Floats) -> Totals:
        """What a joined device adds to the totals, so that others can work out the total value."""
        counts = self.counts[self.devices.searchsorted(own.device)]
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


class WithValue(Mapping[str, Numbers]):
    """Totals with `value` among them, unless a mechanism's own summand has that name."""

    def __init__(self, totals: Totals, value: Callable[[], Numbers]) -> None:
        self._totals, self._value = totals, value
        self._names = dict.fromkeys([*totals, "value"])

    def __getitem__(self, name: str) -> Numbers:
        return self._value() if name == "value" and name not in self._totals else self._totals[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
