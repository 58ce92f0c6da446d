"""Strategies that work out what each choice is worth."""

from collections.abc import Callable, Sequence

import numpy as np
from pydantic import Field, PositiveFloat

from ..base import Floats, Numbers
from ..game.expectation import COUNTED
from ..game.game import Game, take_totals
from ..game.lying import FACTORS, first_best
from ..game.mechanism import Totals
from ..game.options import STAY_OUT
from .base import Situation, Strategy

_MOST_LOGIT_VALUES = 2**22
"""How many grid points are weighed at once, which bounds the memory."""


class BestResponse(Strategy):
    """The best choice against the others' latest ones."""

    def choose(self, situation: Situation) -> Numbers:
        return situation.game.best_response(situation.others)[0]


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
        believed = {
            name: np.where(rounds > 0, total / np.maximum(rounds, 1), situation.others[name])
            for name, (total, rounds) in self._past(situation).items()
        }
        return situation.game.best_response(believed)[0]

    def learn(self, situation: Situation, choice: Floats, utility: Floats) -> None:
        for name, (total, rounds) in self._past(situation).items():
            situation.memory.set(name, np.stack([total + situation.others[name], rounds + 1]))

    def _past(self, situation: Situation) -> dict[str, Floats]:
        """Each total's sum over the past rounds, and the number of those.

        Totals by class must describe the same rounds as the rest. So when beliefs turn from pooled
        to by class, all start again.
        """
        past = {name: situation.memory.get(name, 2) for name in situation.others}
        if COUNTED not in past:
            return past
        has_seen_classes = past[COUNTED][1] > 0
        return {name: each * has_seen_classes for name, each in past.items()}


class Logit(Strategy):
    """Draws from an even grid of contributions with weights exp(utility / temperature).

    The best response takes the place of its nearest grid point, or is one more point if it is to
    stay out. So it is the limit as the temperature falls.
    """

    temperature: float = Field(default=0.01, gt=0)
    points: int = Field(default=51, ge=2, le=10_000)
    maximum: float = Field(default=1e9, ge=0)
    """The grid ends here, or at the capacity."""

    def choose(self, situation: Situation) -> Numbers:
        game, draws = situation.game, situation.random("logit")
        size = max(_MOST_LOGIT_VALUES // self.points, 1)
        batches = (slice(start, start + size) for start in range(0, len(draws), size))
        return np.concatenate(
            [
                self._draw(game.take(rows), take_totals(situation.others, rows), draws[rows])
                for rows in batches
            ]
        )

    def _draw(self, game: Game, others: Totals, draws: Floats) -> Floats:
        grid, best = game.options.grid(self.points, self.maximum), game.best_response(others)[0]
        devices = np.arange(len(best))
        nearest = np.nan_to_num(np.abs(grid - best), nan=np.inf).argmin(axis=0)
        allowed = (best >= 0) & (best <= self.maximum)
        grid[nearest, devices] = np.where(allowed, best, grid[nearest, devices])
        grid = np.vstack([grid, np.where(best < 0, STAY_OUT, np.nan)])
        values = np.maximum(game.value(grid, others), -1e300)
        with np.errstate(over="ignore"):
            weights = np.exp((values - values.max(axis=0)) / self.temperature).cumsum(axis=0)
        drawn = (weights >= draws * weights[-1]).argmax(axis=0)
        return np.nan_to_num(grid[drawn, devices], nan=STAY_OUT)
