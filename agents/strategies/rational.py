"""Strategies that work out what each choice is worth."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field, PositiveFloat

from ..base import Booleans, Floats, Numbers, Totals
from ..beliefs.expectation import COUNTED
from ..beliefs.with_modes import COUNTED_IN_MODES
from ..beliefs.with_time import COUNTED_IN_TIME
from ..game.actions import Actions, Choice
from ..game.game import Game, take_totals
from ..game.options import STAY_OUT
from ..solvers.misreports import FACTORS, first_best
from .base import Situation, Strategy

_MOST_LOGIT_VALUES = 2**22
"""How many grid points are weighed at once, which bounds the memory."""


class BestResponse(Strategy):
    """The best choice against the others' latest ones."""

    def choose(self, situation: Situation) -> Numbers:
        return situation.game.best_response(situation.others)[0]

    def decide(self, situation: Situation) -> Choice:
        return situation.game.best_choice(situation.others)[0]


class Misreporter(BestResponse):
    """Reports the multiple of its cost that serves it best, and then best-responds.

    It assumes that the others stay as they are. A tie goes to the earlier factor.
    """

    factors: tuple[PositiveFloat, ...] = Field(default=FACTORS, min_length=1)

    def report(self, worth: Callable[[Sequence[float]], Floats]) -> Numbers:
        return np.array(self.factors)[first_best(worth(self.factors))]


class FictitiousPlay(Strategy):
    """The best choice against the mean of the others' totals in the past rounds."""

    def choose(self, situation: Situation) -> Numbers:
        return situation.game.best_response(self._believed(situation))[0]

    def decide(self, situation: Situation) -> Choice:
        return situation.game.best_choice(self._believed(situation))[0]

    def appeal(self, situation: Situation, choice: Choice) -> Numbers:
        return super().appeal(replace(situation, others=self._believed(situation)), choice)

    def _believed(self, situation: Situation) -> Totals:
        return {
            name: np.where(rounds > 0, total / np.maximum(rounds, 1), situation.others[name])
            for name, (total, rounds) in self._past(situation).items()
        }

    def learn(self, situation: Situation, choice: Floats, utility: Floats) -> None:
        for name, (total, rounds) in self._past(situation).items():
            situation.memory.set(name, np.stack([total + situation.others[name], rounds + 1]))

    def _past(self, situation: Situation) -> dict[str, Floats]:
        """Each total's sum over the past rounds, and the number of those.

        A belief's totals must describe the same rounds as the rest. So when beliefs turn from
        pooled to by class, or modes or time come in, all start again.
        """
        past = {name: situation.memory.get(name, 2) for name in situation.others}
        counted = past.keys() & {COUNTED, COUNTED_IN_MODES, COUNTED_IN_TIME}
        in_step = np.all([past[name][1] == past["contribution"][1] for name in counted], axis=0)
        return {name: each * in_step for name, each in past.items()}


class Logit(Strategy):
    """Draws from an even grid of contributions with weights exp(utility / temperature).

    The best response takes the place of its nearest grid point, or is one more point if it is to
    stay out. So it is the limit as the temperature falls. Each mode has a grid of its own.
    """

    temperature: float = Field(default=0.01, gt=0)
    points: int = Field(default=51, ge=2, le=10_000)
    maximum: float = Field(default=1e9, ge=0)
    """The grid ends here, or at the capacity."""

    def choose(self, situation: Situation) -> Numbers:
        return self._drawn(situation, 1).amount

    def decide(self, situation: Situation) -> Choice:
        return self._drawn(situation, situation.game.most_modes)

    def appeal(self, situation: Situation, choice: Choice) -> Numbers:
        """With Gumbel's noise on the log of its weights, all servers' grids are drawn as one."""
        appeal = -self.temperature * np.log(-np.log(situation.random("server")))
        for rows, _, values in self._weighed(situation, situation.game.most_modes):
            appeal[rows] += values.max(axis=0) + self.temperature * np.log(self._sums(values)[-1])
        return appeal

    def _drawn(self, situation: Situation, modes: int) -> Actions:
        """Among the first so many modes."""
        draws = situation.random("logit")
        drawn = Actions.of(0 * draws)
        for rows, grids, values in self._weighed(situation, modes):
            weights = self._sums(values)
            point = (weights >= draws[rows] * weights[-1]).argmax(axis=0)
            amount = np.nan_to_num(np.vstack(grids)[point, np.arange(len(point))], nan=STAY_OUT)
            mode = np.repeat(range(len(grids)), list(map(len, grids)))[point]
            drawn[rows] = Actions.of(amount, mode)
        return drawn

    def _sums(self, values: Floats) -> Floats:
        """The running sums of the weights, of which the largest is 1."""
        with np.errstate(over="ignore"):
            return np.exp((values - values.max(axis=0)) / self.temperature).cumsum(axis=0)

    def _weighed(
        self, situation: Situation, modes: int
    ) -> Iterator[tuple[slice, list[Floats], Floats]]:
        """A few rows at a time, with their grid in each mode and all the points' utilities."""
        game, size = situation.game, max(_MOST_LOGIT_VALUES // (self.points * modes), 1)
        for rows in (slice(start, start + size) for start in range(0, len(game.truth), size)):
            in_modes = game.take(rows).each_mode()[:modes]
            yield rows, *self._points(in_modes, take_totals(situation.others, rows))

    def _points(
        self, modes: list[tuple[Game, Booleans]], others: Totals
    ) -> tuple[list[Floats], Floats]:
        grids, joins = [], np.zeros_like(modes[0][1])
        for game, has_it in modes:
            best = game.best_response(others)[0]
            grids.append(np.where(has_it, self._grid(game, best), np.nan))
            joins |= has_it & (best >= 0)
        for grid in grids[1:]:  # staying out is in the first mode
            grid[grid < 0] = np.nan
        is_listed = (grids[0] < 0).any(axis=0)  # a menu may hold it already
        grids[-1] = np.vstack([grids[-1], np.where(joins | is_listed, np.nan, STAY_OUT)])
        values = [game.value(grid, others) for (game, _), grid in zip(modes, grids, strict=True)]
        return grids, np.maximum(np.vstack(values), -1e300)

    def _grid(self, game: Game, best: Floats) -> Floats:
        grid, devices = game.options.grid(self.points, self.maximum), np.arange(len(best))
        nearest = np.nan_to_num(np.abs(grid - best), nan=np.inf).argmin(axis=0)
        allowed = (best >= 0) & (best <= self.maximum)
        grid[nearest, devices] = np.where(allowed, best, grid[nearest, devices])
        return grid


class Outside(BestResponse):
    """Marks a device that an outside agent plays. Nobody can copy it."""
