"""What a detector's flag costs, by its keys `foreseen` and `fine`."""

from functools import lru_cache
from typing import Any

SANCTIONS = {"foreseen": None, "fine": 0.0}
"""With their defaults."""


def sanction(detector: Any, key: str) -> Any:
    """One of those keys. A plug-in that declares the name itself means something of its own."""
    is_ours = detector is not None and key not in own_sanction_keys(type(detector))
    return getattr(detector, key) if is_ours else SANCTIONS[key]


@lru_cache(maxsize=256)
def own_sanction_keys(kind: type) -> list[str]:
    """Those that a user's class declares."""
    theirs = [each for each in kind.__mro__ if not each.__module__.startswith("fedmarket.")]
    return [key for key in SANCTIONS if any(key in vars(each) for each in theirs)]
