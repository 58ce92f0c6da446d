"""Being caught: the spot check, and what devices have learned of the chance of a flag."""

from dataclasses import dataclass
from typing import ClassVar

from pydantic import Field

from ..base import Settings

_FADING = 0.9
"""A round counts so much of the one after it."""
_WEIGHT_OF_PRIOR = 4
"""In uploads."""


class SpotCheck(Settings):
    """Flags each forger with an announced chance, and nobody else. It reads no upload."""

    most_devices: ClassVar[int] = 10**9

    chance: float = Field(ge=0, le=1)
    foreseen: bool | None = None
    fine: float = Field(default=0.0, ge=0, le=1e15)


@dataclass(frozen=True)
class FlagRecord:
    """How often one way of training has been flagged, among all devices.

    The counts fade, so the chance returns to the calibrated one while nobody trains that way.
    """

    prior: float
    flagged: float = 0.0
    seen: float = 0.0

    @property
    def chance(self) -> float:
        """What devices plan with."""
        return (_WEIGHT_OF_PRIOR * self.prior + self.flagged) / (_WEIGHT_OF_PRIOR + self.seen)

    def after(self, flagged: int, seen: int) -> "FlagRecord":
        """With one more round, in which so many of so many uploaders were flagged."""
        return FlagRecord(self.prior, _FADING * self.flagged + flagged, _FADING * self.seen + seen)
