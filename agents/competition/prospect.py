"""One server's game, as it looks to devices that mind their rivals."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..base import Floats, Integers, Totals
from ..game.game import Game
from ..search import Rows
from .rivalry import Rivalry


@dataclass(frozen=True)
class Spillover:
    """How some devices' choices at one server move their rivals' accuracies, and so cost them."""

    rivalry: Rivalry
    places: Integers
    elsewhere: Floats
    """The summed accuracy of each one's rivals that are not at this server."""
    here: Callable[[Integers, Totals], Floats]
    """That of the rest, from some places and what those add to this server's totals."""

    def take(self, rows: Rows) -> "Spillover":
        """That of some of the devices."""
        return Spillover(
            self.rivalry.take(rows), self.places[rows], self.elsewhere[rows], self.here
        )

    def cost(self, parts: Totals) -> Floats:
        """What each device loses, if it adds these parts [..., devices] to the totals."""
        return self.rivalry.cost(self.elsewhere + self.here(self.places, parts))


@dataclass(frozen=True)
class Prospect(Game):
    """A game whose utilities are net of rivalry, so that any strategy weighs that.

    Its `truth.utility_alone` is the worth of staying out, while the others keep their choices.
    """

    spillover: Spillover | None = None

    @classmethod
    def of(cls, game: Game, spillover: Spillover, cost_if_out: Floats) -> "Prospect":
        """A game, for the devices of a spillover."""
        truth = replace(game.truth, utility_alone=game.truth.utility_alone - cost_if_out)
        fields = {name: getattr(game, name) for name in Game.__dataclass_fields__}
        return replace(cls(**fields), truth=truth, spillover=spillover)

    def take(self, rows: Rows) -> Self:
        return replace(super().take(rows), spillover=self.spillover and self.spillover.take(rows))

    def joining_utility(
        self, claimed: Floats, others: Totals, collected: Floats | None = None
    ) -> Floats:
        assert self.spillover
        utility = super().joining_utility(claimed, others, collected)
        return utility - self.spillover.cost(self.parts(claimed + np.zeros(len(self.truth))))
