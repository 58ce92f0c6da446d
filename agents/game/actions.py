"""What a device decides: how much to give, and in which of its modes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..base import Booleans, Floats, Integers, MarketError, Numbers, unknown
from ..devices.profiles import Profiles


@dataclass(frozen=True)
class Choice:
    """An `amount`, which may be `STAY_OUT`, in a `mode`: its name, or its number from 0.

    Each is one value, or an array with one for each device. Wherever a choice is asked for, a bare
    amount means the first mode. Among `[servers]`, `server` names the one to join. Without a name,
    the device joins the one at which the amount is worth most to it.

    >>> with sim.Market("spot_checks").open_round() as this_round:
    ...     this_round.choose({0: agents.Choice(50, "honest")})
    >>> this_round.choices[0].item(), this_round.modes[0]
    (50.0, 'honest')
    """

    amount: Numbers
    mode: Numbers = 0
    server: Numbers = field(default="", kw_only=True)


@dataclass(frozen=True)
class Action(Choice):
    """All that a device decides in a round, if it does so before the server posts.

    The `amount` may also be `BEST_RESPONSE`. NaN leaves the device to its strategy's `choose`.
    Every part is one value, or an array whose last axis has the devices.

    >>> agents.Action(100, "honest", reports={"cost": 1.5}).newcomer
    False
    """

    reports: Mapping[str, Numbers] = field(default_factory=dict)
    """Multiples of its true `cost`, `capacity`, `quality` or `privacy_cost`, by name. One that is
    left out, or NaN, is reported as its group says."""
    newcomer: Numbers = False
    """Whether it first leaves and comes back, so that the server forgets it."""


@dataclass(frozen=True)
class Actions(Choice):
    """Many devices' choices: amounts and mode numbers of one shape, indexed and set together."""

    @classmethod
    def of(cls, amount: Numbers, mode: Numbers = 0) -> "Actions":
        """Actions with arrays of their own. Whoever stays out is in the first mode."""
        return cls(np.array(amount, dtype=np.float64), np.where(amount < 0, 0, mode))

    def __getitem__(self, index: Any) -> "Actions":
        return Actions(self.amount[index], self.mode[index])

    def __setitem__(self, index: Any, new: Choice) -> None:
        self.amount[index], self.mode[index] = new.amount, new.mode

    def copy(self) -> "Actions":
        """Equal actions that share no array with these."""
        return Actions(self.amount.copy(), self.mode.copy())

    def reshape(self, *shape: int) -> "Actions":
        """These actions in another shape."""
        return Actions(self.amount.reshape(shape), self.mode.reshape(shape))

    def differs(self, other: Choice) -> Booleans:
        """Where the amount or the mode is not the other's."""
        return (self.amount != other.amount) | (self.mode != other.mode)


def as_choice(given: Any) -> Choice:
    """A `Choice` from a choice, or from a bare amount, which is in the first mode."""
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
        numbers, has_it = mode, (mode >= 0) & (mode < modes.count)
    else:
        numbers, has_it = modes.numbers(mode)
    if not has_it.all():
        row = int(has_it.argmin())
        known = filter(None, modes.names(row))
        raise MarketError(
            f"device {devices.device[row]}: {unknown('mode', mode[row].item(), known)}"
        )
    return numbers.astype(np.int64)


def server_names(given: Any, known: Collection[str], shape: tuple[int, ...]) -> np.ndarray:
    """A user's names of servers, checked, as an array of a shape. "" stands for any server."""
    names = np.array(np.asarray(given).tolist())
    if names.dtype.kind != "U" or names.shape != shape[len(shape) - names.ndim :]:
        raise MarketError("a server must be a name: one for all devices, or one for each")
    if strange := set(np.unique(names).tolist()) - {"", *known}:
        raise MarketError(unknown("server", min(strange), known))
    return np.broadcast_to(names, shape)


def mode_names(devices: Profiles, choice: Floats) -> list[str]:
    """The name of each device's mode. It is "" for one that has none, or stays out."""
    return np.where(choice >= 0, devices.modes.now.name, "").tolist()
