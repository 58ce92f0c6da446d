"""The best that a planner could do, who gives everyone the model and orders the cheapest data."""

import numpy as np

from .. import search
from ..base import Floats
from ..devices.profiles import Profiles
from ..game.mechanism import Context


def best_welfare(truth: Profiles, context: Context) -> float:
    """The largest Σφ(A) + φ_C(A) − cost over whole totals, by the belief about A.

    Joining costs are left out, and a concave cost counts at its average over the full capacity.
    With either, this is an upper bound.
    """
    samples, spent = _supply_curve(truth)
    payoff = truth.payoff
    scales = np.bincount(payoff.kind, payoff.scale, len(payoff.kinds))

    def welfare(total: Floats) -> Floats:
        accuracy = context.expected_accuracy(total)
        worth = sum(
            scale * kind.value(accuracy) for scale, kind in zip(scales, payoff.kinds, strict=True)
        )
        return worth + context.server_value(accuracy) - np.interp(total, samples, spent)

    return float(search.maximise(lambda _: welfare, np.zeros(1), samples[-1:], (), 512)[1][0])


def _supply_curve(truth: Profiles) -> tuple[Floats, Floats]:
    """Totals, and their least cost. A convex cost is cut into short straight pieces."""
    convex = truth.cost_exponent > 1
    pieces = int(np.clip(4e6 // len(truth), 4, 4000)) if convex.any() else 1
    growing = np.maximum(truth.capacity, 1) ** np.linspace(0, 1, pieces)[:, None]
    knots = np.minimum(
        np.maximum(np.rint(growing), np.arange(1, pieces + 1)[:, None]), truth.capacity
    )
    knots = np.vstack([0 * truth.capacity, np.where(convex, knots, truth.capacity)])
    lengths, costs = np.diff(knots, axis=0).ravel(), np.diff(truth.cost_of(knots), axis=0).ravel()
    lengths, costs = lengths[lengths > 0], costs[lengths > 0]
    order = np.argsort(costs / lengths)
    return np.append(0, np.cumsum(lengths[order])), np.append(0, np.cumsum(costs[order]))
