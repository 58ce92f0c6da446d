"""The planner's best where it matters whose samples are given, or who tests on what."""

from collections.abc import Callable, Iterable

import numpy as np

from .. import search
from ..base import Floats, Integers
from ..game.actions import Actions
from ..game.game import Game
from ..progress import tell
from .planned_welfare import at_totals, parts_of, totals_of, utilities, welfare_of
from .shadow_prices import Planned, by_shadow_prices, gains_at_prices

MOST_DEVICES = 10_000
_FEW_DEVICES = 16
"""So many get a search of their own in each pass."""
_MOST_PASSES, _MOST_STEPS, _MOST_ROUNDS = 100, 6, 12
_POINTS = 48
_WORTH_A_PASS = 1e-9
_MOST_NUMBERS = 2**20


def best_plan(game: Game, starts: Iterable[Floats]) -> Planned:
    """The choices with the highest welfare that was found, by the belief, and that welfare.

    From each start, one device's contribution at a time is made the best for all. With many
    devices, steps by shadow prices come first, and only those at the margin are then moved singly.
    Welfare need not be concave, so a better plan can exist.
    """
    modes = np.maximum(game.mode, 0)
    plans = [
        _planned(game, Actions(np.clip(each, 0, game.truth.capacity), modes)) for each in starts
    ]
    if len(game.truth) <= _FEW_DEVICES:
        return max((_climb(game, each, np.arange(len(modes))) for each in plans), key=_welfare)
    best = max((_stepped(game, each) for each in plans), key=_welfare)
    for number in range(_MOST_ROUNDS):
        tell(f"the planner's pass {number + 1}")
        before, best = best, _climb(game, best, _at_the_margin(game, best[0]), 1)
        if not _is_better(best, before):
            break
    return best


def _planned(game: Game, plan: Actions) -> Planned:
    return plan, float(welfare_of(game.in_modes(plan.mode), plan.amount[None])[0])


def _welfare(planned: Planned) -> float:
    return planned[1]


def _is_better(planned: Planned, other: Planned) -> bool:
    return planned[1] - other[1] > _WORTH_A_PASS * abs(planned[1])


def _stepped(game: Game, best: Planned) -> Planned:
    """The plan after steps by shadow prices, for as long as they help."""
    for _ in range(_MOST_STEPS):
        tell("the planner's steps")
        if not _is_better(step := by_shadow_prices(game, best[0]), best):
            break
        best = step
    return best


def _at_the_margin(game: Game, plan: Actions) -> Integers:
    """The rows that are nearest to moving, and where time costs, those that take longest."""
    rows = np.argsort(-gains_at_prices(game, plan), kind="stable")[:_FEW_DEVICES]
    if not game.context.time_cost:
        return rows
    seconds = game.truth.in_modes(plan.mode).upload_time(plan.amount)
    return np.union1d(rows, np.argsort(-seconds)[: _FEW_DEVICES // 2])


def _climb(game: Game, start: Planned, rows: Integers, passes: int = _MOST_PASSES) -> Planned:
    plan, welfare = start[0].copy(), start[1]
    for _ in range(passes):
        before = plan.copy(), welfare
        for row in rows.tolist():
            plan[row], welfare = _best_for_all(game.in_modes(plan.mode), plan.amount, row)
        if not _is_better((plan, welfare), before):
            break
        plan, welfare = _further(game, plan, plan.amount - before[0].amount)
    return plan, welfare


def _best_for_all(game: Game, plan: Floats, row: int) -> tuple[Actions, float]:
    """One device's choice with the highest welfare, and that welfare. A forgery wins no tie."""
    modes = game.truth.modes.take(np.array([row]))
    numbers = np.argsort(modes.table.forges[modes.entry[: modes.count[0], 0]], kind="stable")
    own = game.take(np.full(len(numbers), row)).in_modes(numbers)
    varying, most = _varying(game, plan, row, own), own.truth.capacity
    kinks = [plan[row], own.truth.most_in_time]
    best, value = search.maximise(varying, 0 * most, most, kinks, _POINTS)
    return Actions(best, numbers)[value.argmax()], float(value.max())


def _further(game: Game, plan: Actions, step: Floats) -> Planned:
    """Work passes only slowly from one device to a cheaper one, so go on the way that it went."""
    steps = np.append(0, 2.0 ** np.arange(12))[:, None] * step
    plans = np.clip(plan.amount + steps, 0, game.truth.capacity)
    welfare = welfare_of(game.in_modes(plan.mode), plans)
    return Actions(plans[welfare.argmax()], plan.mode), float(welfare.max())


def _varying(game: Game, plan: Floats, row: int, own: Game) -> search.Objective:
    """Welfare as a function of one device's contribution. `own` has it once in each mode."""
    belief, is_row = game.context.belief, np.arange(len(plan)) == row
    others = totals_of(game, np.where(is_row, 0.0, plan))
    waited_for = np.flatnonzero((plan > 0) | is_row)

    def in_modes(rows: search.Rows) -> Callable[[Floats], Floats]:
        device, is_own = own.take(rows), is_row[waited_for]

        def welfare(tries: Floats) -> Floats:
            totals = {name: others[name] + each for name, each in parts_of(device, tries).items()}
            found = utilities(device, tries, belief.accuracies(totals, device.truth, tries)[1])
            found += at_totals(game, plan, totals, ~is_row)
            if not game.context.time_cost:
                return found
            modes = np.where(is_own, device.mode[:, None], game.mode[waited_for])
            plans = np.where(is_own, tries[..., None], plan[waited_for])
            return found - game.context.cost_of_time(
                game.truth.take(waited_for).in_modes(modes), plans
            )

        size = max(_MOST_NUMBERS // (len(plan) * len(device.truth)), 1)
        return lambda tries: np.vstack(
            [welfare(tries[at : at + size]) for at in range(0, len(tries), size)]
        )

    return in_modes
