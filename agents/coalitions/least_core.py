"""Dividing a coalition's worth so that no part of it would rather leave, or as little as can be."""

import numpy as np
from scipy.optimize import linprog, nnls

from ..base import Booleans, Floats

_SLACK = 1e-9
"""As a part of the largest worth. The least core is often one point, which rounding could miss."""


def nearest_in_least_core(
    groups: Booleans, worths: Floats, whole: float, target: Floats
) -> tuple[Floats, float]:
    """Shares of `whole`, and the most by which any of the `groups` gets less than its worth.

    No share is below 0, unless `whole` is. The shortfall is the least that can be, or 0 where the
    core is not empty (Maschler, Peleg and Shapley, 1979). Among all such shares, these have the
    least sum of squared distances from `target`.
    """
    players, sizes = len(target), groups.sum(axis=1)
    is_part = (sizes > 1) & (sizes < players)
    unit = float(np.abs(np.concatenate([worths[is_part], target, [whole]])).max()) or 1.0
    parts, claims, floor = (
        groups[is_part].astype(float),
        worths[is_part] / unit,
        min(whole / players, 0),
    )
    shortfall = _least_shortfall(parts, claims, whole / unit, floor / unit)
    start = (target + (whole - target.sum()) / players) / unit
    rows = np.vstack([parts, np.eye(players)])
    needs = np.concatenate([claims - shortfall, np.full(players, floor / unit)]) - rows @ start
    # With centred rows, the shortest move keeps the sum.
    move = _shortest(rows - rows.mean(axis=1, keepdims=True), needs - _SLACK)
    return np.maximum((start + move) * unit, floor), shortfall * unit


def _least_shortfall(parts: Floats, claims: Floats, whole: float, floor: float) -> float:
    players = parts.shape[1]
    if not len(parts):
        return 0.0
    found = linprog(
        np.eye(players + 1)[-1],
        A_ub=-np.hstack([parts, np.ones((len(parts), 1))]),
        b_ub=-claims,
        A_eq=[[1.0] * players + [0.0]],
        b_eq=[whole],
        bounds=[(floor, None)] * players + [(0, None)],
        options={"primal_feasibility_tolerance": _SLACK / 10},
    )
    return max(float(found.x[-1]), 0.0)


def _shortest(rows: Floats, needs: Floats) -> Floats:
    """The shortest x with rows·x ≥ needs, by Lawson and Hanson's least distance programming."""
    stacked, aim = np.vstack([rows.T, needs]), np.eye(rows.shape[1] + 1)[-1]
    residual = stacked @ nnls(stacked, aim, maxiter=50 * len(aim) + 3 * len(rows))[0] - aim
    return -residual[:-1] / residual[-1]
