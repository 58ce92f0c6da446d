"""An auction that remembers how much each winner's uploads were worth."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from pydantic import Field

from ..base import Floats, Numbers, Totals
from ..devices.profiles import Profiles
from ..game.mechanism import Context, Mechanism, Ranges, Terms, spending_range
from ..game.observed import Observed
from ..game.options import Menu, Options
from .auction import bidders_in_order, count_affordable

LOWEST = 0.01


class ReputationAuction(Mechanism):
    """After Zhang, Wu and Pan (2021): buy whole capacities, by cost over reputation.

    Sort the devices by that ratio p, and ties by number. The first k win, for the largest k < n
    with p_(k+1)·(their total reputation) ≤ B. Each is paid its reputation times p_(k+1).
    """

    columns: ClassVar[tuple[str, ...]] = ("reputation_price",)
    elementwise_terms: ClassVar[bool] = True
    fixed_menu: ClassVar[bool] = True
    needs_values: ClassVar[bool] = True

    budget: float = Field(gt=0, le=1e15)
    start: float = Field(default=0.5, ge=LOWEST, le=1)
    """A newcomer's reputation."""
    recency: float = Field(default=0.3, ge=0, le=1)
    """How much the latest round counts in a winner's reputation."""

    def parameter_ranges(self, worth: float, samples: float) -> Ranges:
        return {"budget": spending_range(worth)}

    def first_memory(self) -> Mapping[str, float]:
        return {"reputation": self.start}

    def post(self, reports: Profiles, context: Context) -> Terms:
        reputation = context.memory["reputation"]
        ratio = reports.cost_of(reports.capacity) / reputation
        queue = bidders_in_order(reports, ratio)
        spending = ratio[queue[1:]] * np.cumsum(reputation[queue[:-1]])
        winners = count_affordable(spending, self.budget)
        price = ratio[queue[winners]] if winners else 0.0
        return {"reputation_price": price, "pay": price * reputation, "winners": queue[:winners]}

    def select(self, terms: Terms, reports: Profiles, context: Context) -> Numbers:
        return np.isin(reports.row, terms["winners"])

    def options(self, terms: Terms, own: Profiles) -> Options:
        return Menu(own.capacity[None])

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        return accuracy, terms["pay"][own.row] * (contribution > 0)

    def remember(
        self, memory: Mapping[str, Floats], own: Profiles, outcome: Observed
    ) -> Mapping[str, Numbers]:
        value, old = np.where(outcome.flagged, 0, outcome.value), memory["reputation"]
        if value.max() <= 0:
            return {}
        new = old + self.recency * (np.maximum(value / value.max(), 0) - old)
        return {"reputation": np.where(outcome.joined, np.maximum(new, LOWEST), old)}
