"""A strategy that cheats."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ..base import Numbers
from ..devices.mode_table import Forgery
from ..game.mechanism import Mechanism
from .base import Situation, Strategy


class Faker(Strategy):
    """Claims samples that it never collects, and uploads a forgery."""

    always_revises: ClassVar[bool] = True

    claim: Annotated[int, Field(ge=0, le=10**9)] | Literal["capacity", "local_optimum"] = "capacity"
    forgery: Forgery = "plain"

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
