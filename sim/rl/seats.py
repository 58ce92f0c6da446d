"""What an outside agent sees and does, as a device or as the server."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...agents.base import Floats, MarketError
from ...agents.game.actions import Actions, Choice
from ...agents.game.game import Game
from ...agents.game.options import STAY_OUT
from ..errors import MarketWarning
from ..market.market import Market
from ..searches.axes import Interval
from ..searches.space import Space

_PUBLIC = ("participants", "total_claimed", "accuracy")
"""What everyone learns of the last round. What was really collected is not among it."""
_OWN_TYPE = ("cost", "capacity", "utility_alone")
_OWN_OUTCOME = ("joined", "claimed", "payment", "utility")
_LIMITS = ("least_allowed", "most_allowed", "most_in_time")
_FOR_THE_EXPERIMENTER = ("claimed", "contribution", "expected_utility", "regret")


class Move(NamedTuple):
    """A device's action, once it is checked."""

    share: float
    mode: int
    report: float | None


@dataclass(frozen=True)
class DeviceSeat:
    """One device. Its strategy has no say."""

    number: int
    modes: int
    """How many it has."""
    terms: tuple[str, ...]
    """The mechanism's columns, such as a price."""
    maximum: float | None
    reports: Interval | None
    sees_terms: bool
    """False if the terms depend on actions that are taken at the same time as its own."""
    is_flat: bool
    """Whether an action with several parts is one vector, and not a dictionary."""

    @property
    def name(self) -> str:
        """PettingZoo's name for its agent."""
        return f"device_{self.number}"

    @property
    def observed(self) -> list[str]:
        """The entries of an observation."""
        last = [f"last_{name}" for name in (*_OWN_OUTCOME, *_PUBLIC)]
        if not self.sees_terms:
            return ["progress", *_OWN_TYPE, *last, *(f"last_{name}" for name in self.terms)]
        return ["progress", *_OWN_TYPE, *last, *self.terms, *_LIMITS]

    def action_space(self) -> spaces.Space[Any]:
        """The contribution alone, unless there is more to choose."""
        if self.is_flat or len(self._parts) == 1:
            return spaces.Box(-1, 1, (len(self._parts),))
        every = {
            "contribution": spaces.Box(-1, 1, (1,)),
            "mode": spaces.Discrete(self.modes),
            "report": spaces.Box(0, 1, (1,)),
        }
        return spaces.Dict({name: every[name] for name in self._parts})

    def move(self, action: Any) -> Move:
        """Raises `MarketError` if the action is not of its space's shape."""
        parts = self._from_vector(action) if self.is_flat else action
        parts = parts if isinstance(parts, Mapping) else {"contribution": parts}
        if set(parts) != set(self._parts):
            raise MarketError(f"{self.name}'s action must have just {' and '.join(self._parts)}")
        (mode,) = _within(
            f"{self.name}'s mode", parts.get("mode", 0), 0, self.modes - 1, whole=True
        )
        (share,) = _within(self.name, parts["contribution"], -1, 1)
        report = self.reports and self.reports.at(*_within(self.name, parts["report"], 0, 1))
        return Move(share, int(mode), report)

    @property
    def _parts(self) -> list[str]:
        return ["contribution", *["mode"] * (self.modes > 1), *["report"] * bool(self.reports)]

    def _from_vector(self, action: Any) -> dict[str, float]:
        """Each entry runs from −1 to 1, and the modes split that range equally."""
        numbers = _within(self.name, action, -1, 1, len(self._parts))
        parts = dict(zip(self._parts, numbers, strict=True))
        if "mode" in parts:
            parts["mode"] = min(int((parts["mode"] + 1) / 2 * self.modes), self.modes - 1)
        if "report" in parts:
            parts["report"] = (parts["report"] + 1) / 2
        return parts

    def choice(self, move: Move, game: Game) -> Choice:
        """The nearest that the terms allow."""
        own = self._own(game)
        amount = move.share * (self.maximum or own.truth.capacity[0])
        allowed = own.allowed(Actions.of(np.array([STAY_OUT if amount < 0 else amount]), move.mode))
        return Choice(float(allowed.amount[0]), move.mode)

    def observe(self, market: Market, game: Game) -> list[float]:
        """What it knows of itself, of the last round, and of the terms of `game`."""
        own, device, last = self._own(game), market.device(self.number), _last_row(market)
        known = [
            market.round / market.settings.rounds,
            *(getattr(own.truth, name)[0] for name in _OWN_TYPE),
            *(getattr(device, name, 0) for name in _OWN_OUTCOME),
            *(last.get(name, 0) for name in _PUBLIC),
        ]
        if not self.sees_terms:
            return [*known, *(last.get(name, 0) for name in self.terms)]
        ends = own.options.grid(2, np.inf)
        allowed = ends[ends >= 0].tolist() or [STAY_OUT]
        posted = (game.forecast.get(name, 0) for name in self.terms)
        return [*known, *posted, min(allowed), max(allowed), own.truth.most_in_time[0]]

    def outcome(self, market: Market) -> tuple[float, dict[str, float]]:
        """The device's reward for the last round, and its `info`."""
        device = market.device(self.number)
        return device.utility, {name: getattr(device, name) for name in _FOR_THE_EXPERIMENTER}

    def is_in(self, game: Game) -> bool:
        """Whether it is still in the market."""
        row = game.truth.device.searchsorted(self.number)
        return self.number in game.truth.device[row : row + 1]

    def _own(self, game: Game) -> Game:
        return game.take(game.truth.device.searchsorted([self.number]))


