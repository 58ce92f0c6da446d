"""The planner's best where it matters whose samples are given, or who tests on what."""

from collections.abc import Callable, Iterable

import numpy as np

from .. import search
from ..base import Floats, Totals
from ..game.actions import Actions
from ..game.game import Game
from ..game.options import STAY_OUT

MOST_DEVICES = 256
_MOST_PASSES = 100
_POINTS = 48
_WORTH_A_PASS = 1e-9


def best_plan(game: Game, starts: Iterable[Floats]) -> tuple[Actions, float]:
    """The choices with the highest welfare that was found, by the belief, and that welfare.

    Whoever joins gets the model, and one that gives nothing stays out if it likes that better.
    From each start, one device's contribution at a time is made the best for all. Welfare need not
    be concave, so a better plan can exist.
    """
    first = game.in_modes(np.maximum(game.mode, 0))
    ends = [_climb(first, np.clip(start, 0, game.truth.capacity)) for start in starts]
    return max(ends, key=lambda end: end[1])


def welfare_of(game: Game, plans: Floats) -> Floats:
    """The expected welfare of contributions [plans, devices]."""
    totals = game.context.belief.totals_of(game.truth, _as_choices(plans))
    return _welfare(game, plans, {name: each[:, None] for name, each in totals.items()})


def _climb(game: Game, start: Floats) -> tuple[Actions, float]:
    plan, welfare = start.copy(), float(welfare_of(game, start[None])[0])
    for _ in range(_MOST_PASSES):
        before, earlier = welfare, plan.copy()
        for row in range(len(plan)):
            tries = [(each, *_best_for_all(each, plan, row)) for each in _in_its_modes(game, row)]
            game, plan[row], welfare = max(tries, key=lambda each: each[2])
        if welfare - before <= _WORTH_A_PASS * abs(welfare):
            break
        plan, welfare = _further(game, plan, plan - earlier)
    return Actions.of(plan, game.mode), welfare


def _in_its_modes(game: Game, row: int) -> list[Game]:
    """The game with one device in each of its modes. Forgeries come last, so they win no tie."""
    modes = game.truth.modes.take(np.array([row]))
    forges = modes.table.forges[modes.entry[: modes.count[0], 0]]
    is_row, numbers = np.arange(len(game.truth)) == row, np.argsort(forges, kind="stable")
    return [game.in_modes(np.where(is_row, number, game.mode)) for number in numbers]


def _best_for_all(game: Game, plan: Floats, row: int) -> tuple[float, float]:
    """One device's contribution with the highest welfare, and that welfare."""
    varying, most = _varying(game, plan, row), game.truth.capacity[row : row + 1]
    kinks = [plan[row], game.truth.most_in_time[row]]
    best, value = search.maximise(lambda _: varying, 0 * most, most, kinks, _POINTS)
    return float(best[0]), float(value[0])


def _further(game: Game, plan: Floats, step: Floats) -> tuple[Floats, float]:
    """Work passes only slowly from one device to a cheaper one, so go on the way that it went."""
    plans = np.clip(
        plan + np.append(0, 2.0 ** np.arange(12))[:, None] * step, 0, game.truth.capacity
    )
    welfare = welfare_of(game, plans)
    return plans[welfare.argmax()], float(welfare.max())


def _varying(game: Game, plan: Floats, row: int) -> Callable[[Floats], Floats]:
    """Welfare as a function of one device's contribution."""
    belief, is_row = game.context.belief, np.arange(len(plan)) == row
    own = game.truth.take(np.array([row]))
    others = belief.totals_of(game.truth, _as_choices(np.where(is_row, 0.0, plan)))

    def welfare(tries: Floats) -> Floats:
        given = tries.reshape(-1, 1)
        added = belief.totals_of(own, _as_choices(given))
        totals = {name: others[name] + each[:, None] for name, each in added.items()}
        return _welfare(game, np.where(is_row, given, plan), totals).reshape(tries.shape)

    return welfare


def _welfare(game: Game, plans: Floats, totals: Totals) -> Floats:
    common, accuracy = game.context.belief.accuracies(totals, game.truth)
    collected = game.truth.collected(plans)
    joined = game.utility(game.enjoyed(accuracy, collected, accuracy), 0.0, collected)
    utility = np.where(plans > 0, joined, np.maximum(joined, game.truth.utility_alone))
    waiting = game.context.cost_of_time(game.truth, plans)
    return utility.sum(axis=1) + game.context.server_value(common[:, 0]) - waiting


def _as_choices(plans: Floats) -> Floats:
    """A device that gives nothing takes no part in training."""
    return np.where(plans > 0, plans, STAY_OUT)
