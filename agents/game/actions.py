"""What a device decides: how much to give, and in which of its modes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base import Booleans, Integers, MarketError, Numbers, unknown
from ..devices.profiles import Profiles


@dataclass(frozen=True)
class Choice:
    """An `amount`, which may be `STAY_OUT`, in a `mode`: its name, or its number from 0.

    Each is one value, or an array with one for each device. Wherever a choice is asked for, a bare
    amount means the first mode.
    """

    amount: Numbers
    mode: Numbers = 0


@dataclass(frozen=True)
class Actions(Choice):
    """Two arrays of one shape, with modes by number. They are indexed and assigned together."""

    @classmethod
    def of(cls, amount: Numbers, mode: Numbers = 0) -> "Actions":
        """New arrays. Whoever stays out is in the first mode."""
        return cls(np.array(amount, dtype=np.float64), np.where(amount < 0, 0, mode))

    def __getitem__(self, index: Any) -> "Actions":
        return Actions(self.amount[index], self.mode[index])

    def __setitem__(self, index: Any, new: Choice) -> None:
        self.amount[index], self.mode[index] = new.amount, new.mode

    def copy(self) -> "Actions":
        """Arrays of its own."""
        return Actions(self.amount.copy(), self.mode.copy())

    def reshape(self, *shape: int) -> "Actions":
        """As numpy's."""
        return Actions(self.amount.reshape(shape), self.mode.reshape(shape))

    def differs(self, other: Choice) -> Booleans:
        """Elementwise."""
        return (self.amount != other.amount) | (self.mode != other.mode)


def as_choice(given: Any) -> Choice:
    """A bare amount is one in the first mode."""
    return given if isinstance(given, Choice) else Choice(given)


def mode_numbers(devices: Profiles, given: Any) -> Integers:
    """A user's names or numbers of modes, one for all or one for each, as checked numbers."""
    mode, modes, count = np.asarray(given), devices.modes, len(devices)
    if mode.dtype == object:  # as pandas holds text
        mode = np.array(mode.tolist())
    if mode.shape not in ((), (count,)) or mode.dtype.kind not in "iuU":
        raise MarketError(
            "a mode must be a name or a whole number: one for all devices, or one for each"
        )
    mode = np.broadcast_to(mode, count)
    if mode.dtype.kind != "U":
        numbers, has_it = mode, (mode >= 0) & (mode < (modes.count if modes else 1))
    elif modes:
        matches = modes.table.name[modes.entry[:-1]] == mode
        numbers, has_it = matches.argmax(axis=0), matches.any(axis=0)
    else:
        numbers, has_it = np.zeros(count), mode == ""
    if not has_it.all():
        row = int(has_it.argmin())
        known = filter(None, modes.names(row) if modes else ())
        raise MarketError(
            f"device {devices.device[row]}: {unknown('mode', mode[row].item(), known)}"
        )
    return numbers.astype(np.int64)
