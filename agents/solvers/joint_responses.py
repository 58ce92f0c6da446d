"""The amounts that serve a few devices best together, while all the others hold their choices.

Only the few are played, in a stack with a market for each try. The others enter as their totals.
The search tries one device's amount at a time, and all alike. Then it takes ever smaller steps,
which also move samples from one device to another.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from .. import search
from ..base import Floats, Integers
from ..game.actions import Actions
from ..game.effort import HONEST, Effort
from ..game.environment import Beliefs, Rest
from ..game.game import Game, take_totals
from ..game.options import STAY_OUT, Menu, Range
from ..game.outcome import resolve
from ..game.stack import Posts, side_by_side, stack_size
from .misreports import held
from .stackelberg import post

_MOST_ROWS = 2**17
"""In one stack of tries, which bounds the memory."""
_STEPS = 3.0 ** -np.arange(3)


@dataclass(frozen=True)
class Depth:
    """How hard the amounts are searched."""

    points: int
    """In the grid of each device's amounts."""
    passes: int
    """Of ever smaller steps."""
    all_within: int
    """Every combination is tried if there are no more than so many."""


ROUGH, FINE = Depth(8, 3, 32), Depth(128, 40, 4096)
_AS_PLAYED = Depth(0, 0, 1)


@dataclass(frozen=True)
class Deviations:
    """Groups of one size, each with its reports and modes. All arrays are [groups, members]."""

    rows: Integers
    lies: Floats
    """The multiple of its true cost that each reports."""
    modes: Integers

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Integers | slice) -> "Deviations":
        return Deviations(self.rows[index], self.lies[index], self.modes[index])


