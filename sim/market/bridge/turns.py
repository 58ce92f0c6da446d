"""The choices that Python makes for devices: in their own `step`, or given to `Round.choose`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ....agents import STAY_OUT, Choice, Device, Situation
from ....agents.base import Floats, Integers, MarketError
from ....agents.dynamics.turns import Turn
from ....agents.game.actions import as_choice
from ..records.logbook import Logbook

GiveTurn = Callable[[Device, Situation], Choice | None]


@dataclass
class OpenTurn:
    """A device's turn, while its `step` runs."""

    number: int
    situation: Situation
    wish: Choice | None = None

    def choose(self, contribution: float | Choice) -> None:
        """Note what the device wants. A later call replaces it."""
        self.wish = _checked(self.number, contribution)


class Turns:
    """One round's devices that Python chooses for. A given choice overrides a device's own."""

    def __init__(
        self, devices: Integers, given: Mapping[Any, float | Choice], choosers: list[Device]
    ) -> None:
        if not hasattr(given, "items"):
            raise MarketError("given must map devices to choices, as in {0: 100, 3: STAY_OUT}")
        self._devices = devices
        self._choosers = {self._row(device): device for device in choosers}
        self._given: dict[int, Choice] = {}
        self._wishes: dict[int, Choice] = {}
        for device, choice in given.items():
            if (row := self._row(device)) in self._given:
                raise MarketError(f"device {devices[row]} is given two choices")
            self._given[row] = _checked(devices[row], choice)

    def by_row(self, give_turn: GiveTurn) -> dict[int, Turn]:
        """What `Play.choose` takes."""
        return {row: partial(self._take, row, give_turn) for row in self._choosers | self._given}

    def account_for(self, choice: Floats, logbook: Logbook, round_number: int) -> None:
        """Note that choices were given, and warn if a wish could not be met by rounding it."""
        if self._given:
            logbook.note(round_number, "choices were given")
        for row, wish in self._wishes.items():
            if abs(choice[row] - wish.amount) >= 1 or (choice[row] < 0) != (wish.amount < 0):
                logbook.warn(
                    "a choice made from Python was not on offer, or above the device's capacity, "
                    "so the nearest allowed one was taken; the column claimed shows it"
                )

    def _take(self, row: int, give_turn: GiveTurn, situation: Situation) -> Choice | None:
        own = give_turn(self._choosers[row], situation) if row in self._choosers else None
        if (wish := self._given.get(row, own)) is not None:
            self._wishes[row] = wish
        return wish

    def _row(self, device: Any) -> int:
        number = device.number if isinstance(device, Device) else device
        if isinstance(number, int | np.integer) and not isinstance(number, bool):
            row = int(self._devices.searchsorted(number))
            if number in self._devices[row : row + 1]:
                return row
        raise MarketError(f"there is no device {number!r} in this round")


def _checked(number: int, given: Any) -> Choice:
    choice, mode = as_choice(given).amount, as_choice(given).mode
    if isinstance(choice, np.ndarray) and choice.size == 1:  # a situation's arrays are like this
        choice = choice.item()
    is_number = isinstance(choice, Real) and not isinstance(choice, bool)
    if not (is_number and math.isfinite(choice) and (choice == STAY_OUT or float(choice) >= 0)):
        raise MarketError(
            f"device {number}: a choice must be a number from 0 up, or STAY_OUT, not {choice!r}"
        )
    return Choice(float(choice), mode, server=as_choice(given).server)
