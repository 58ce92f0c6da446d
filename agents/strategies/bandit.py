"""Learning from nothing but one's own results."""

import numpy as np
from pydantic import Field

from ..base import Floats, Numbers
from ..game.options import STAY_OUT
from .base import Situation, Strategy


class Bandit(Strategy):
    """Tries each point of an even grid once, and then mostly takes the best so far.

    After t rounds it explores with probability `exploration` × arms / t. An arm's estimate is the
    mean of its utilities, in which the newest one never counts for less than `recency`.
    """

    arms: int = Field(default=11, ge=2, le=1000)
    maximum: float = Field(default=1e9, ge=0)
    """The grid ends here, or at the capacity."""
    exploration: float = Field(default=0.5, ge=0)
    recency: float = Field(default=0.1, ge=0, le=1)

    def choose(self, situation: Situation) -> Numbers:
        grid, (pulls, estimate) = self._arms(situation), situation.memory.get("arms", 2, self.arms)
        offered = ~np.isnan(grid)
        untried = offered & (pulls == 0)
        chance = self.exploration * self.arms / np.maximum(pulls.sum(axis=0), 1)
        explores = untried.any(axis=0) | (situation.random("explore") < chance)
        places = np.where(untried.any(axis=0), untried, offered).cumsum(axis=0)
        random = (places >= situation.random("arm") * places[-1]).argmax(axis=0)
        arm = np.where(explores, random, np.where(offered, estimate, -np.inf).argmax(axis=0))
        return np.nan_to_num(grid[arm, np.arange(len(arm))], nan=STAY_OUT)

    def learn(self, situation: Situation, choice: Floats, utility: Floats) -> None:
        pulls, estimate = situation.memory.get("arms", 2, self.arms)
        pulled = self._arms(situation) == choice
        pulls = pulls + pulled
        weight = pulled * np.maximum(1 / np.maximum(pulls, 1), self.recency)
        situation.memory.set("arms", np.stack([pulls, estimate + weight * (utility - estimate)]))

    def _arms(self, situation: Situation) -> Floats:
        """[arms, devices], padded with NaN. A longer menu is thinned evenly."""
        grid = situation.game.options.grid(self.arms, self.maximum)
        grid = np.sort(np.pad(grid, ((0, self.arms), (0, 0)), constant_values=np.nan), axis=0)
        last = np.maximum((~np.isnan(grid)).sum(axis=0), self.arms) - 1
        return np.take_along_axis(grid, np.rint(np.linspace(0, last, self.arms)).astype(int), 0)
