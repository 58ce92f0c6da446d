"""Strategies that follow a rule of thumb, and always join."""

from typing import ClassVar, Literal

from pydantic import NonNegativeInt

from ..base import Numbers
from .base import Situation, Strategy


class Fixed(Strategy):
    """The same contribution in every round."""

    always_revises: ClassVar[bool] = True
    names_a_number: ClassVar[bool] = True

    contribution: NonNegativeInt | Literal["local_optimum"] = "local_optimum"

    def choose(self, situation: Situation) -> Numbers:
        if self.contribution == "local_optimum":
            return situation.game.truth.local_optimum
        return self.contribution
