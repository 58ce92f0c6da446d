"""A planner's step that moves all the devices at once, by a price for each of the belief's totals.

The prices are the slopes of welfare at a plan, times one multiplier. Each device takes the amount
and the mode that are best at them, and the multiplier is searched for the highest welfare. Where
only the total matters, that orders the cheapest samples first.
"""

from dataclasses import replace

import numpy as np

from ..base import Floats, Integers
from ..game.actions import Actions
from ..game.game import Game
from .grid_refinement import Evaluations, halfway_around, refine
from .planned_welfare import at_totals, before_time, parts_of, totals_of, utilities

_MULTIPLIERS = np.linspace(-7, 7, 15)
"""The logarithms that are tried first."""
_MOST_ENTRIES, _FEWEST_AMOUNTS, _MOST_AMOUNTS = 2**18, 2, 12
_NUDGE, _TIE_BREAK = 1e-5, 1e-4
_ZOOMS, _ROUGH_ZOOMS, _WAITS, _WAIT_ZOOMS = 14, 2, 6, 3

Planned = tuple[Actions, float]
"""A plan, and its welfare."""


def by_shadow_prices(game: Game, plan: Actions) -> Planned:
    """The best plan at the prices of another. Where time costs, the wait is searched too."""
    slopes, truth = _slopes(game, plan), game.truth
    if not game.context.time_cost:
        return _Table(game, plan, slopes).best(_ZOOMS)
    longest = min(truth.upload_time(truth.capacity).max(), truth.deadline)

    def evaluate(parts: Floats) -> Evaluations:
        tables = (_Table(game, plan, slopes, part * longest) for part in parts)
        return Evaluations(parts, np.array([it.best(_ROUGH_ZOOMS)[1] for it in tables]), 0 * parts)

    def best(known: Evaluations) -> float:
        return float(known.value[known.utility.argmax()])

    first = evaluate(np.append(0, np.geomspace(1e-2, 1, _WAITS)))
    known = refine(evaluate, first, lambda it: halfway_around(it, best(it)), _WAIT_ZOOMS)
    return _Table(game, plan, slopes, best(known) * longest).best(_ZOOMS)


def gains_at_prices(game: Game, plan: Actions) -> Floats:
    """About what each device could add to the welfare by another choice. Time is left out."""
    return _Table(game, plan, _slopes(game, plan)).gains(plan)


def _slopes(game: Game, plan: Actions) -> dict[str, float]:
    """How the welfare changes with each total, while the devices' costs stay."""
    played = game.in_modes(plan.mode)
    totals = totals_of(played, plan.amount)
    steps = _NUDGE * np.maximum(np.abs(list(totals.values())), 1)
    nudges = np.vstack([0 * steps, np.diag(steps)]).T
    nudged = {name: totals[name] + each for name, each in zip(totals, nudges, strict=True)}
    welfare = at_totals(played, plan.amount, nudged)
    return dict(zip(totals, ((welfare[1:] - welfare[0]) / steps).tolist(), strict=True))


class _Table:
    """Some amounts in every mode for each device, as [entries, devices], and what each is worth."""

    def __init__(
        self, game: Game, plan: Actions, slopes: dict[str, float], wait: float | None = None
    ) -> None:
        """No upload takes longer than the deadline, or than `wait` if that is given."""
        self._game, truth, modes = game, game.truth, game.most_modes
        played = game.in_modes(plan.mode)
        totals = totals_of(played, plan.amount)
        accuracy = game.context.belief.accuracies(totals, played.truth, plan.amount)[1]
        count = np.clip(_MOST_ENTRIES // (len(truth) * modes), _FEWEST_AMOUNTS, _MOST_AMOUNTS)
        parts = np.linspace(0, 1, count)[:, None] ** 2
        near = [plan.amount - 1, plan.amount, plan.amount + 1, np.rint(0.8 * plan.amount)]
        near += [np.rint(1.2 * plan.amount), truth.local_optimum]
        found = []
        for mode, has_it in game.each_mode():
            most = (mode.truth if wait is None else mode.truth.with_deadline(wait)).most_in_time
            amounts = np.clip(np.vstack([np.rint(parts * most), near]), 0, most)
            priced = sum(slopes[name] * each for name, each in parts_of(mode, amounts).items())
            own = np.where(has_it, utilities(mode, amounts, accuracy), -np.inf)
            found.append([amounts, priced + 0 * amounts, own])
        self._amounts, priced, self._own = np.concatenate(found, axis=1)
        self._priced = priced * (1 - _TIE_BREAK * truth.row / len(truth))  # so equals come in turn
        self._modes = np.arange(modes).repeat(len(self._amounts) // modes)

    def gains(self, plan: Actions) -> Floats:
        """How much each device's best other entry is worth above its present one."""
        worth = self._own + self._priced
        is_now = (self._amounts == plan.amount) & (
            (self._modes[:, None] == plan.mode) | (plan.amount == 0)
        )
        now, other = (np.where(each, worth, -np.inf).max(axis=0) for each in (is_now, ~is_now))
        return other - np.maximum(now, -1e300)

    def best(self, zooms: int) -> Planned:
        """The plan at the best multiplier that so many refinements find."""
        entries: dict[float, Integers] = {}
        top = -np.inf

        def evaluate(logs: Floats) -> Evaluations:
            nonlocal top
            for each in logs.tolist():
                entries[each] = (self._own + np.exp(each) * self._priced).argmax(axis=0)
            welfare = self._welfare(self._plans(np.array([entries[it] for it in logs])), top)
            top = max(top, welfare.max())
            return Evaluations(logs, welfare, 0 * logs)

        def beside_the_best(known: Evaluations) -> Floats:
            is_best, logs = known.utility == top, known.value.tolist()
            gaps = [(logs[at], logs[at + 1]) for at in np.flatnonzero(np.diff(is_best))]
            wide = [gap for gap in gaps if np.count_nonzero(entries[gap[0]] != entries[gap[1]]) > 1]
            return np.array([np.linspace(*gap, 5)[1:-1] for gap in wide]).ravel()

        known = refine(evaluate, evaluate(_MULTIPLIERS), beside_the_best, zooms)
        return self._plans(entries[known.value[known.utility.argmax()]]), float(top)

    def _plans(self, entries: Integers) -> Actions:
        return Actions(self._amounts[entries, np.arange(entries.shape[-1])], self._modes[entries])

    def _welfare(self, plans: Actions, to_beat: float) -> Floats:
        """−∞ for a plan that loses even before its cost of time, which is dear to work out."""
        game = self._game
        welfare = before_time(replace(game, truth=game.truth.in_modes(plans.mode)), plans.amount)
        for at in np.argsort(-welfare).tolist() if game.context.time_cost else ():
            if welfare[at] < to_beat:
                welfare[at] = -np.inf
            else:
                plan = plans[at]
                welfare[at] -= game.context.cost_of_time(
                    game.truth.in_modes(plan.mode), plan.amount
                )
                to_beat = max(to_beat, float(welfare[at]))
        return welfare
