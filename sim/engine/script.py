"""Choices and reports that a what-if puts in the place of some devices' strategies."""

from dataclasses import dataclass

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.dynamics.play import Turn
from ...agents.game.actions import Choice
from .population.table import Population


@dataclass(frozen=True)
class Script:
    """What some devices do in a round, in the place of their strategies.

    Arrays are [devices], or for a stack [markets, devices]. A device that has left is passed over.
    """

    devices: Integers
    """Their numbers."""
    amount: Floats
    """Each one's wish, or `STAY_OUT`. NaN leaves the choice to its strategy."""
    mode: Integers
    lie: Floats
    """The factor on its cost that each reports from now on. NaN leaves its report as it is."""

    def turns(self, population: Population) -> dict[int, Turn]:
        """What `choose` takes."""
        wishes = {
            row: Choice(self.amount[..., at], self.mode[..., at])
            for at, row in self._rows(population)
            if not np.isnan(self.amount[..., at]).all()
        }
        return {row: lambda _, wish=wish: wish for row, wish in wishes.items()}

    def lies(self, population: Population, usual: Floats | None) -> Floats | None:
        """All the devices' factors: these, and else the `usual` ones. None if none has changed."""
        if np.isnan(self.lie).all():
            return usual
        lies = (population["lie"] if usual is None else usual).copy()
        by_market = lies.reshape(*self.lie.shape[:-1], -1)
        for at, row in self._rows(population):
            told = self.lie[..., at]
            by_market[..., row] = np.where(np.isnan(told), by_market[..., row], told)
        return lies

    def _rows(self, population: Population) -> list[tuple[int, int]]:
        """For each device that is present: its place here, and its row in a market."""
        present = population["device"].reshape(*self.lie.shape[:-1], -1)
        places, rows = np.nonzero(self.devices[:, None] == np.atleast_2d(present)[0])
        return list(zip(places.tolist(), rows.tolist(), strict=True))