@dataclass(frozen=True)
class ServerSeat:
    """The server, which sets some of its mechanism's parameters anew for each round."""

    space: Space
    name = "server"

    @property
    def observed(self) -> list[str]:
        """The entries of an observation."""
        return ["progress", *(f"last_{name}" for name in self._columns)]

    def action_space(self) -> spaces.Space[Any]:
        """How far along its range each parameter lies."""
        return spaces.Box(0, 1, (len(self.space.axes),))

    def move(self, action: Any) -> dict[str, Any]:
        """The parameters that an action stands for."""
        parts = _within(self.name, action, 0, 1, len(self.space.axes))
        values = self.space.values(self.space.at(dict(zip(self.space.axes, parts, strict=True))))
        return {key.removeprefix("mechanism."): each for key, each in values.items()}

    def observe(self, market: Market, game: Game | None) -> list[float]:
        """The last round, as far as a server can know it."""
        last = _last_row(market)
        return [market.round / market.settings.rounds, *(last.get(it, 0) for it in self._columns)]

    def outcome(self, market: Market) -> tuple[float, dict[str, float]]:
        """The server's reward for the last round, and as its `info` that round's row."""
        return _last_row(market)["server_utility"], dict(_last_row(market))

    @property
    def _columns(self) -> tuple[str, ...]:
        return "devices", *_PUBLIC, "payments", "server_utility", *self.space.base.mechanism.columns


def _last_row(market: Market) -> Mapping[str, Any]:
    return market.history[-1] if market.history else {}


def _within(
    who: str, action: Any, low: int, high: int, count: int = 1, whole: bool = False
) -> list[float]:
    """An action as so many numbers from `low` to `high`. Overshooting gets a warning."""
    try:  # as objects, since a whole number may be too large for a float
        near = [min(max(each, low - 1), high + 1) for each in np.asarray(action, object).flat]
        numbers: Floats = np.array(near, dtype=np.float64)
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if len(numbers) != count or np.isnan(numbers).any() or (whole and (numbers % 1).any()):
        wanted = f"{count} numbers" if count > 1 else f"one {'whole ' * whole}number"
        raise MarketError(f"{who} needs {wanted} from {low} to {high}, not {action!r:.60}")
    if ((numbers < low) | (numbers > high)).any():
        message = f"an action was cut to its range, from {low} to {high}"
        warnings.warn(message, MarketWarning, stacklevel=4)
    return numbers.clip(low, high).tolist()
