"""The server's cheapest menu of contracts for a set of types (Yang, Cui and Cheung).

It minimises α1·E + α2·Σ N·p, with the model error E = (Σ γ·N·r^ρ)^(−1/2).
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from ..base import Floats, Integers
from .chain import Chain, wanted_updates

_LOG_PRICES = -120.0, 120.0
_BESIDE, _CLOSE = 1e-9, 1e-13
"""In the logarithm of a price: how far from a jump its sides are taken, and what counts as 0."""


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

    @cached_property
    def levels(self) -> tuple[Floats, Integers]:
        """The distinct costs in rising order, and each type's place among them."""
        return np.unique(self.cost, return_inverse=True)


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
    optimum has μ = (α1/α2) / (2·S^1.5). Where the supply jumps at that price, the two sides are
    mixed, which is optimal because the program is convex.
    """
    market = _Market(types, weight_ratio, returns, screening)
    low, high = market.around_the_jump() if returns == 1 else market.around_the_root()
    (less, little), (more, much) = market.supply(low), market.supply(high)
    wanted = np.exp(market.log_demand((low + high) / 2))
    share = np.clip((wanted - little) / (much - little), 0, 1) if much > little else 0
    return np.minimum(less + share * (more - less), types.capacity)


class _Market:
    """Supply and demand of effective updates, by the logarithm of their price."""

    def __init__(self, types: Types, weight_ratio: float, returns: float, screening: bool) -> None:
        self._types, self._ratio, self._returns = types, weight_ratio, returns
        self._chain = Chain(*types.levels, types.count, types.capacity) if screening else None
        self._known: dict[float, tuple[Floats, float]] = {}

    def supply(self, log_price: float) -> tuple[Floats, float]:
        """The updates that minimise the payments less the price of S, and that S."""
        if log_price not in self._known:
            types, returns = self._types, self._returns
            worth = math.exp(log_price) * types.quality * returns
            free = np.minimum(wanted_updates(worth / types.cost, returns), types.capacity)
            updates = self._chain.held(free, worth, returns) if self._chain else free
            self._known[log_price] = updates, float(types.quality * types.count @ updates**returns)
        return self._known[log_price]

    def log_demand(self, log_price: float) -> float:
        """The logarithm of the S for which this is the server's price."""
        return 2 / 3 * (math.log(self._ratio / 2) - log_price)

    def around_the_root(self) -> tuple[float, float]:
        """For ρ < 1, where the supply has no jump: prices on both sides of the optimum's."""
        types, excesses = self._types, {}

        def excess(log_price: float) -> float:
            log_supply = math.log(max(self.supply(log_price)[1], 1e-300))
            excesses[log_price] = found = log_supply - self.log_demand(log_price)
            return found if abs(found) > _CLOSE else 0.0

        # Where no capacity binds, the excess rises at its steepest. It never rises by under 2/3.
        first = math.log((types.cost / types.quality).min() / self._returns)
        near = first - excess(first) / (2 / 3 + self._returns / (1 - self._returns))
        near = float(np.clip(near, *_LOG_PRICES))
        far = float(np.clip(near - 1.6 * excess(near), *_LOG_PRICES))
        if excess(near) * excess(far) < 0:
            brentq(excess, near, far, xtol=_CLOSE, maxiter=500)
        root = min(excesses, key=lambda each: abs(excesses[each]))
        low = max((each for each in excesses if excesses[each] <= _CLOSE), default=root)
        return low, min((each for each in excesses if excesses[each] >= -_CLOSE), default=root)

    def around_the_jump(self) -> tuple[float, float]:
        """For ρ = 1, where the supply is a staircase: prices beside the step nearest the optimum.

        Two supplies are equally good at one price. Any step between them shows at that price.
        """
        types = self._types
        (less, little), (more, much) = (0 * types.cost, 0.0), self.supply(_LOG_PRICES[1])
        while much > little:
            paid = [payments(types, it) if self._chain else types.cost * it for it in (less, more)]
            log_price = math.log(types.count @ (paid[1] - paid[0]) / (much - little))
            updates, supplied = self.supply(log_price)
            if not little < supplied < much:
                return log_price - _BESIDE, log_price + _BESIDE
            if math.log(supplied) < self.log_demand(log_price):
                less, little = updates, supplied
            else:
                more, much = updates, supplied
        return _LOG_PRICES


def payments(types: Types, updates: Floats) -> Floats:
    """The least that makes each type take its own item: its cost, and a rent for not posing as
    a dearer one. p = θ_i·r + Σ_{l>i} (θ_l − θ_{l−1})·max_k r_lk."""
    costs, level = types.levels
    largest = np.zeros(len(costs))
    np.maximum.at(largest, level, updates)
    rents = np.append(np.cumsum((np.diff(costs) * largest[1:])[::-1])[::-1], 0)
    return types.cost * updates + rents[level]
