"""What devices have learned of the chance of a flag."""

from dataclasses import dataclass

_FADING = 0.9
"""A decay factor: a round's weight is multiplied by it whenever another is played."""
_WEIGHT_OF_PRIOR = 4
"""How many uploads the calibrated chance counts as."""


@dataclass(frozen=True)
class FlagRecord:
    """How often one variant of training has been flagged, among all devices.

    The counts fade, so the chance returns to the calibrated one while nobody trains that way.
    """

    prior: float
    flagged: float = 0.0
    seen: float = 0.0

    @property
    def chance(self) -> float:
        """The chance of a flag that devices plan with."""
        return (_WEIGHT_OF_PRIOR * self.prior + self.flagged) / (_WEIGHT_OF_PRIOR + self.seen)

    def after(self, flagged: int, seen: int) -> "FlagRecord":
        """The record after one more round, in which so many of so many uploaders were flagged."""
        return FlagRecord(self.prior, _FADING * self.flagged + flagged, _FADING * self.seen + seen)
