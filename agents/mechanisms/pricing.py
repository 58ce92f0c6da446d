"""A price per sample: set by the user, worked out by the server, or found by trial."""

from dataclasses import asdict, replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from ..base import Floats, MarketError, Numbers
from ..devices.profiles import Profiles
from ..search import first_true
from .base import Context, Mechanism, Terms, Totals
from .price_trials import PriceTrial

MOST_STACKELBERG_DEVICES = 10_000
_MARGIN = 1 + 1e-7  # an indifferent device gives the least, so a price must beat its cost


class PostedPrice(Mechanism):
    """Everyone who joins gets the model, and `price` for each sample."""

    columns: ClassVar[tuple[str, ...]] = ("price",)

    price: Annotated[float, Field(ge=0, le=1e15)] | Literal["stackelberg", "learn"] = "stackelberg"
    start_price: float = Field(default=1e-6, gt=0, le=1e15)
    """Where `learn` begins. It should be too low."""
    hold: int = Field(default=1, ge=1)
    """How many rounds `learn` gives the devices to answer each price."""

    def check(self, reports: Profiles) -> None:
        if self.price == "stackelberg" and len(reports) > MOST_STACKELBERG_DEVICES:
            raise MarketError(
                f"price = 'stackelberg' takes up to {MOST_STACKELBERG_DEVICES:,} devices"
            )

    def post(self, reports: Profiles, context: Context) -> Terms:
        if self.price == "learn":
            return self._next_trial(context)
        return {
            "price": best_price(reports, context) if self.price == "stackelberg" else self.price
        }

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        return accuracy, terms["price"] * contribution

    def _next_trial(self, context: Context) -> Terms:
        if not context.last_terms:
            return asdict(PriceTrial(price=self.start_price, best=self.start_price))
        last = PriceTrial.from_terms(context.last_terms)
        if last.held < self.hold:
            return asdict(replace(last, held=last.held + 1))
        return asdict(last.next(context.history[-1]["server_utility"]))


def best_price(reports: Profiles, context: Context) -> float:
    """The price that is best for the server once the devices have settled, by a zooming search."""
    capacity = np.maximum(reports.capacity, 1)
    costs = (reports.cost_of(capacity) + reports.joining_cost) / capacity * (_MARGIN + 1e-7)
    top = float((costs * np.maximum(reports.cost_exponent, 1)).max()) + 1e-12
    thresholds = np.quantile(costs, np.linspace(0, 1, min(len(costs), 128)), method="nearest")
    prices = np.concatenate([np.linspace(0, top, 33), np.geomspace(top / 1e6, top, 33), thresholds])
    for _ in range(4):
        prices = np.unique(prices)
        total = _equilibrium_total(reports, context, prices)
        best = int(
            (context.server_value(context.expected_accuracy(total)) - prices * total).argmax()
        )
        low, high = prices[max(best - 1, 0)], prices[min(best + 1, len(prices) - 1)]
        prices = np.append(np.linspace(low, high, 33), prices[best])
    return float(prices[-1])


def _equilibrium_total(reports: Profiles, context: Context, prices: Floats) -> Floats:
    """For each price, the largest total M that the devices would supply if the total were M.

    At M, a device supplies every sample that costs less than the price plus its share of the last
    sample's benefit, provided that joining then beats standing alone.
    """
    capacity, exponent = reports.capacity, reports.cost_exponent
    average = reports.cost_of(np.maximum(capacity, 1)) / np.maximum(capacity, 1)
    convex, price = exponent > 1, prices[:, None]

    def falls_short(total: Floats) -> np.ndarray:
        total = total[:, None]
        worth = reports.payoff(context.expected_accuracy(total))
        gain = (worth - reports.payoff(context.expected_accuracy(total - 1)) + price) / _MARGIN
        supply = capacity * (gain > average)
        if convex.any():
            with np.errstate(over="ignore", divide="ignore"):
                ratio = np.maximum(gain, 1e-300) / (reports.cost * exponent)
                inner = np.rint(ratio ** (1 / np.where(convex, exponent - 1, 1)))
            supply = np.where(convex, np.minimum(inner, capacity), supply)
        own = np.minimum(supply, total)
        utility = worth + price * own - reports.cost_of(own) - reports.joining_cost
        return (own * (utility >= reports.utility_alone - 1e-12)).sum(axis=1) < total[:, 0]

    scan = np.unique(np.rint(np.geomspace(1, capacity.sum() + 1, 24)))
    supplied = np.array([~falls_short(np.full(len(prices), total)) for total in scan])
    fence = np.append(0, scan)
    place = (supplied * np.arange(1, len(scan) + 1)[:, None]).max(axis=0)
    low, high = fence[place] + 1, fence[place + 1]
    return first_true(lambda tries: np.array([falls_short(row) for row in tries]), low, high, 2) - 1
