"""Choices that also say at which server each device is."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base import Booleans, Integers, Numbers
from ..game.actions import Actions, Choice
from ..game.options import STAY_OUT

NOWHERE = -1
"""The server of a device that stays out."""


def at_own_server(values: Iterable[Any], server: Integers) -> np.ndarray:
    """Each device's entry of its own server's values, or of the first's if it is at none."""
    each = np.array(np.broadcast_arrays(server, *values)[1:])
    return each[np.maximum(server, 0), np.arange(len(server))]


@dataclass(frozen=True)
class Moves(Actions):
    """`Actions` whose `server` has each device's place among the open servers, or `NOWHERE`."""

    @classmethod
    def to(cls, server: Numbers, amount: Numbers, mode: Numbers = 0) -> "Moves":
        """Moves with arrays of their own. Whoever has no server, or no amount, stays out."""
        server, amount, mode = np.broadcast_arrays(server, amount, mode)
        joins = (amount >= 0) & (server != NOWHERE)
        where = np.where(joins, server, NOWHERE)
        return cls(np.where(joins, amount, STAY_OUT), np.where(joins, mode, 0), server=where)

    @classmethod
    def picked(cls, at_each: Sequence[Actions], server: Integers) -> "Moves":
        """Each device's action at its own server, out of those that it has for all."""
        own = server, np.arange(len(server))
        amounts, modes = zip(*((each.amount, each.mode) for each in at_each), strict=True)
        return cls.to(server, np.array(amounts)[own], np.array(modes)[own])

    def seen_by(self, server: int) -> Actions:
        """What one server sees, for which all but its members stay out."""
        return Actions(np.where(self.server == server, self.amount, STAY_OUT), self.mode)

    def __getitem__(self, index: Any) -> "Moves":
        return Moves(self.amount[index], self.mode[index], server=self.server[index])

    def __setitem__(self, index: Any, new: Choice) -> None:
        super().__setitem__(index, new)
        self.server[index] = new.server

    def copy(self) -> "Moves":
        return Moves(self.amount.copy(), self.mode.copy(), server=self.server.copy())

    def reshape(self, *shape: int) -> "Moves":
        amount, mode, server = (each.reshape(shape) for each in vars(self).values())
        return Moves(amount, mode, server=server)

    def differs(self, other: Choice) -> Booleans:
        return super().differs(other) | (self.server != other.server)
