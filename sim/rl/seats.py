"""What an outside agent sees and does, as a device or as the server."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...agents.base import Floats, MarketError
from ...agents.competition.either import AnyGame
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
    server: str


@dataclass(frozen=True, eq=False)
class DeviceSeat:
    """One device. Its strategy has no say."""

    number: int
    modes: int
    """How many it has."""
    terms: Mapping[str, tuple[str, ...]]
    """By server, its mechanisms' columns, such as a price."""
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
        names = ["progress", *_OWN_TYPE, *last]
        for server, terms in self.terms.items():
            own = [*terms, *_LIMITS] if self.sees_terms else [f"last_{name}" for name in terms]
            own += [f"last_{name}" for name in ("joined", *_PUBLIC) if server]
            names += [f"{server}.{name}" if server else name for name in own]
        return names

    def action_space(self) -> spaces.Space[Any]:
        """The contribution alone, unless there is more to choose."""
        if self.is_flat or len(self._parts) == 1:
            return spaces.Box(-1, 1, (len(self._parts),))
        every = {
            "contribution": spaces.Box(-1, 1, (1,)),
            "mode": spaces.Discrete(self.modes),
            "report": spaces.Box(0, 1, (1,)),
            "server": spaces.Discrete(len(self.terms)),
        }
        return spaces.Dict({name: every[name] for name in self._parts})

    def move(self, action: Any) -> Move:
        """Raises `MarketError` if the action is not of its space's shape."""
        parts = self._from_vector(action) if self.is_flat else action
        parts = parts if isinstance(parts, Mapping) else {"contribution": parts}
        if set(parts) != set(self._parts):
            raise MarketError(f"{self.name}'s action must have just {' and '.join(self._parts)}")
        mode, server = (
            int(*_within(f"{self.name}'s {key}", parts.get(key, 0), 0, count - 1, whole=True))
            for key, count in self._counts.items()
        )
        (share,) = _within(self.name, parts["contribution"], -1, 1)
        report = self.reports and self.reports.at(*_within(self.name, parts["report"], 0, 1))
        return Move(share, mode, report, list(self.terms)[server])

    @property
    def _parts(self) -> list[str]:
        mode, server = ([key] * (count > 1) for key, count in self._counts.items())
        return ["contribution", *mode, *["report"] * bool(self.reports), *server]

    @property
    def _counts(self) -> dict[str, int]:
        return {"mode": self.modes, "server": len(self.terms)}

    def _from_vector(self, action: Any) -> dict[str, float]:
        """Each entry runs from −1 to 1, and modes and servers split that range equally."""
        numbers = _within(self.name, action, -1, 1, len(self._parts))
        parts = dict(zip(self._parts, numbers, strict=True))
        for key in self._counts.keys() & parts.keys():
            parts[key] = min(int((parts[key] + 1) / 2 * self._counts[key]), self._counts[key] - 1)
        if "report" in parts:
            parts["report"] = (parts["report"] + 1) / 2
        return parts

    def choice(self, move: Move, game: AnyGame) -> Choice:
        """The nearest that the terms allow. At a server that is not open, that is staying out."""
        if move.server not in game.by_server:
            return Choice(STAY_OUT)
        own = self._own(game.by_server[move.server])
        amount = move.share * (self.maximum or own.truth.capacity[0])
        allowed = own.allowed(Actions.of(np.array([STAY_OUT if amount < 0 else amount]), move.mode))
        return Choice(float(allowed.amount[0]), move.mode, server=move.server)

    def observe(self, market: Market, game: AnyGame) -> list[float]:
        """What it knows of itself, of the last round, and of the terms of `game`."""
        own = self._own(next(iter(game.by_server.values())))
        device, last = market.device(self.number), _last_row(market)
        known = [
            market.round / market.settings.rounds,
            *(getattr(own.truth, name)[0] for name in _OWN_TYPE),
            *(getattr(device, name, 0) for name in _OWN_OUTCOME),
            *(last.get(name, 0) for name in _PUBLIC),
        ]
        for server, terms in self.terms.items():
            last = _last_row(market, server)
            if self.sees_terms:
                known += self._offer(game.by_server.get(server), terms)
            else:
                known += [last.get(name, 0) for name in terms]
            if server:
                known += [getattr(device, "server", "") == server]
                known += [last.get(name, 0) for name in _PUBLIC]
        return known

    def _offer(self, game: Game | None, terms: tuple[str, ...]) -> list[float]:
        """One server's terms and `_LIMITS`. One that is not open has no game."""
        if not game:
            return [*[0.0] * len(terms), STAY_OUT, STAY_OUT, 0.0]
        ends = (own := self._own(game)).options.grid(2, np.inf)
        allowed = ends[ends >= 0].tolist() or [STAY_OUT]
        posted = (game.forecast.get(name, 0) for name in terms)
        return [*posted, min(allowed), max(allowed), own.truth.most_in_time[0]]

    def outcome(self, market: Market) -> tuple[float, dict[str, float]]:
        """The device's reward for the last round, and its `info`."""
        device = market.device(self.number)
        return device.utility, {name: getattr(device, name) for name in _FOR_THE_EXPERIMENTER}

    def is_in(self, game: AnyGame) -> bool:
        """Whether it is still in the market."""
        row = game.truth.device.searchsorted(self.number)
        return self.number in game.truth.device[row : row + 1]

    def _own(self, game: Game) -> Game:
        return game.take(game.truth.device.searchsorted([self.number]))


@dataclass(frozen=True)
class ServerSeat:
    """The server, which sets some of its mechanism's parameters anew for each round."""

    space: Space
    server: str

    @property
    def name(self) -> str:
        """PettingZoo's name for its agent."""
        return f"server_{self.server}" if self.server else "server"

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
        return {key.rpartition("mechanism.")[2]: each for key, each in values.items()}

    def observe(self, market: Market, game: AnyGame | None) -> list[float]:
        """The last round, as far as a server can know it."""
        last = _last_row(market, self.server)
        return [market.round / market.settings.rounds, *(last.get(it, 0) for it in self._columns)]

    def outcome(self, market: Market) -> tuple[float, dict[str, float]]:
        """The server's reward for the last round, and as its `info` that round's row."""
        last = _last_row(market, self.server)
        return last["server_utility"], dict(last)

    @property
    def _columns(self) -> tuple[str, ...]:
        terms = self.space.base.by_server[self.server].mechanism.columns
        return "devices", *_PUBLIC, "payments", "server_utility", *terms


def _last_row(market: Market, server: str = "") -> Mapping[str, Any]:
    """That of `rounds`, or of a named server."""
    desk = market.core.state.desks.get(server)
    rows = (desk.history if desk else ()) if server else market.history
    return rows[-1] if rows else {}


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
