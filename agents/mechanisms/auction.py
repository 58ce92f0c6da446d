"""A procurement auction with a budget. Every winner gets the model."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from ..base import Floats, Integers, Numbers, Totals
from ..devices.profiles import Profiles
from ..game.mechanism import Context, Mechanism, Ranges, Terms, spending_range
from ..game.options import Menu, Options


class Auction(Mechanism):
    """Singer's (2010) proportional share: buy whole capacities, cheapest first, within a budget.

    The winners are the first k, for the largest k with c_k·Q_k ≤ B, where Q_k is their total
    capacity. Each is paid min(c_(k+1), B / Q_k) per sample. Equal bids go by number.
    """

    columns: ClassVar[tuple[str, ...]] = ("price",)
    elementwise_terms: ClassVar[bool] = True
    fixed_menu: ClassVar[bool] = True

    budget: float = Field(gt=0, le=1e15)

    def parameter_ranges(self, worth: float, samples: float) -> Ranges:
        return {"budget": spending_range(worth)}

    def post(self, reports: Profiles, context: Context) -> Terms:
        capacity = np.maximum(reports.capacity, 1)
        bid = reports.cost if reports.linear_costs else reports.cost_of(capacity) / capacity
        queue = bidders_in_order(reports, bid)
        bids, offered = bid[queue], np.cumsum(capacity[queue])
        winners = count_affordable(bids * offered, self.budget)
        wins = np.zeros(len(reports), dtype=bool)
        wins[queue[:winners]] = True
        best_losing_bid = bids[winners] if winners < len(bids) else np.inf
        price = min(best_losing_bid, self.budget / offered[winners - 1]) if winners else 0.0
        return {"price": price, "wins": wins}

    def options(self, terms: Terms, own: Profiles) -> Options:
        return Menu(np.where(terms["wins"][own.row], own.capacity, np.nan)[None])

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        return accuracy, terms["price"] * contribution


def bidders_in_order(reports: Profiles, bid: Floats) -> Integers:
    """The rows that can deliver a capacity in time, lowest bid first. Equal bids go by number."""
    queue = np.argsort(bid, kind="stable")
    return queue[reports.received(reports.capacity)[queue] > 0]


def count_affordable(spending: Floats, budget: float) -> int:
    """How many of these rising sums are within the budget, up to rounding."""
    return int((spending <= budget * (1 + 1e-14)).sum())
