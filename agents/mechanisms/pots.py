"""A pot of money that is shared out in every round. Every device that joins gets the model."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from ..base import Floats, MarketError, Numbers, Totals
from ..devices.profiles import Profiles
from ..game.mechanism import Context, Mechanism, Ranges, Terms, spending_range
from ..game.options import Menu, Options
from ..solvers.stackelberg import MOST_DEVICES, Leader, keeps_rules_of

_LARGEST_POT = 1e15


class _Pot(Mechanism):
    """The size of the pot, whatever it is shared by."""

    columns: ClassVar[tuple[str, ...]] = ("pot",)

    pot: Annotated[float, Field(ge=0, le=_LARGEST_POT)] | Literal["stackelberg"] = "stackelberg"

    def parameter_ranges(self, worth: float, samples: float) -> Ranges:
        return {"pot": spending_range(worth)}

    def check(self, reports: Profiles) -> None:
        if self.pot == "stackelberg" and len(reports) > MOST_DEVICES:
            raise MarketError(f"pot = 'stackelberg' takes up to {MOST_DEVICES:,} devices")

    def post(self, reports: Profiles, context: Context) -> Terms:
        if self.pot == "stackelberg":
            return {"pot": _best_pot(self, reports, context)}
        return {"pot": self.pot}


class SharedPot(_Pot):
    """After Zhan et al. (2020): pot·m / M.

    Or by privacy budget, after Hu and Gong (2020): a device gives its capacity, for pot·ρ / Σρ.
    """

    elementwise_terms: ClassVar[bool] = True

    by: Literal["samples", "rho"] = "samples"

    @property
    def fixed_menu(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        """By privacy budget, the only amount on offer is a device's capacity."""
        return self.by == "rho"

    def check(self, reports: Profiles) -> None:
        super().check(reports)
        if self.by == "rho" and (lacks := reports.modes.lacks_rho).any():
            raise MarketError(
                f"by = 'rho' needs modes that each have a rho, which device "
                f"{reports.device[lacks.argmax()]} lacks; it would spend an infinite one"
            )

    def options(self, terms: Terms, own: Profiles) -> Options:
        if self.by == "rho":
            return Menu(np.where(own.capacity > 0, own.capacity, np.nan)[None])
        return super().options(terms, own)

    def summands(self, terms: Terms, own: Profiles, contribution: Floats) -> Totals:
        return {"rho": own.rho * (contribution > 0)} if self.by == "rho" else {}

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        if self.by == "rho":
            pay = terms["pot"] * own.rho / np.maximum(totals["rho"], own.rho)
            return accuracy, pay * (contribution > 0)
        return accuracy, terms["pot"] * contribution / np.maximum(totals["contribution"], 1)


class PayByValue(_Pot):
    """The pot is shared by the positive values. If there is none, the server keeps it."""

    needs_values: ClassVar[bool] = True
    elementwise_terms: ClassVar[bool] = True

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        total = np.where(totals["value"] > 0, totals["value"], 1)
        return accuracy, terms["pot"] * np.maximum(own.value, 0) / total


def _best_pot(mechanism: _Pot, reports: Profiles, context: Context) -> float:
    """No pot is worth offering that is larger than the worth of the best model."""
    totals = np.linspace(0, reports.capacity.sum(), 33)
    most = np.clip(context.server_value(context.expected_accuracy(totals)).max(), 0, _LARGEST_POT)
    is_batched = keeps_rules_of(SharedPot, mechanism) or keeps_rules_of(PayByValue, mechanism)
    leader = Leader(mechanism, "pot", reports, context, is_batched)
    first = np.append(0, most * np.geomspace(1e-6, 1, 25))
    spent = (lambda known: known.value * (known.total > 0)) if is_batched else None
    return leader.best(first, context.last_terms.get("pot"), spent=spent)
