"""Fines in place of rewards. Every device that joins gets the model."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from ..base import Floats, Numbers, Totals
from ..devices.profiles import Profiles
from ..game.mechanism import Context, Mechanism, Ranges, Terms
from ..game.options import Options, Range

_STRICTEST = 2 - 1e-6


class Penalty(Mechanism):
    """The first stage of FACT (Bornstein et al., 2024): a fine for leaving the local optimum.

    With all devices at m°, let G = φ(A) − φ(ā) and d = c − ∂φ(A)/∂m. Then λ = d² / (2(2 − α)G),
    and the fine is λ·(d/2λ + m° − m)². A device with G ≤ 0 stays out.
    """

    elementwise_terms: ClassVar[bool] = True

    alpha: float = Field(default=_STRICTEST, ge=0, lt=2)

    def parameter_ranges(self, worth: float, samples: float) -> Ranges:
        return {"alpha": (0, _STRICTEST)}

    def post(self, reports: Profiles, context: Context) -> Terms:
        optimum, belief = reports.local_optimum, context.belief
        added = belief.added(reports, optimum)
        others = {
            name: total - added[name] for name, total in belief.totals_of(reports, optimum).items()
        }

        def worth(own: Floats) -> Floats:
            return reports.payoff(belief.joining(reports, own, others)[1])

        step = 1e-4 * max(optimum.sum(), 1)
        less = optimum - step if belief.goes_by_total else np.maximum(optimum - step, 0)
        slope = (worth(optimum + step) - worth(less)) / (optimum + step - less)
        exponent = reports.cost_exponent
        gap = reports.cost * exponent * np.maximum(optimum, 1) ** (exponent - 1) - slope
        gain = worth(optimum) - reports.payoff(reports.accuracy_alone)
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
