"""Three mechanisms from the wider literature. Each gives the model to every device that joins."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from ..base import Floats, Numbers
from ..options import Menu, Options, Range
from ..profiles import Profiles
from .base import Context, Mechanism, Terms, Totals


class Auction(Mechanism):
    """Singer's (2010) proportional share: buy whole capacities, cheapest first, within a budget.

    The winners are the first k, for the largest k with c_k·Q_k ≤ B, where Q_k is their total
    capacity. Each is paid min(c_(k+1), B / Q_k) per sample. Equal bids go by number.
    """

    columns: ClassVar[tuple[str, ...]] = ("price",)
    fixed_menu: ClassVar[bool] = True

    budget: float = Field(gt=0, le=1e15)

    def post(self, reports: Profiles, context: Context) -> Terms:
        capacity = np.maximum(reports.capacity, 1)
        bid = reports.cost if reports.linear_costs else reports.cost_of(capacity) / capacity
        queue = np.argsort(bid, kind="stable")
        queue = queue[reports.capacity[queue] > 0]
        bids, offered = bid[queue], np.cumsum(capacity[queue])
        winners = int((bids * offered <= self.budget * (1 + 1e-14)).sum())
        wins = np.zeros(len(reports), dtype=bool)
        wins[queue[:winners]] = True
        price = min([*bids[winners:][:1], self.budget / offered[winners - 1]]) if winners else 0.0
        return {"price": price, "wins": wins}

    def options(self, terms: Terms, own: Profiles) -> Options:
        return Menu(np.where(terms["wins"][own.row], own.capacity, np.nan)[None])

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        return accuracy, terms["price"] * contribution


class Penalty(Mechanism):
    """The first stage of FACT (Bornstein et al., 2024): a fine for leaving the local optimum.

    With all devices at m°, let G = φ(A) − φ(ā) and d = c − ∂φ(A)/∂m. Then λ = d² / (2(2 − α)G),
    and the fine is λ·(d/2λ + m° − m)². A device with G ≤ 0 stays out.
    """

    alpha: float = Field(default=2 - 1e-6, ge=0, lt=2)

    def post(self, reports: Profiles, context: Context) -> Terms:
        optimum, total = reports.local_optimum, reports.local_optimum.sum()

        def worth(samples: float) -> Floats:
            return reports.payoff(context.expected_accuracy(samples))

        step = 1e-4 * max(total, 1)
        exponent = reports.cost_exponent
        marginal_cost = reports.cost * exponent * np.maximum(optimum, 1) ** (exponent - 1)
        gap = marginal_cost - (worth(total + step) - worth(total - step)) / (2 * step)
        gain = worth(total) - reports.payoff(reports.accuracy_alone)
        weight = gap**2 / (2 * (2 - self.alpha) * np.where(gain > 0, gain, np.inf))
        target = optimum + gap / np.where(weight > 0, 2 * weight, np.inf)
        return {"weight": weight, "target": target, "admitted": gain > 0}

    def options(self, terms: Terms, own: Profiles) -> Options:
        return Range(0.0, np.where(terms["admitted"][own.row], np.inf, -1))

    def breakpoints(self, terms: Terms, own: Profiles, others: Totals) -> Sequence[Numbers]:
        return (terms["target"][own.row],)

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        return accuracy, -terms["weight"][own.row] * (terms["target"][own.row] - contribution) ** 2


class CostSharing(Mechanism):
    """After Murhekar et al. (2023): β times a device's reported spending above the others' mean.

    The payments sum to zero.
    """

    beta: float = Field(default=0.5, ge=0, lt=1)

    def summands(self, terms: Terms, own: Profiles, contribution: Floats) -> Totals:
        return {"spent": own.cost_of(contribution)}

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        spent, others = own.cost_of(contribution), totals["devices"] - 1
        mean = (totals["spent"] - spent) / np.where(others > 0, others, 1)
        return accuracy, self.beta * (spent - mean) * (others > 0)
