"""Whose each sample is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import require
from .labels import visible


@dataclass(frozen=True, eq=False)
class Owners:
    """Whose each sample is."""

    names: tuple[str, ...]
    """In the order in which they first appear. Each has a training sample."""
    train: np.ndarray
    """For each training sample, a place in `names`."""
    test: np.ndarray
    """For each test sample, a place in `names`, or −1 if it has no owner."""

    @classmethod
    def of(cls, train: Any, test: Any) -> "Owners":
        """From the owner's name of each sample."""
        places: dict[str, int] = {}
        numbered = [places.setdefault(name, len(places)) for name in _names(train)]
        require("" not in places, "a training sample has an empty name as its owner")
        tested = [places.get(name, -1) for name in _names(test)]
        return cls(tuple(places), np.array(numbered), np.array(tested))


def one_owner_each(values: Any, count: int, name: str) -> np.ndarray:
    """The owners of so many samples, checked."""
    owner = np.asarray(values).reshape(-1)
    require(len(owner) == count, f"{name} needs one owner for each of {count} samples")
    require((owner == owner).all(), f"{name} has a NaN where an owner should be")
    return owner


def _names(owners: Any) -> list[str]:
    """Each owner as text. 7, 7.0 and b"7" are all "7"."""
    array = np.asarray(owners)
    is_whole = array.dtype.kind == "f" and not (array % 1).any()
    return visible((array.astype(np.int64) if is_whole else array).astype(str)).tolist()
