"""Learning from nothing but one's own results."""

import numpy as np
from pydantic import Field

from ..base import Floats, Numbers
from ..game.actions import Actions, Choice
from ..game.game import Game
from ..game.options import STAY_OUT
from .base import Situation, Strategy

_CURIOSITY = 1e300
"""The appeal of a server at which it explores is above any estimate."""


class Bandit(Strategy):
    """Tries each point of an even grid once, and then mostly takes the best so far.

    After t rounds it explores with probability `exploration` × arms / t. An arm's estimate is the
    mean of its utilities, in which the newest one never counts for less than `recency`. Each
    mode has arms of its own.
    """

    arms: int = Field(default=11, ge=2, le=1000)
    maximum: float = Field(default=1e9, ge=0)
    """The grid ends here, or at the capacity."""
    exploration: float = Field(default=0.5, ge=0)
    recency: float = Field(default=0.1, ge=0, le=1)

    def choose(self, situation: Situation) -> Numbers:
        return self._pull(situation, 1)[0].amount

    def decide(self, situation: Situation) -> Choice:
        return self._pull(situation, situation.game.most_modes)[0]

    def appeal(self, situation: Situation, choice: Choice) -> Numbers:
        return self._pull(situation, situation.game.most_modes)[1]

    def learn(self, situation: Situation, choice: Floats, utility: Floats) -> None:
        played = situation.game.mode
        for mode, (game, _) in enumerate(situation.game.each_mode()):
            pulls, estimate = situation.memory.get(_name(mode), 2, self.arms)
            pulled = (self._arms(game) == choice) & (played == mode)
            pulls = pulls + pulled
            weight = pulled * np.maximum(1 / np.maximum(pulls, 1), self.recency)
            estimate = estimate + weight * (utility - estimate)
            situation.memory.set(_name(mode), np.stack([pulls, estimate]))

    def _pull(self, situation: Situation, modes: int) -> tuple[Actions, Floats]:
        """An arm among the first so many modes, and its appeal."""
        games, has = zip(*situation.game.each_mode()[:modes], strict=True)
        grid = np.where(
            np.repeat(has, self.arms, axis=0), np.vstack([*map(self._arms, games)]), np.nan
        )
        grid[self.arms :][grid[self.arms :] < 0] = np.nan  # staying out is in the first mode
        remembered = [situation.memory.get(_name(mode), 2, self.arms) for mode in range(modes)]
        pulls, estimate = np.concatenate(remembered, axis=1)
        offered = ~np.isnan(grid)
        untried = offered & (pulls == 0)
        arms = self.arms * np.sum(has, axis=0)
        chance = self.exploration * arms / np.maximum(pulls.sum(axis=0), 1)
        explores = untried.any(axis=0) | (situation.random("explore") < chance)
        places = np.where(untried.any(axis=0), untried, offered).cumsum(axis=0)
        random = (places >= situation.random("arm") * places[-1]).argmax(axis=0)
        arm = np.where(explores, random, np.where(offered, estimate, -np.inf).argmax(axis=0))
        amount = np.nan_to_num(grid[arm, np.arange(len(arm))], nan=STAY_OUT)
        curiosity = _CURIOSITY * situation.random("server")
        appeal = np.where(explores, curiosity, estimate[arm, np.arange(len(arm))])
        return Actions.of(amount, arm // self.arms), appeal

    def _arms(self, game: Game) -> Floats:
        """[arms, devices], padded with NaN. A longer menu is thinned evenly."""
        grid = game.options.grid(self.arms, self.maximum)
        grid = np.sort(np.pad(grid, ((0, self.arms), (0, 0)), constant_values=np.nan), axis=0)
        last = np.maximum((~np.isnan(grid)).sum(axis=0), self.arms) - 1
        return np.take_along_axis(grid, np.rint(np.linspace(0, last, self.arms)).astype(int), 0)


def _name(mode: int) -> str:
    """Where a mode's arms are remembered."""
    return f"arms_in_mode_{mode}" if mode else "arms"
