"""RealFM (Bornstein et al.): better models, and money, for data beyond the local optimum."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from ..base import Floats, MarketError, Numbers, Totals
from ..beliefs.expectation import as_expectation
from ..devices.profiles import Profiles
from ..game.mechanism import Context, Mechanism, Ranges, Terms
from ..search import first_true


class RealFM(Mechanism):
    """For x = m − m° > 0, accuracy min(ā + γ, A) and payment r·x. Nothing otherwise.

    The rate is r = (1 − p)·φ_C(A) / M. The shaping γ is the rise in accuracy whose second-order
    payoff is g = max(c − r + ε, 0)·x, which repays the cost that the money leaves open.
    """

    columns: ClassVar[tuple[str, ...]] = ("rate",)
    elementwise_terms: ClassVar[bool] = True

    profit_margin: float = Field(default=1.0, gt=0, le=1)
    """p: the part of the model's value that the server keeps."""
    epsilon: float = Field(default=1e-9, gt=0)
    """ε: the surplus that each extra sample earns."""
    payment: Literal["continuous", "paper"] = "continuous"
    """`paper` restarts the payment from zero at m*, where the shaped accuracy reaches A."""
    rate_forecast: Literal["exact", "last_round"] = "exact"
    """Whether devices can work out the rate, or expect the last one (0 at first)."""

    deliver: bool = False
    """Whether each device gets a real network, and enjoys its measured accuracy."""

    def parameter_ranges(self, worth: float, samples: float) -> Ranges:
        return {"profit_margin": (0.5, 1)}

    def check(self, reports: Profiles) -> None:
        flat = reports.payoff.slope(reports.accuracy_alone) <= 0
        if flat.any():
            raise MarketError(
                f"realfm rewards with accuracy, which is worth nothing to device "
                f"{reports.device[flat.argmax()]}; give it a payoff other than 'none' and a "
                "payoff_scale above 0"
            )

    def post(self, reports: Profiles, context: Context) -> Terms:
        return {"server_value": context.server_value, "expected": context.expected_accuracy}

    def forecast(self, terms: Terms, context: Context) -> Terms:
        if self.rate_forecast == "exact":
            return terms
        return {**terms, "rate": context.history[-1].get("rate", 0.0) if context.history else 0.0}

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        rate = self._rate(terms, totals["contribution"], totals.get("accuracy", accuracy))
        extra = np.maximum(contribution - own.local_optimum, 0)
        shaped = self._shaping(own)
        promised = shaped(extra, rate)
        paid_for = extra
        if self.payment == "paper":
            # m* by bisection, on the believed curve shifted to pass through A.
            belief = as_expectation(terms["expected"])
            added, totals = belief.added(own, contribution), belief.completed(totals)
            others = {name: totals[name] - each for name, each in added.items()}
            shift = accuracy - belief.accuracies(totals, own, contribution)[1]
            base = contribution - extra
            low, high = 0 * promised, extra + 0 * promised
            for _ in range(50):
                middle = (low + high) / 2
                expected = belief.joining(own, base + middle, others)[1]
                reached = shaped(middle, rate) >= expected + shift
                low, high = np.where(reached, low, middle), np.where(reached, middle, high)
            paid_for = np.where(promised > accuracy, extra - high, extra)
        return np.minimum(promised, accuracy) * (extra > 0), rate * paid_for

    def breakpoints(self, terms: Terms, own: Profiles, others: Totals) -> Sequence[Numbers]:
        shaped, base = self._shaping(own), others["contribution"] + own.local_optimum
        belief = as_expectation(terms["expected"])

        def expected(extra: Floats) -> tuple[Floats, Numbers]:
            """The model's accuracy for the device, and the rate."""
            common, accuracy = belief.joining(own, own.local_optimum + extra, others)
            return accuracy, self._rate(terms, base + extra, common)

        def reaches_model(extra: Floats) -> np.ndarray:
            accuracy, rate = expected(extra)
            return shaped(extra, rate) > accuracy

        def money_falls_short(extra: Floats) -> np.ndarray:
            return own.cost_of(own.local_optimum + extra) - sunk > expected(extra)[1] * extra

        def beats_own_data(extra: Floats) -> np.ndarray:
            return shaped(extra, expected(extra)[1]) >= own.curve(own.local_optimum + extra)

        room, sunk = own.capacity - own.local_optimum, own.cost_of(own.local_optimum)
        capped = first_true(reaches_model, np.minimum(room, 1), room)
        extras = [capped - 1, capped]
        # Money makes a hill of its own while it covers the cost, and another while the shaping is
        # so weak that the device prefers its own model.
        if self.profit_margin < 1:
            for hill_ends in (money_falls_short, beats_own_data):
                end = first_true(hill_ends, np.minimum(room, 1), room)
                extras += [end / 2, end]
        return [own.local_optimum, *(own.local_optimum + extra for extra in extras)]

    def figures(self, terms: Terms, totals: Totals, accuracy: float, paid: float) -> Terms:
        return {"rate": float(self._rate(terms, totals["contribution"], accuracy))}

    def _rate(self, terms: Terms, total: Numbers, accuracy: Numbers) -> Numbers:
        if "rate" in terms or self.profit_margin == 1:
            return terms.get("rate", 0.0)
        pot = (1 - self.profit_margin) * terms["server_value"](accuracy)
        return pot * (total > 0) / np.maximum(total, 1e-12)

    def _shaping(self, own: Profiles) -> Callable[[Floats, Numbers], Floats]:
        """ā + γ as a function of x and r, in a form of Eq. 10 that has no cancellation."""
        slope = own.payoff.slope(own.accuracy_alone)
        bend = 2 * own.payoff.curvature(own.accuracy_alone)
        curved, sunk = bend.any(), own.cost_of(own.local_optimum)

        def shaped(extra: Floats, rate: Numbers) -> Floats:
            if own.linear_costs:
                gain = np.maximum(own.cost - rate + self.epsilon, 0) * extra
            else:
                cost = own.cost_of(own.local_optimum + extra) - sunk
                gain = np.maximum(cost + (self.epsilon - rate) * extra, 0)
            if not curved:
                return own.accuracy_alone + gain / slope
            root = np.sqrt(np.maximum(slope * slope + bend * gain, 0))
            return own.accuracy_alone + 2 * gain / (slope + root)

        return shaped
