"""Strategies that follow a rule of thumb, and always join."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ..base import Numbers
from .base import Situation, Strategy


class Fixed(Strategy):
    """Gives one fixed contribution in every round."""

    always_revises: ClassVar[bool] = True
    names_a_number: ClassVar[bool] = True

    contribution: Annotated[int, Field(ge=0, le=10**9)] | Literal["local_optimum"] = "local_optimum"

    def choose(self, situation: Situation) -> Numbers:
        if self.contribution == "local_optimum":
            return situation.game.truth.local_optimum
        return self.contribution


class Reciprocator(Strategy):
    """Gives `share` times the others' mean contribution in the last round, as they claimed it."""

    names_a_number: ClassVar[bool] = True

    share: float = Field(default=1.0, ge=0, le=1e6)

    def choose(self, situation: Situation) -> Numbers:
        return self.share * situation.peers_last_mean
