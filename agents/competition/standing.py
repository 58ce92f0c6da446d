"""Who is where, and what every other choice would be worth while the others stay there."""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from ..base import Booleans, Floats, Integers, Totals
from ..game.actions import Actions
from ..game.game import Game
from ..game.settlement import below
from .competition import Competition
from .moves import NOWHERE, Moves
from .prospect import Prospect, Spillover

_AT_ONCE = 2**16
"""How many devices are weighed in one go, each counted with its tries. That bounds the memory."""
_RIVALS_SCAN = 96
"""The most points that a rival scans, since it works out each of its rivals' accuracy at each."""
_TIE = 1e-10


class Standing:
    """The devices' moves, with each server's totals.

    A *place* is a device's position in the competition, which may hold several `markets` one after
    the other. `rest` has, by server, what devices that are left out add to each market's totals.
    """

    def __init__(
        self, game: Competition, moves: Moves, markets: int = 1, rest: Sequence[Totals] = ()
    ) -> None:
        self.game, self.moves, self.markets = game, moves.copy(), markets
        self.size = len(moves.amount) // markets
        self._parts = self._parts_of(game, moves)
        self._totals = [
            {
                name: part.reshape(markets, -1).sum(axis=1) + (rest[at][name] if rest else 0)
                for name, part in parts.items()
            }
            for at, parts in enumerate(self._parts)
        ]

    def move(self, places: Integers, new: Moves) -> None:
        """Let some devices make other moves."""
        market, added = places // self.size, self._parts_of(self.game.take(places), new)
        for parts, totals, own in zip(self._parts, self._totals, added, strict=True):
            for name, part in parts.items():
                np.add.at(totals[name], market, own[name] - part[places])
                part[places] = own[name]
        self.moves[places] = new
        vars(self).pop("utility", None)

    @cached_property
    def utility(self) -> Floats:
        """What every device expects."""
        return self.expected()[1]

    def expected(self, collected: Floats | None = None) -> tuple[Floats, Floats]:
        """Every device's expected accuracy and utility. One that `collected` less knows that."""
        truth, moves = self.game.truth, self.moves
        accuracy, utility = truth.accuracy_alone.copy(), truth.utility_alone.copy()
        for server in range(len(self._parts)):
            if len(places := np.flatnonzero(moves.server == server)):
                own = None if collected is None else collected[places]
                accuracy[places], utility[places] = self._members(server, places).joining(
                    moves.amount[places], self._others(server, places), own
                )
        if rivalry := self.game.rivalry:
            utility -= rivalry.cost_at(accuracy, self.markets)
        return accuracy, utility

    def prospects(self, places: Integers) -> list[tuple[Game, Totals]]:
        """For each server: the game that some devices would play there, and the others' totals."""
        games, servers = self.game.take(places).games, range(len(self._parts))
        if self.game.rivalry:
            rivalry = self.game.rivalry.take(places)
            at_each = [self._rivals_at(server, places, {}) for server in servers]
            total = self._rivals_out(places) + sum(at_each)
            games = [
                Prospect.of(
                    game,
                    Spillover(rivalry, places, total - here, partial(self._rivals_at, server)),
                    rivalry.cost(total),
                )
                for server, game, here in zip(servers, games, at_each, strict=True)
            ]
        return [(game, self._others(server, places)) for server, game in enumerate(games)]

    def best(self, places: Integers) -> tuple[Moves, Floats]:
        """Each device's best move and its utility. It applies to a server with its best choice."""
        prospects = self.prospects(places)
        found = [game.best_choice(others) for game, others in prospects]
        values = np.array([value for _, value in found])
        best = self.placed(places, [wish for wish, _ in found], values)
        alone = prospects[0][0].truth.utility_alone
        return best, np.vstack([values, alone])[best.server, np.arange(len(places))]

    def placed(self, places: Integers, wishes: Sequence[Actions], appeal: Floats) -> Moves:
        """Each device at the server that appeals most, of those that it wants and that take it.

        It has a wish for each server, and an appeal [servers, devices]. On a tie it does not move,
        or else draws lots, so that the order of the servers favours none.
        """
        devices, now = np.arange(len(places)), self.moves.server[places]
        is_open = np.array([each.amount >= 0 for each in wishes])
        appeal, unchecked = np.maximum(appeal, -1e300), np.ones(len(places), dtype=bool)
        numbers = self.game.truth.device[places]
        lots = np.array([each.context.streams.uniform("tie", numbers) for each in self.game.games])
        while True:
            offers = np.where(is_open, appeal, -np.inf)
            top = offers.max(axis=0)
            tied = is_open & (offers >= top - _TIE * np.maximum(np.abs(top), 1))
            stays = (now != NOWHERE) & tied[now, devices]
            server = np.where(stays, now, (tied * lots).argmax(axis=0))
            moves = Moves.picked(wishes, np.where(is_open.any(axis=0), server, NOWHERE))
            unchecked[unchecked] = ~self.admits(places[unchecked], moves[unchecked])
            if not unchecked.any():
                return moves
            is_open[server[unchecked], devices[unchecked]] = False

    def admits(self, places: Integers, moves: Moves) -> Booleans:
        """Whether each of these moves, made by itself, has any consent that it needs."""
        admitted = ~self.needs_consent(places, moves)
        if len(asking := np.flatnonzero(~admitted)):
            admitted[asking] = self.tried(places[asking, None], moves[asking, None])[:, 0] > -np.inf
        return admitted

    def needs_consent(self, places: Integers, moves: Moves) -> Booleans:
        """Which moves enter a server whose members must consent."""
        return self.game.needs_consent[moves.server] & (moves.server != self.moves.server[places])

    def tried(self, places: Integers, moves: Moves) -> Floats:
        """The utilities [tries, members] of groups that make these moves together.

        They are −∞ where another member of a server that one of them enters does not consent.
        """
        size = max(_AT_ONCE // (self.size if self.game.is_entangled else places.shape[1]), 1)
        some = (slice(at, at + size) for at in range(0, len(places), size))
        return np.vstack([self._tried(places[each], moves[each]) for each in some])

    def _tried(self, places: Integers, moves: Moves) -> Floats:
        tries, market = len(places), places[:, 0] // self.size
        if not self.game.is_entangled:
            rest = [
                {name: totals[name][market] - it[places].sum(axis=1) for name, it in parts.items()}
                for parts, totals in zip(self._parts, self._totals, strict=True)
            ]
            among = Standing(self.game.take(places.ravel()), moves.reshape(-1), tries, rest)
            return among.utility.reshape(places.shape)
        everyone, own = self._markets_of(places[:, 0]), (np.c_[:tries], places % self.size)
        after = self.moves[everyone]
        after[own] = moves
        utility = Standing(self.game.take(everyone.ravel()), after.reshape(-1), tries).utility
        loses = below(utility := utility.reshape(everyone.shape), self.utility[everyone])
        loses[own] = False
        entered = np.zeros((tries, len(self.game.needs_consent)), dtype=bool)
        np.logical_or.at(entered, (own[0], moves.server), self.needs_consent(places, moves))
        is_refused = (loses & entered[own[0], after.server]).any(axis=1, keepdims=True)
        return np.where(is_refused, -np.inf, utility[own])

    def _rivals_out(self, places: Integers) -> Floats:
        """The summed accuracy of each device's rivals that stay out."""
        everyone, minded = self._rivals_of(places, NOWHERE)
        return (self.game.truth.accuracy_alone[everyone] * minded).sum(axis=1)

    def _rivals_at(self, server: int, places: Integers, parts: Totals) -> Floats:
        """That of its rivals at a server, to whose totals it adds `parts` [..., devices]."""
        shape = np.broadcast_shapes(places.shape, *map(np.shape, parts.values()))
        total, size = np.zeros(shape), max(_AT_ONCE * len(places) // np.prod(shape) // self.size, 1)
        for first in range(0, len(places), size):
            everyone, minded = self._rivals_of(places[first : first + size], server)
            if not minded.any():
                continue
            rivals, asker = everyone[minded], first + np.nonzero(minded)[0]
            others = {
                name: each - self._parts[server][name][places[asker]]
                for name, each in self._others(server, rivals).items()
            }
            others |= {name: others[name] + each[..., asker] for name, each in parts.items()}
            claimed = self.moves.amount[rivals] + np.zeros((*shape[:-1], 1))
            accuracy = self._members(server, rivals).joining(claimed, others)[0] + 0 * claimed
            askers, starts = np.unique(asker, return_index=True)
            total[..., askers] = np.add.reduceat(accuracy, starts, axis=-1)
        return total

    def _rivals_of(self, places: Integers, server: int) -> tuple[Integers, Booleans]:
        """For each device, the places of its market, and which are its rivals at a server."""
        assert self.game.rivalry
        everyone = self._markets_of(places)
        minded = self.game.rivalry.minds(places[:, None], everyone)
        return everyone, minded & (self.moves.server[everyone] == server)

    def _markets_of(self, places: Integers) -> Integers:
        return (places - places % self.size)[:, None] + np.arange(self.size)

    def _members(self, server: int, places: Integers) -> Game:
        return self.game.games[server].take(places).in_modes(self.moves.mode[places])

    def _others(self, server: int, places: Integers) -> dict[str, Floats]:
        totals, market = self._totals[server], places // self.size
        return {name: totals[name][market] - it[places] for name, it in self._parts[server].items()}

    @staticmethod
    def _parts_of(game: Competition, moves: Moves) -> list[Totals]:
        games = enumerate(game.at(moves).games)
        return [each.parts(moves.seen_by(server).amount) for server, each in games]


def searching(game: Competition, points: int) -> Competition:
    """The competition whose best responses scan so many points, or fewer among rivals."""
    return game.scanning(min(points, _RIVALS_SCAN) if game.rivalry else points)
