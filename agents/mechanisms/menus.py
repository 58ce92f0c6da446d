"""The server's cheapest menu of contracts for a set of types (Yang, Cui and Cheung).

It minimises α1·E + α2·Σ N·p, with the model error E = (Σ γ·N·r^ρ)^(−1/2).
"""

from dataclasses import dataclass

import numpy as np

from ..base import Floats

_HALVINGS = 50
_SMALLEST = 1e-14


@dataclass(frozen=True)
class Types:
    """Kinds of device. Every array has one entry per type."""

    cost: Floats
    """θ, per local update."""
    quality: Floats
    """γ, what one of the type's updates counts for."""
    capacity: Floats
    count: Floats
    """N, how many devices are of the type."""


def closed_form(types: Types, weight_ratio: float) -> Floats | None:
    """Theorem 1, for ρ = 1: buy only from the type that is both the cheapest and the best.

    `weight_ratio` is α1/α2. None if there is no such type, or its capacity is too small.
    """
    cost, quality = types.cost.min(), types.quality.max()
    best = (types.cost == cost) & (types.quality == quality)
    if not best.any():
        return None
    updates = (weight_ratio * quality / (2 * cost)) ** (2 / 3) / (quality * types.count[best].sum())
    return updates * best if updates <= types.capacity[best].min() else None


def solve(types: Types, weight_ratio: float, returns: float, screening: bool) -> Floats:
    """Each type's updates in the convex program, with the IC constraints if `screening`.

    For a price μ on effective updates S = Σ γ·N·r^ρ, the cheapest supply is found exactly. The
    optimum has μ = (α1/α2) / (2·S^1.5), so μ is bisected. Where the supply jumps at that price,
    the two sides are mixed, which is optimal because the program is convex.
    """

    def supply(log_price: float) -> tuple[Floats, float]:
        updates = _supply(types, np.exp(log_price), returns, screening)
        return updates, float(types.quality * types.count @ updates**returns)

    def demand(log_price: float) -> float:
        return (weight_ratio / (2 * np.exp(log_price))) ** (2 / 3)

    low, high = -120.0, 120.0
    for _ in range(_HALVINGS + 2):
        middle = (low + high) / 2
        low, high = (middle, high) if supply(middle)[1] < demand(middle) else (low, middle)
    (less, little), (more, much) = supply(low), supply(high)
    share = np.clip((demand(high) - little) / (much - little), 0, 1) if much > little else 0
    return np.minimum(less + share * (more - less), types.capacity)


def payments(types: Types, updates: Floats) -> Floats:
    """The least that makes each type take its own item: its cost, and a rent for not posing as
    a dearer one. p = θ_i·r + Σ_{l>i} (θ_l − θ_{l−1})·max_k r_lk."""
    costs, level = np.unique(types.cost, return_inverse=True)
    largest = np.zeros(len(costs))
    np.maximum.at(largest, level, updates)
    rents = np.append(np.cumsum((np.diff(costs) * largest[1:])[::-1])[::-1], 0)
    return types.cost * updates + rents[level]


def _supply(types: Types, price: float, returns: float, screening: bool) -> Floats:
    """The updates that minimise the payments less `price` times the effective updates."""
    worth = price * types.quality * returns
    with np.errstate(over="ignore"):
        ratio = worth / types.cost
        free = ratio ** (1 / (1 - returns)) if returns < 1 else np.where(ratio > 1, np.inf, 0)
    free = np.minimum(free, types.capacity)
    if not screening:
        return free
    # IC holds exactly when no type works more than any cheaper type. So there is a falling chain
    # of ceilings, one per cost, and each type lies between its own and the next.
    level = np.unique(types.cost, return_inverse=True)[1]
    ceilings = np.append(_ceilings(types, level, worth, returns), 0)
    return np.clip(free, ceilings[level + 1], ceilings[level])


def _ceilings(types: Types, level: np.ndarray, worth: Floats, returns: float) -> Floats:
    """Isotonic minimisation by bisecting all the ceilings at once.

    Among ceilings that share an interval, those above its middle are the leading ones whose
    slopes there have the lowest sum.
    """
    costs, levels = np.unique(types.cost), level.max() + 1
    rent = np.append(0, np.diff(costs) * np.cumsum(np.bincount(level, types.count))[:-1])
    limit = np.full(levels + 1, types.capacity.max())
    np.minimum.at(limit, level + 1, types.capacity)
    limit = np.minimum.accumulate(limit)[:-1]
    below, places = np.minimum(level + 1, levels - 1), np.arange(levels)

    def slope(updates: Floats) -> Floats:
        return types.count * (types.cost - worth * updates ** (returns - 1))

    low, high = np.full(levels, _SMALLEST), np.full(levels, 2 * types.capacity.max() + 1)
    for _ in range(_HALVINGS):
        middle = np.sqrt(low * high)
        held_down = np.minimum(slope(middle[level]), 0) * (middle[level] < types.capacity)
        pushed_up = np.maximum(slope(middle[below]), 0)
        slopes = rent + np.bincount(level, held_down)
        slopes[1:] += np.bincount(level, pushed_up)[:-1]
        first = np.append(True, middle[1:] != middle[:-1])
        starts, block = np.flatnonzero(first), np.cumsum(first) - 1
        sums = np.cumsum(slopes)
        sums = np.where(middle < limit, sums - (sums - slopes)[starts][block], np.inf)
        lowest = np.minimum.reduceat(sums, starts)[block]
        ends = np.minimum.reduceat(np.where(sums == lowest, places, levels), starts)[block]
        above = (lowest < 0) & (places <= ends)
        low, high = np.where(above, middle, low), np.where(above, high, middle)
    return np.minimum(high, limit) * (low > _SMALLEST)
