"""The one detector that needs no training."""

from typing import ClassVar

from pydantic import Field

from ..base import Settings


class SpotCheck(Settings):
    """Flags each forger with an announced chance, and nobody else. It reads no upload."""

    most_devices: ClassVar[int] = 10**9

    chance: float = Field(ge=0, le=1)
    foreseen: bool | None = None
    fine: float = Field(default=0.0, ge=0, le=1e15)
