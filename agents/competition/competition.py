"""The round's game where servers compete, or devices are rivals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..base import Floats, Integers
from ..devices.profiles import Profiles
from ..game.actions import Actions
from ..game.game import Game
from ..search import Rows
from ..solvers.misreports import held
from .moves import NOWHERE, Moves, at_own_server
from .rivalry import Rivalry


@dataclass(frozen=True)
class Competition:
    """Every server's posted terms. It is `Round.game` in a market with `[servers]` or `rivalry`.

    >>> game = sim.Market("two_pots").open_round().game
    >>> game.by_server["north"].terms
    {'pot': 16.0}
    """

    by_server: Mapping[str, Game]
    """Each open server's game, by its name. None of them counts rivalry."""
    by_consent: frozenset[str]
    """The servers that a newcomer can join only if no member loses."""
    rivalry: Rivalry | None
    server: Integers
    """Each device's place in `by_server`, as it has chosen last, or −1 if it is at none."""

    @classmethod
    def of(cls, game: "Game | Competition") -> "Competition":
        """Any game as a competition. One server has all the devices."""
        if isinstance(game, Competition):
            return game
        return cls(game.by_server, frozenset(), None, np.zeros(len(game.truth), dtype=np.int64))

    @cached_property
    def games(self) -> tuple[Game, ...]:
        """The servers' games, by place."""
        return tuple(self.by_server.values())

    @cached_property
    def needs_consent(self) -> np.ndarray:
        """By place, and last for `NOWHERE`: whether entry is by consent."""
        return np.array([*(name in self.by_consent for name in self.by_server), False])

    @property
    def is_entangled(self) -> bool:
        """Whether a choice must be weighed against each other device, and not only their totals."""
        return bool(self.rivalry or self.by_consent)

    @property
    def truth(self) -> Profiles:
        """The devices' true types. Deadlines and chances of a flag are in each server's game."""
        return self.games[0].truth

    @property
    def reports(self) -> Profiles:
        """What the devices told all the servers."""
        return self.games[0].reports

    @property
    def most_modes(self) -> int:
        """The largest number of modes that any device has."""
        return self.games[0].most_modes

    @property
    def mode(self) -> Integers:
        """The number of the mode that each device is in."""
        return at_own_server((each.mode for each in self.games), self.server)

    def names(self, server: Integers) -> np.ndarray:
        """The names of the servers at some places, and "" for `NOWHERE`."""
        return np.array([*self.by_server, ""])[server]

    def places(self, names: np.ndarray) -> Integers:
        """Undo `names`. A server that is not open is `NOWHERE`."""
        matches = np.asarray(names)[..., None] == np.array(list(self.by_server))
        return np.where(matches.any(axis=-1), matches.argmax(axis=-1), NOWHERE)

    def with_games(self, games: list[Game]) -> "Competition":
        """The same servers, with other games."""
        return replace(self, by_server=dict(zip(self.by_server, games, strict=True)))

    def take(self, rows: Rows) -> "Competition":
        """The competition as some of the devices face it."""
        games = {name: each.take(rows) for name, each in self.by_server.items()}
        rivalry = self.rivalry and self.rivalry.take(rows)
        return Competition(games, self.by_consent, rivalry, self.server[rows])

    def scanning(self, points: int) -> "Competition":
        """The competition whose best responses scan so many points."""
        return self.with_games([replace(each, scan=points) for each in self.games])

    def at(self, moves: Moves) -> "Competition":
        """The competition with the devices at the servers, and in the modes, of some moves."""
        in_modes = self.with_games([each.in_modes(moves.mode) for each in self.games])
        return replace(in_modes, server=moves.server)

    def moves(self, choice: Floats) -> Moves:
        """Some amounts, at the servers and in the modes that the devices are in."""
        return Moves.to(self.server, choice, self.mode)

    def allowed(self, wish: Moves) -> Moves:
        """The moves on offer that are nearest to these, at the same servers."""
        each = [game.allowed(wish.seen_by(at)) for at, game in enumerate(self.games)]
        return Moves.picked(each, wish.server)

    def held(self, moves: Moves) -> Moves:
        """What these terms leave of some moves. A faker keeps a claim above its capacity."""
        games = enumerate(self.at(moves).games)
        each = [Actions(held(game, moves.seen_by(at).amount), moves.mode) for at, game in games]
        return Moves.picked(each, moves.server)
