"""What a device would gain by reporting another cost."""

from collections.abc import Sequence

import numpy as np

from ..base import Floats
from ..game.game import Game, take_totals
from .stackelberg import post

FACTORS = (1.0, 1.1, 0.9, 1.25, 0.8, 1.5, 2 / 3, 2.0, 0.5, 3.0, 1 / 3, 5.0, 0.2)
"""Multiples of the true cost, from the mildest lie to the boldest."""


def utility_of_reports(game: Game, choice: Floats, row: int, factors: Sequence[float]) -> Floats:
    """The utility of one device's best response after each report.

    The server posts again each time. The others keep their reports, and their choices as far as
    the new terms allow. `game` has them in their modes.
    """
    return np.array([utility_after(after_report(game, row, each), choice, row) for each in factors])


def after_report(game: Game, row: int, factor: float) -> Game:
    """The game that the server would post if one device reported this multiple of its cost."""
    cost = game.reports.cost.copy()
    cost[row] = factor * game.truth.cost[row]
    return post(game.mechanism, game.context, game.truth, game.reports.with_cost(cost))


def utility_after(lied: Game, choice: Floats, row: int) -> float:
    """The utility of that device's best response to the others' choices."""
    rows = np.array([row])
    allowed = lied.options_within(np.maximum(lied.truth.capacity, choice))  # fakers claim more
    others = take_totals(lied.others(allowed.nearest(choice)), rows)
    return float(lied.take(rows).best_choice(others)[1][0])


def first_best(utility: Floats) -> np.ndarray:
    """The place of the first report that is the best to within rounding, along the first axis."""
    best = utility.max(axis=0)
    return (utility >= best - 1e-12 * np.maximum(np.abs(best), 1)).argmax(axis=0)
