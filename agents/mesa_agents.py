"""The Mesa agents. The market's state lives in arrays, and a device is a view of one row."""

from collections.abc import Callable
from typing import Any

import mesa

from .base import Floats, Numbers
from .devices.profiles import Profiles
from .game.game import Game
from .mechanisms import Context, Mechanism


class _Agent(mesa.Agent):
    def __init__(self, model: mesa.Model, unique_id: int) -> None:
        super().__init__(model)
        # Mesa 3.3 counts agents in a table on the class, which would keep every model alive.
        getattr(mesa.Agent, "_ids", {}).pop(model, None)
        self.unique_id = unique_id


class Server(_Agent):
    """Posts the mechanism, and values the model."""

    def __init__(
        self, model: mesa.Model, mechanism: Mechanism, value: Callable[[Numbers], Floats]
    ) -> None:
        super().__init__(model, unique_id=1)
        self.mechanism = mechanism
        self.value = value
        """φ_C."""

    def post(self, context: Context, truth: Profiles, reports: Profiles) -> Game:
        """Announce the round's terms, which depend on the reports alone."""
        return Game.posted(self.mechanism, context, truth, reports)

    def utility(self, accuracy: float, paid: float) -> float:
        """φ_C(A) less what it paid out."""
        return float(self.value(accuracy)) - paid


class Device(_Agent):
    """One device. Its attributes are the columns of the `agents` table, for the latest round.

    `number` is its number in the log. Mesa's `unique_id` is not.
    """

    def __init__(self, model: mesa.Model, number: int, look_up: Callable[[int, str], Any]) -> None:
        self.number, self._look_up = number, look_up
        super().__init__(model, unique_id=number + 2)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._look_up(self.number, name)

    def __repr__(self) -> str:
        return f"Device({self.number})"
