"""The search for a good plan over several rounds, by rollouts, for some devices at once.

A plan has one step for each round. The search starts from plans with a shape: one step throughout,
one step and then another, and short cycles. Then it changes single rounds, and scales the amounts.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import permutations, product
from typing import Protocol

import numpy as np

from ..base import Floats, Totals
from ..game.actions import Action
from ..game.game import Game
from ..game.options import BEST_RESPONSE, STAY_OUT
from .misreports import first_best

MOST_HORIZON = 100
AMOUNT, MODE, LIE, NEWCOMER = range(4)
"""The entries of a step, along the last axis of any array of steps."""
_MOST_MODES, _MOST_SWITCHES = 8, 12
_PERIODS = (2, 3, 4, 6)
_SCALES = np.array([0.5, 0.7, 0.85, 0.95, 1.05, 1.15, 1.4, 2.0])


class Viewpoint(Protocol):
    """The part of a strategy's `Outlook` that the search needs."""

    @property
    def game(self) -> Game: ...
    @property
    def others(self) -> Totals: ...
    @property
    def last_choice(self) -> Floats: ...
    @property
    def rollouts(self) -> Callable[[Action], Floats]: ...
    @property
    def carries_over(self) -> bool: ...


class PlanSearch:
    """The best plan so far is `plan`, as [rounds, devices, 4], and its discounted sum `worth`."""

    def __init__(
        self,
        outlook: Viewpoint,
        horizon: int,
        discount: float,
        most: int,
        factors: Sequence[float] = (),
    ) -> None:
        """A batch has at most so many plans. A device may report these `factors` of its cost."""
        self._outlook, self._horizon, self._most = outlook, horizon, most
        self._weights = discount ** np.arange(horizon)
        self._main, self._steps = _steps(outlook, factors)
        self._may_return = bool(outlook.game.context.memory)
        self.plan = self._steps[:1].repeat(horizon, axis=0)
        self.worth = np.full(self.plan.shape[1], -np.inf)
        self.tried = 0
        """How many plans each device has tried."""

    def start(self) -> None:
        """Try the plans that have a shape."""
        constant = self._steps[:, None].repeat(self._horizon, axis=1)[: self._most]
        shaped = np.array(list(self._shaped())).reshape(-1, *self.plan.shape)
        self._try(np.concatenate([constant, _thinned(shaped, self._most - len(constant))]))

    def improve(self) -> None:
        """Try plans that are near the best, for as long as one is better."""
        for _ in range(6 if self._outlook.carries_over else 1):
            if not len(near := self._near()) or not self._try(near):
                return

    def go_on_from(self, other: "PlanSearch", device: int) -> None:
        """Start, for this search's one device, from the best plan of one of another's."""
        self.plan, self.worth = other.plan[:, [device]], other.worth[[device]]

    def first_step(self) -> Action:
        """What the best plan does now."""
        return as_action(self.plan[0])

    def _try(self, plans: Floats) -> bool:
        """Whether any device finds a better one among these. The earlier wins a tie."""
        worth = np.tensordot(self._outlook.rollouts(as_action(plans)), self._weights, (1, 0))
        worth, plans = np.vstack([self.worth, worth]), np.concatenate([self.plan[None], plans])
        best, devices = first_best(worth), np.arange(len(self.worth))
        self.plan, self.worth = plans[best, :, devices].swapaxes(0, 1), worth[best, devices]
        self.tried += len(plans) - 1
        return bool(best.any())

    def _shaped(self) -> Iterator[Floats]:
        """One step and then another, and cycles, each also as a newcomer where that is possible."""
        if not self._outlook.carries_over:
            return
        rounds = np.arange(self._horizon)
        switches = _thinned(rounds[1:], _MOST_SWITCHES)
        shapes = [(rounds >= at, rounds == 0) for at in switches]
        shapes += [(rounds % it == it - 1, rounds % it == 0) for it in _PERIODS if it < len(rounds)]
        pairs = list(permutations(self._main, 2))
        for returns, (first, second), (later, anew) in product(self._returns, pairs, shapes):
            plan = np.where(later[:, None, None], second, first)
            plan[anew, :, NEWCOMER] = returns
            yield plan
        for step, anew in product(self._main, (rounds == 0, rounds >= 0) * self._may_return):
            plan = step[None].repeat(self._horizon, axis=0)
            plan[anew, :, NEWCOMER] = 1
            yield plan

    def _near(self) -> Floats:
        """The best plan with its amounts scaled, or with one round changed."""
        scaled, changed = [], []
        named = self.plan[..., AMOUNT] > 0
        scales = () if self._outlook.game.mechanism.fixed_menu or not named.any() else _SCALES
        for scale in scales:
            scaled.append(plan := self.plan.copy())
            plan[..., AMOUNT] = np.where(named, scale * plan[..., AMOUNT], plan[..., AMOUNT])
        rounds = range(self._horizon) if self._outlook.carries_over else [self._horizon - 1]
        for at, step in product(rounds, self._steps if len(rounds) > 1 else self._steps[:1]):
            changed.append(plan := self.plan.copy())
            plan[at, :, :NEWCOMER] = step[:, :NEWCOMER]
        for at in rounds if self._may_return else ():
            changed.append(plan := self.plan.copy())
            plan[at, :, NEWCOMER] = 1 - plan[at, :, NEWCOMER]
        new = [it for it in (*scaled, *changed) if not np.array_equal(it, self.plan, True)]
        return _thinned(np.array(new), self._most)

    @property
    def _returns(self) -> tuple[int, ...]:
        return (0, 1) if self._may_return else (0,)


def as_action(steps: Floats, key: str = "cost") -> Action:
    """Steps [..., devices, 4] that lie about a `key`, as an action of arrays [..., devices]."""
    amount, mode, lie, newcomer = np.moveaxis(steps, -1, 0)
    return Action(amount, mode.astype(np.int64), {key: lie}, newcomer > 0)


def _steps(outlook: Viewpoint, factors: Sequence[float]) -> tuple[Floats, Floats]:
    """The steps [steps, devices, 4] that shapes are made of, and then all that are tried.

    The first are a best response, staying out, and the whole capacity in each mode.
    """
    game, truth = outlook.game, outlook.game.truth
    counts = truth.modes.count + np.zeros(len(truth))

    def step(amount: Floats | float, mode: int = 0, lie: float = np.nan) -> Floats:
        return np.stack(np.broadcast_arrays(amount, mode * (mode < counts), lie, 0.0), axis=-1)

    modes = range(min(game.most_modes, _MOST_MODES))
    main = [step(BEST_RESPONSE), step(STAY_OUT), *(step(truth.capacity, mode) for mode in modes)]
    more = []
    if not game.mechanism.fixed_menu:
        usual = np.maximum(outlook.last_choice, game.best_choice(outlook.others)[0].amount)
        usual = np.where(usual > 0, usual, np.maximum(truth.local_optimum, truth.capacity / 4))
        amounts = [np.ceil(np.minimum(part * usual, truth.capacity)) for part in (0.5, 1, 2)]
        more = [step(0.0), *(step(*each) for each in product(amounts, modes))]
    more += [step(BEST_RESPONSE, lie=factor) for factor in factors]
    more += [step(truth.capacity, lie=factor) for factor in factors if outlook.carries_over]
    distinct = {each.tobytes(): each for each in (*main, *more)}
    return np.array(main), np.array(list(distinct.values()))


def _thinned(items: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the items, evenly spread."""
    if len(items) <= most:
        return items
    return items[np.linspace(0, len(items) - 1, max(most, 0)).round().astype(np.int64)]