class JointResponses:
    """A round as it was played: its `game`, in the devices' modes, and their choices."""

    def __init__(self, game: Game, choice: Floats, scripted: np.ndarray = HONEST) -> None:
        """`scripted` has the forgery of each device's strategy. No deviator may have one."""
        self.game, self.choice = game, choice
        self._scripted = np.broadcast_to(scripted, choice.shape)
        cost = game.truth.cost
        self.lies = np.divide(game.reports.cost, cost, out=np.ones(len(cost)), where=cost > 0)
        """The multiple of its cost that each device did report."""

    def best(self, asked: Deviations, depth: Depth) -> tuple[Floats, Floats]:
        """Each group's best amounts [groups, members], and the sum of its expected utilities."""
        amounts, utility = np.empty(asked.rows.shape), np.empty(len(asked))
        labels, size = self._posts_for(asked), stack_size(self.game.truth)
        for first in range(0, labels.max() + 1, size):
            some = np.flatnonzero((labels >= first) & (labels < first + size))
            for places, found in self._in_one_stack(asked[some], labels[some] - first, depth):
                amounts[some[places]], utility[some[places]] = found
        return amounts, utility

    def as_played(self, rows: Integers) -> Floats:
        """The sum of the expected utilities in each of some groups [groups, members]."""
        asked = Deviations(rows, self.lies[rows], self.game.mode[rows])
        return self.best(asked, _AS_PLAYED)[1]

    def _posts_for(self, asked: Deviations) -> Integers:
        """A label from 0 for each group. Those with the same one need only one post."""
        is_new = asked.lies != self.lies[asked.rows]
        told = np.sort(np.where(is_new, asked.rows + 1j * asked.lies, -1), axis=1)
        return np.unique(told.view(np.float64), axis=0, return_inverse=True)[1].ravel()

    def _in_one_stack(
        self, asked: Deviations, labels: Integers, depth: Depth
    ) -> Iterator[tuple[Integers, tuple[Floats, Floats]]]:
        game, distinct = self.game, asked[np.unique(labels, return_index=True)[1]]
        reports = game.reports.stacked(len(distinct))
        cost, is_new = reports.cost.copy(), distinct.lies != self.lies[distinct.rows]
        places = reports.first_rows[:, None] + distinct.rows
        cost[places[is_new]] = (distinct.lies * game.truth.cost[distinct.rows])[is_new]
        reports = reports.with_cost(cost)
        posted = [
            post(game.mechanism, game.context, game.truth, reports.of_market(at)) if lied else game
            for at, lied in enumerate(is_new.any(axis=1))
        ]

        def respond(markets: Integers, posts: Posts) -> tuple[Integers, tuple[Floats, Floats]]:
            truth = game.truth.stacked(len(markets))
            lied = posts.game(game.context, truth, reports.of_markets(markets))
            choice = held(lied, np.tile(self.choice, len(markets)))
            effort = Effort(lied.truth, choice, np.tile(self._scripted, len(markets)))
            own = np.flatnonzero(np.isin(labels, markets))
            which = markets.searchsorted(labels[own])
            at_once = max(_MOST_ROWS // _widest(asked.rows.shape[1], depth), 1)
            found = [
                _Tries(lied, posts, effort, asked[own[some]], which[some]).best(depth)
                for some in (slice(at, at + at_once) for at in range(0, len(own), at_once))
            ]
            return own, (np.vstack([it[0] for it in found]), np.hstack([it[1] for it in found]))

        return (found for _, found in side_by_side(Posts(posted, np.arange(len(posted))), respond))


def _widest(members: int, depth: Depth) -> int:
    """About the most rows that one group's tries take."""
    return members * max(depth.all_within, (members + 1) * (depth.points + 12))


class _Tries:
    """Some groups under the terms of a stack, in which group g is in the market `which[g]`."""

    def __init__(
        self, lied: Game, posts: Posts, effort: Effort, asked: Deviations, which: Integers
    ) -> None:
        self._lied, self._posts, self._asked, self._which = lied, posts, asked, which
        self._places = places = lied.truth.first_rows[which][:, None] + asked.rows
        self._groups, self._members = places.shape
        self._games: dict[int, tuple[Game, Rest]] = {}
        own, were = self._game(1), effort.choice[places.ravel()]
        as_played = lied.take(places.ravel())
        as_played = replace(as_played.truth, market=own.truth.market)
        parts = lied.parts(effort.choice)
        self._others = {
            name: (lied.truth.sums(part) - part)[places.ravel()] for name, part in parts.items()
        }
        counted = {
            name: lied.truth.sums(part)[places[:, 0]] - part[places].sum(axis=1)
            for name, part in parts.items()
        }
        taught = Beliefs(lied).taught(Effort(as_played, were, HONEST))
        taught = {
            name: total[places[:, 0]] - taught[name][:: self._members]
            for name, total in Beliefs(lied).taught(effort).items()
        }
        self._rest, self._own = Rest(counted, taught), own.in_modes(asked.modes.ravel())
        self._amounts, self._utility = were.reshape(places.shape), np.full(self._groups, -np.inf)

    def best(self, depth: Depth) -> tuple[Floats, Floats]:
        """As `JointResponses.best`."""
        if depth is _AS_PLAYED:
            self._try(self._amounts[None])
            return self._amounts, self._utility
        options, shape = self._own.options, (-1, *self._places.shape)
        grid = some_choices(options, depth.points).reshape(shape)
        if len(every := every_choice(options, depth.all_within, self._members)):
            every, members = every.reshape(shape), np.arange(self._members)
            picks = np.indices([len(every)] * self._members).reshape(self._members, -1).T
            self._try(self._amounts[None], every[picks, :, members].swapaxes(1, 2))
            return self._amounts, self._utility
        alone = replace(self._own, scan=search.SPARSEST_GRID).best_response(self._others)[0]
        alone, most = alone.reshape(shape), grid.max(axis=0, keepdims=True)
        only = np.eye(self._members, dtype=bool)[:, None]
        solo = [np.where(only, own, rest) for own in (alone, most) for rest in (0.0, STAY_OUT)]
        self._try(self._amounts[None], alone, *solo, self._one_at_a_time(alone), grid)
        for _ in range(depth.passes // 3):
            is_better = self._try(self._one_at_a_time(grid))
            if isinstance(options, Range):
                is_better |= self._take_steps(depth.passes, 1.0 if options.is_whole else 1e-6)
            if not is_better:
                break
        return self._amounts, self._utility

    def _take_steps(self, passes: int, least: float) -> bool:
        """A pattern search, whose steps shrink where none is better. Returns whether any was."""
        unit, first = np.eye(self._members), self._utility
        pairs = permutations(range(self._members), 2)
        moves = [unit[to] - unit[by] for to, by in pairs if self._members <= 4 or 0 in (to, by)]
        ways = np.unique([*unit, *-unit, unit.sum(axis=0), -unit.sum(axis=0), *moves], axis=0)
        ways = np.multiply.outer(_STEPS, ways).reshape(-1, 1, self._members)
        size = np.maximum(self._amounts.max(axis=1) / 2, 9 * least)
        for _ in range(passes):
            before, now = self._utility, self._amounts
            steps = np.sign(ways) * np.maximum(np.abs(ways) * size[:, None], least)
            self._try(np.where(steps == 0, now, np.maximum(np.maximum(now, 0) + steps, 0)))
            size = np.where(self._utility > before, size, size * _STEPS[-1] / 3)
            if (size < least / 3).all():
                break
        return bool((self._utility > first).any())

    def _one_at_a_time(self, amounts: Floats) -> Floats:
        """The best so far, with one member's amount changed to each of these."""
        only = np.eye(self._members, dtype=bool)[:, None, None]
        return np.where(only, amounts, self._amounts).reshape(-1, *self._amounts.shape)

    def _try(self, *wishes: Floats) -> bool:
        """Keep the best of some wishes [tries, groups, members]. Returns whether any was better."""
        wished = np.concatenate(wishes).swapaxes(0, 1)
        tries, groups = wished.shape[1], np.arange(self._groups)
        if tries not in self._games:
            of_group = groups.repeat(tries * self._members)
            rest = Rest(*(take_totals(each, of_group) for each in vars(self._rest).values()))
            modes = self._asked.modes.repeat(tries, axis=0).ravel()
            self._games[tries] = self._game(tries).in_modes(modes), rest
        game, rest = self._games[tries]
        actions = Actions.of(game.options.nearest(wished.ravel()), game.mode)
        utility = resolve(game, actions, Beliefs(game, rest)).utility_on_average
        utility = utility.reshape(wished.shape).sum(axis=2)
        top = utility.max(axis=1)
        rounding = 1e-11 * np.maximum(np.abs(top), 1)
        best = (utility >= (top - rounding)[:, None]).argmax(axis=1)
        is_better, amounts = top - rounding > self._utility, actions.amount.reshape(wished.shape)
        self._amounts = np.where(is_better[:, None], amounts[groups, best], self._amounts)
        self._utility = np.where(is_better, utility[groups, best], self._utility)
        return bool(is_better.any())

    def _game(self, tries: int) -> Game:
        """A stack with so many markets for each group, which hold only its members."""
        rows, lied = self._places.repeat(tries, axis=0).ravel(), self._lied
        market = np.arange(self._groups * tries).repeat(self._members)
        truth, reports = (each.take(rows, market=market) for each in (lied.truth, lied.reports))
        return self._posts.again(self._which.repeat(tries)).game(lied.context, truth, reports)


def some_choices(options: Range | Menu, points: int) -> Floats:
    """Choices [choices, devices]: staying out, and a menu's items or a spread over a range."""
    if isinstance(options, Menu):
        amounts = options.items[np.unique(np.linspace(0, len(options.items) - 1, 64).astype(int))]
    else:
        span = np.maximum(options.high - options.low, 0)
        evenly = np.linspace(0, span, points // 2 + 1)
        amounts = options.low + np.vstack([evenly, np.geomspace(1, span + 1, points // 2, False)])
    return np.vstack([np.full_like(amounts[0], STAY_OUT), np.nan_to_num(amounts, nan=STAY_OUT)])


def every_choice(options: Range | Menu, most: int, members: int) -> Floats:
    """All the choices [choices, devices], or none if a group has over `most` combinations."""
    if isinstance(options, Menu):
        count = len(options.items)
    else:
        count = int(np.max(options.high - options.low, initial=0)) + 1 if options.is_whole else most
    if (count + 1) ** members > most:
        return np.empty(0)
    amounts = options.items if isinstance(options, Menu) else options.low + np.c_[:count]
    return np.vstack([np.full_like(amounts[0], STAY_OUT), np.nan_to_num(amounts, nan=STAY_OUT)])
