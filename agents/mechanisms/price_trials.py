"""Finding a good price by trial, for a server that sees nothing but its own utility."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

_SCAN_FACTOR = 4
_HIGHEST_SCANNED = 1e12


@dataclass(frozen=True, kw_only=True)
class PriceTrial:
    """The price on offer, and what the trials before it have shown.

    The server first scans: it quadruples the price until it loses money. Then it tries a step up
    and a step down from the best price. If both fail, it halves the step and offers the best price
    again, since that result may have been luck.

    The fields travel from round to round as posted terms, so checkpoints hold their names.
    """

    price: float
    best: float
    """The best price so far."""
    utility: float = -1e300
    """What the best price brought."""
    step: float = math.log(_SCAN_FACTOR)
    """From the best price to the next trial, as the logarithm of a factor."""
    scanning: bool = True
    failures: int = 0
    """How many trials in a row brought less than the best price."""
    held: int = 1
    """For how many rounds this price has been on offer."""

    @classmethod
    def from_terms(cls, terms: Mapping[str, float]) -> "PriceTrial":
        """The trial that was posted as these terms, all of which come back as floats."""
        return cls(
            price=terms["price"],
            best=terms["best"],
            utility=terms["utility"],
            step=terms["step"],
            scanning=bool(terms["scanning"]),
            failures=int(terms["failures"]),
            held=int(terms["held"]),
        )

    def next(self, utility: float) -> "PriceTrial":
        """The trial that follows, now that this price has brought the server `utility`."""
        known = replace(self._having_brought(utility), held=1)
        if known.scanning and utility >= 0 and known.price < _HIGHEST_SCANNED:
            return replace(known, price=_SCAN_FACTOR * known.price)
        if known.scanning or known.failures == 2:
            return replace(known, price=known.best, step=known.step / 2, scanning=False)
        return replace(known, price=known.best * math.exp(known.step))

    def _having_brought(self, utility: float) -> "PriceTrial":
        measured_again = self.price == self.best
        if utility > self.utility or measured_again:
            return replace(self, best=self.price, utility=utility, failures=0)
        if self.scanning:
            return self
        return replace(self, failures=self.failures + 1, step=-self.step)
