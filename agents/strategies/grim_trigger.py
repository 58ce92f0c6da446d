"""Keeping an agreement for as long as the others do."""

from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from ..base import Floats, Numbers
from ..game.actions import Choice
from ..game.options import UNLIMITED
from .base import Situation, Strategy


class GrimTrigger(Strategy):
    """Gives `contribution`, until another joined device has given less than that and its capacity.

    From the next round on it best-responds, for good. It knows only the rounds that it has played.
    """

    always_revises: ClassVar[bool] = True
    names_a_number: ClassVar[bool] = True

    contribution: Annotated[int, Field(ge=0, le=10**9)] | Literal["capacity"] = "capacity"

    def choose(self, situation: Situation) -> Numbers:
        if not (triggered := situation.memory.get("triggered")).any():
            return self._agreed
        return np.where(triggered, situation.game.best_response(situation.others)[0], self._agreed)

    def decide(self, situation: Situation) -> Choice:
        if not (triggered := situation.memory.get("triggered") > 0).any():
            return Choice(self._agreed)
        best = situation.game.best_choice(situation.others)[0]
        return Choice(np.where(triggered, best.amount, self._agreed), best.mode * triggered)

    def learn(self, situation: Situation, choice: Floats, utility: Floats) -> None:
        assert situation.peers_least is not None
        is_broken = situation.peers_least < self._agreed
        situation.memory.set("triggered", np.maximum(situation.memory.get("triggered"), is_broken))

    @property
    def _agreed(self) -> float:
        """The market grants no more than a device's capacity."""
        return UNLIMITED if self.contribution == "capacity" else self.contribution
