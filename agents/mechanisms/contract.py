"""Mechanisms that buy local updates, after Yang, Cui and Cheung's adaptive federated learning."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from ..base import Floats, MarketError, Numbers, Totals
from ..devices.profiles import Profiles
from ..devices.timing import NEUTRAL_TIMING
from ..game.mechanism import Context, Mechanism, Terms
from ..game.options import STAY_OUT, Menu, Options
from . import menus

MOST_TYPES = 5000


class _UpdateMarket(Mechanism):
    """Devices work for money alone, and the server minimises C = α1·E + α2·(what it pays)."""

    buys: ClassVar[Literal["samples", "updates"]] = "updates"
    columns: ClassVar[tuple[str, ...]] = ("model_error", "server_cost")
    fixed_menu: ClassVar[bool] = True

    error_weight: float = Field(default=20.0, ge=1e-12, le=1e12)
    """α1, the server's weight on the model error."""
    payment_weight: float = Field(default=0.005, ge=1e-12, le=1e12)
    """α2, the server's weight on what it pays."""
    returns: float = Field(default=1.0, gt=0, le=1)
    """ρ: r updates count as r^ρ in the model error."""

    def check(self, reports: Profiles) -> None:
        faults = {
            'has a payoff for accuracy; set payoff = "none"': reports.payoff(0.5) != 0,
            "has a cost of 0, so there is no end to what the server would buy": reports.cost <= 0,
            "has a cost_exponent; contracts assume 1": reports.cost_exponent != 1,
            "has a joining_cost; contracts assume 0": reports.joining_cost != 0,
        }
        for fault, devices in faults.items():
            if devices.any():
                raise MarketError(f"device {reports.device[devices.argmax()]} {fault}")
        if len(reports) and not reports.capacity.any():
            raise MarketError("every device has a capacity of 0, so there is nothing to buy")

    def summands(self, terms: Terms, own: Profiles, contribution: Floats) -> Totals:
        return {"effective": own.quality * contribution**self.returns}

    def figures(self, terms: Terms, totals: Totals, accuracy: float, paid: float) -> Terms:
        error = 1 / math.sqrt(totals["effective"]) if totals["effective"] else math.inf
        cost = self.error_weight * error + self.payment_weight * paid
        return {"model_error": error, "server_cost": cost}


class Contract(_UpdateMarket):
    """A menu of (updates, payment) items, from which each device takes one or declines."""

    information: Literal["incomplete", "complete"] = "incomplete"
    """With `complete`, the server can tell the types apart, and offers each only its own item."""
    tie_break: Literal["assigned", "accept"] = "assigned"
    """An indifferent device takes the item meant for it, or the one with the most updates."""

    def check(self, reports: Profiles) -> None:
        super().check(reports)
        if not self._menu(replace(reports, timing=NEUTRAL_TIMING))[0].any():
            raise MarketError(
                f"device {reports.device[reports.capacity.argmin()]} has a capacity of 0, and no "
                "type may work more than a cheaper one, so the menu is empty; take it out"
            )

    def post(self, reports: Profiles, context: Context) -> Terms:
        updates, payments, kind = self._menu(reports)
        items, first = np.unique(np.append(0, updates), return_index=True)
        return {"assigned": updates[kind], "items": items, "prices": np.append(0, payments)[first]}

    def options(self, terms: Terms, own: Profiles) -> Options:
        assigned = terms["assigned"][own.row][None]
        items = assigned
        if self.information == "incomplete":
            items = terms["items"][::-1, None] + 0 * assigned
            items = np.concatenate([assigned, items]) if self.tie_break == "assigned" else items
        return Menu(np.where(items > 0, items, STAY_OUT))

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        if self.information == "complete":
            return 0.0, own.cost * contribution
        return 0.0, np.interp(contribution, terms["items"], terms["prices"])

    def _menu(self, reports: Profiles) -> tuple[Floats, Floats, np.ndarray]:
        """Each type's updates and payment, and each device's type.

        A deadline is a capacity. Those that it shuts out make one last type, with no updates.
        """
        most = reports.most_in_time
        able = (most > 0) | (reports.capacity == 0)
        described = np.stack([reports.cost, reports.quality, most], axis=1)[able]
        kinds, of_able, counts = np.unique(
            described, axis=0, return_inverse=True, return_counts=True
        )
        kind = np.full(len(reports), len(kinds))
        kind[able] = of_able.ravel()
        table = np.vstack([kinds.T, counts]).tobytes()
        ratio, screening = self.error_weight / self.payment_weight, self.information == "incomplete"
        updates, payments = _design(table, ratio, self.returns, screening)
        return np.append(updates, 0), np.append(payments, 0), kind


class Uniform(_UpdateMarket):
    """The paper's baseline: the budget buys the same updates from every device, at its cost."""

    budget: float = Field(gt=0, le=1e15)
    """P, what the server spends in each round."""

    def check(self, reports: Profiles) -> None:
        super().check(reports)
        if (short := reports.capacity < self._updates(reports)).any():
            raise MarketError(
                f"the budget buys {self._updates(reports):.4g} updates from every device, which is "
                f"more than the capacity of device {reports.device[short.argmax()]}"
            )

    def post(self, reports: Profiles, context: Context) -> Terms:
        return {"updates": self._updates(reports)}

    def options(self, terms: Terms, own: Profiles) -> Options:
        return Menu([terms["updates"], STAY_OUT])

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        return 0.0, own.cost * contribution

    def _updates(self, reports: Profiles) -> float:
        return self.budget / float(reports.cost.sum()) if len(reports) else 0.0


@lru_cache(maxsize=256)
def _design(table: bytes, ratio: float, returns: float, screening: bool) -> tuple[Floats, Floats]:
    """Each type's updates and payment. Types recur in every round, so a menu is solved once."""
    types = menus.Types(*np.frombuffer(table).reshape(4, -1))
    if not types.capacity.any():
        return 0 * types.cost, 0 * types.cost
    updates = menus.closed_form(types, ratio) if returns == 1 else None
    if updates is None:
        if len(types.cost) > MOST_TYPES:
            raise MarketError(
                f"the devices have {len(types.cost):,} different combinations of cost, quality and "
                f"capacity; a menu can be solved for up to {MOST_TYPES:,}"
            )
        updates = menus.solve(types, ratio, returns, screening)
    return updates, menus.payments(types, updates) if screening else types.cost * updates
