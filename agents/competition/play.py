"""The devices' side of a competition. A strategy chooses for each server as if it were alone."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from .. import search
from ..base import Booleans, Floats, Integers, MarketError, Totals, rows_by_kind
from ..dynamics.play import Play, least_of_others
from ..dynamics.turns import Turn
from ..game.actions import Actions, Choice
from ..game.game import Game, take_totals
from ..game.options import BEST_RESPONSE
from ..strategies.base import Situation, Strategy
from .competition import Competition
from .deviations import utility_of_reports
from .moves import Moves
from .order import in_turn
from .outcome import CompetitionOutcome
from .standing import Standing, searching

Prospects = list[tuple[Game, Totals]]


@dataclass(frozen=True)
class CompetingPlay:
    """`Play`, for a competition."""

    play: Play
    game: Competition

    def kept(self) -> Moves:
        """What the terms leave of the devices' last moves."""
        last, games = self.game.moves(self.play.last_choice), enumerate(self.game.games)
        each = [self.play.kept(game, last.seen_by(server).amount) for server, game in games]
        return Moves.picked(each, last.server)

    def choose(self, turns: Mapping[int, Turn]) -> Moves:
        """Every device's move for this round. The rows in `turns` are asked in any case."""
        play, count = self.play, len(self.game.server)
        at_once = play.dynamics.order == "simultaneous"
        game = searching(self.game, search.grid_size(count if at_once else 1))
        standing, has_turn = Standing(game, self.kept()), np.isin(np.arange(count), list(turns))
        moving = np.flatnonzero(self._revising | has_turn | ~np.isnan(self._planned.amount))
        decide = partial(self._decide, standing, turns)
        if not at_once:
            queue = play.in_order(game.games[0], moving)
            in_turn(standing, queue, decide, alone=has_turn | ~play.built_in)
            return standing.moves
        new = standing.moves.copy()
        for rows in filter(len, [*moving[has_turn[moving], None], moving[~has_turn[moving]]]):
            new[rows] = decide(rows)
        applies = standing.needs_consent(np.arange(count), new)
        standing.move(np.flatnonzero(~applies), new[~applies])
        for row in play.in_order(game.games[0], np.flatnonzero(applies))[:, None]:
            if standing.admits(row, new[row])[0]:  # those before it are members by now
                standing.move(row, new[row])
        return standing.moves

    def report(self, lies: Floats) -> Floats | None:
        """`Play.report`. A device tells all the servers the same."""
        if not self.play.defining("report").any():
            return None
        utility = partial(utility_of_reports, self.game, self.kept())
        return self.play.picked_reports(self.game.games[0], lies, utility)

    def learn(self, outcome: CompetitionOutcome) -> None:
        """Show each server's round to the strategies. Where a device was not, it stayed out."""
        if not (learns := self.play.defining("learn")).any():
            return
        moves, utility = outcome.moves, outcome.settlement.utility
        prospects = Standing(outcome.game, moves).prospects(np.arange(len(utility)))
        for server, own in enumerate(outcome.by_server.values()):
            least = least_of_others(own.game, own.choice, own.measurement.flagged)
            had = np.where(moves.server == server, utility, outcome.utility_alone)
            is_told = ~self._has_one_memory | (np.maximum(moves.server, 0) == server)
            for number, rows in self.play.by_strategy(learns & is_told):
                seen = self._situation(prospects, server, number, rows, rows)
                seen = replace(seen, peers_least=least[rows])
                self.play.strategies[number].learn(seen, own.choice[rows], had[rows])

    def _decide(self, standing: Standing, turns: Mapping[int, Turn], rows: Integers) -> Moves:
        """The moves of some devices. One that has a turn comes by itself."""
        play, prospects, planned = self.play, standing.prospects(rows), self._planned
        told = None
        if turn := turns.get(int(rows[0])):
            told = turn(self._in_its_turn(standing, prospects, rows))
        is_directed = ~np.isnan(planned.amount[rows]) | (told is not None)
        if turn and not (is_directed[0] or self._revising[rows[0]]):
            return standing.moves[rows]
        wishes = [Actions.of(np.zeros(len(rows))) for _ in prospects]
        appeal = np.empty((len(prospects), len(rows)))
        for kind, at in rows_by_kind(2 * play.strategy[rows] + is_directed):
            (number, directed), own = divmod(kind, 2), rows[at]
            wish = told or Choice(
                planned.amount[own], planned.mode[own], server=planned.server[own]
            )
            for server, each in enumerate(wishes):
                seen = self._situation(prospects, server, number, own, at)
                each[at], appeal[server, at] = self._wish(number, seen, wish if directed else None)
        return standing.placed(rows, wishes, appeal)

    def _wish(self, number: int, seen: Situation, given: Choice | None) -> tuple[Actions, Floats]:
        """The choice for one server, the strategy's unless one is given, and its appeal."""
        strategy = self.play.strategies[number]
        if given is None:
            choice = self.play.ask(number, seen)
            appeal = np.asarray(strategy.appeal(seen, choice), dtype=np.float64)
            if appeal.shape not in ((), choice.amount.shape) or not np.all(appeal < np.inf):
                raise MarketError(
                    f"the strategy {type(strategy).__name__} must give one number as its appeal, "
                    "or one for each device that it is asked about"
                )
            return choice, appeal
        if np.any(responds := given.amount == BEST_RESPONSE):
            best = seen.game.best_choice(seen.others)[0]
            amount = np.where(responds, best.amount, given.amount)
            given = Choice(amount, np.where(responds, best.mode, given.mode), server=given.server)
        choice = self.play.granted(number, seen, given)
        return choice, Strategy.appeal(strategy, seen, choice)

    def _in_its_turn(self, standing: Standing, prospects: Prospects, row: Integers) -> Situation:
        """What one device sees at the server of its best response, and from there at all."""
        number, servers = int(self.play.strategy[row[0]]), range(len(prospects))
        each = [self._situation(prospects, server, number, row, 0 * row) for server in servers]
        best = max(int(standing.best(row)[0].server[0]), 0)
        return replace(each[best], by_server={it.server: it for it in each if it.server})

    def _situation(
        self, prospects: Prospects, server: int, number: int, rows: Integers, at: Integers
    ) -> Situation:
        """What the devices in some rows see of a server. They are `at` these in the prospects."""
        (game, others), name = prospects[server], list(self.game.by_server)[server]
        if len(at) < len(game.truth):
            game, others = game.take(at), take_totals(others, at)
        memory = self.play.memory_of(number, rows, "" if self._has_one_memory[rows[0]] else name)
        streams = self.play.streams.at(name)
        return Situation(game, others, self._peers[rows], memory, streams, server=name)

    @cached_property
    def _has_one_memory(self) -> Booleans:
        """A strategy that plans must read there what it has learned. Others have one by server."""
        return self.play.defining("plan_ahead")

    @cached_property
    def _revising(self) -> Booleans:
        return self.play.revising(self.game.truth)

    @cached_property
    def _peers(self) -> Floats:
        return self.play.peers_last_mean(self.game.games[0])

    @cached_property
    def _planned(self) -> Choice:
        zeros = np.zeros(len(self.game.server), dtype=np.int64)
        return self.play.planned or Choice(zeros + np.nan, zeros, server=np.full(len(zeros), ""))
