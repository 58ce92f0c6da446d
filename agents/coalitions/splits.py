"""The splits of all the players into coalitions that are worth the most in all."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from ..base import Booleans, Floats, Integers

_TIE = 1e-9


def best_splits(groups: Booleans, worths: Floats) -> list[Integers]:
    """The best split, then the best of those with fewer parts, and so on while there is one.

    A split is its places among the `groups`, and all other players are alone. Only groups that are
    worth more than 0 can form.
    """
    places = np.flatnonzero((worths > _TIE * np.abs(worths).max(initial=0)) & (groups.sum(1) > 1))
    if not len(places):
        return [places]
    members, saved = groups[places], groups[places].sum(axis=1) - 1
    found, fewer = [], 0
    while True:
        solved = milp(
            -1e3 * worths[places] / worths[places].max(),  # HiGHS stops within 1e-6 of the best
            constraints=[LinearConstraint(members.T, ub=1), LinearConstraint(saved, lb=fewer)],
            integrality=1,
            bounds=Bounds(0, 1),
            options={"mip_rel_gap": 0},
        )
        if solved.x is None:
            return found
        found.append(places[solved.x > 0.5])
        fewer = int(saved[solved.x > 0.5].sum()) + 1
