"""Coalitions as whole numbers, as masks, and as text."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...agents.base import Booleans


def coalition_of(owners: Iterable[int]) -> int:
    """The one with these members."""
    return sum(1 << int(owner) for owner in owners)


def members_of(coalition: int) -> list[int]:
    """In rising order."""
    return [owner for owner in range(coalition.bit_length()) if coalition >> owner & 1]


def subsets_of(coalition: int) -> list[int]:
    """All of them, from the empty one to itself."""
    subsets = [0]
    for owner in members_of(coalition):
        subsets += [each | 1 << owner for each in subsets]
    return subsets


def as_code(coalition: int, owners: int) -> str:
    """A 1 or a 0 for each owner."""
    return f"{coalition:0{owners}b}"[::-1]


def from_code(code: str) -> int:
    """Undo `as_code`."""
    return int(code[::-1], 2)


def as_masks(coalitions: Sequence[int], owners: int) -> Booleans:
    """[coalitions, owners]."""
    codes = "".join(as_code(each, owners) for each in coalitions).encode()
    return np.frombuffer(codes, np.uint8).reshape(-1, owners) == ord("1")


def from_masks(masks: Booleans) -> list[int]:
    """Undo `as_masks`."""
    return [int.from_bytes(row, "little") for row in np.packbits(masks, 1, bitorder="little")]
