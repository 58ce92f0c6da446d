"""Strategies that follow a rule of thumb, and always join."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ..base import Numbers
from ..mechanisms.base import Mechanism
from .base import Situation, Strategy


class Fixed(Strategy):
    """The same contribution in every round."""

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


class Faker(Strategy):
    """Claims samples that it never collects, and uploads a forgery."""

    always_revises: ClassVar[bool] = True

    claim: Annotated[int, Field(ge=0, le=10**9)] | Literal["capacity", "local_optimum"] = "capacity"
    forgery: Literal["plain", "noise", "delta"] = "plain"

    def choose(self, situation: Situation) -> Numbers:
        return (
            getattr(situation.game.truth, self.claim) if isinstance(self.claim, str) else self.claim
        )

    def forges(self) -> str:
        return self.forgery

    def objection(self, mechanism: Mechanism) -> str | None:
        if mechanism.buys != "samples":
            return "it claims samples, and the mechanism buys updates"
        if mechanism.fixed_menu and self.claim != "capacity":
            return "the mechanism only offers set items, so its claim must be 'capacity'"
        return None
