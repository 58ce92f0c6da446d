"""A pot of money that is shared out in every round. Every device that joins gets the model."""

from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from ..base import Floats, MarketError, Numbers
from ..devices.profiles import Profiles
from ..game.game import Game
from ..game.mechanism import Context, Mechanism, Terms, Totals
from ..game.one_term import at_once, choices_at_rest, keeps_rules_of
from ..game.stackelberg import MOST_DEVICES, expected_server_utility, try_values
from ..game.zooming import Tries, beside_peaks, best_value

_LARGEST_POT = 1e15


class SharedPot(Mechanism):
    """After Zhan et al. (2020): pot·m / M."""

    columns: ClassVar[tuple[str, ...]] = ("pot",)

    pot: Annotated[float, Field(ge=0, le=_LARGEST_POT)] | Literal["stackelberg"] = "stackelberg"

    def check(self, reports: Profiles) -> None:
        if self.pot == "stackelberg" and len(reports) > MOST_DEVICES:
            raise MarketError(f"pot = 'stackelberg' takes up to {MOST_DEVICES:,} devices")

    def post(self, reports: Profiles, context: Context) -> Terms:
        if self.pot == "stackelberg":
            return {"pot": _best_pot(self, reports, context)}
        return {"pot": self.pot}

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        return accuracy, terms["pot"] * contribution / np.maximum(totals["contribution"], 1)


class PayByValue(SharedPot):
    """The pot is shared by the positive values. If there is none, the server keeps it."""

    needs_values: ClassVar[bool] = True

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        total = np.where(totals["value"] > 0, totals["value"], 1)
        return accuracy, terms["pot"] * np.maximum(own.value, 0) / total


def _best_pot(mechanism: SharedPot, reports: Profiles, context: Context) -> float:
    """No pot is worth offering that is larger than the worth of the best model."""
    totals = np.linspace(0, reports.capacity.sum(), 33)
    most = np.clip(context.server_value(context.expected_accuracy(totals)).max(), 0, _LARGEST_POT)
    if keeps_rules_of(SharedPot, mechanism) or keeps_rules_of(PayByValue, mechanism):
        attempt, together = partial(_try_pots, mechanism, reports, context), at_once(reports)
    else:
        attempt, together = partial(try_values, mechanism, "pot", reports, context), 1
    first = np.append(0, most * np.geomspace(1e-6, 1, 25))
    return best_value(attempt, first, beside_peaks, together, context.last_terms.get("pot"))


def _try_pots(mechanism: SharedPot, reports: Profiles, context: Context, pots: Floats) -> Tries:
    choices = choices_at_rest(mechanism, "pot", reports, context, pots)
    utilities = [
        expected_server_utility(Game(mechanism, context, {"pot": pot}, reports, reports), choice)
        for pot, choice in zip(pots, choices, strict=True)
    ]
    return Tries(pots, np.array(utilities), np.maximum(choices, 0).sum(axis=1))
