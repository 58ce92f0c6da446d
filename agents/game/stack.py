"""A stack: copies of one market, one after the other in one game, which are played side by side.

The copies may differ in their terms, their reports and their past. Each server posts by itself.
All else, from best responses to settlement, is done once for the whole stack, by the same code as
for one market.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from ..base import Integers, numbered, rows_by_kind
from ..devices.profiles import Profiles
from .game import Game
from .mechanism import Context, defines_hook, has_elementwise_terms
from .stacked_terms import NotStackedError, StackedTerms, TermTable, fingerprint

Result = TypeVar("Result")

_MOST_NUMBERS = 2**16
"""How many devices a stack holds, each counted with its classes. That bounds the memory."""


def stack_size(devices: Profiles) -> int:
    """How many copies of a market to stack."""
    numbers = devices.holdings.label_mix.size if devices.holdings else len(devices)
    return max(_MOST_NUMBERS // numbers, 1)


def alike(devices: Profiles, columns: Sequence[np.ndarray]) -> Integers:
    """A number for each market of a stack. Those that agree in these columns share theirs."""
    table = np.hstack([devices.by_market(each) for each in columns], dtype=np.float64)
    return numbered(map(np.ndarray.tobytes, table))


class OfEachMarket:
    """A stack's reports, by the number of a market. Those that are the same are one object."""

    def __init__(self, reports: Profiles, mode: Integers) -> None:
        """Markets' reports can differ only in costs, and in the `mode` that each device is in."""
        self.kinds: list[int] = alike(reports, [reports.cost, mode + 0 * reports.row]).tolist()
        self._reports, self._known = reports, {}

    def __getitem__(self, market: int) -> Profiles:
        if (kind := self.kinds[market]) not in self._known:
            self._known[kind] = self._reports.of_market(market)
        return self._known[kind]


@dataclass(frozen=True)
class Posts:
    """What the servers of a stack have posted. Market k has the terms of `games[which[k]]`."""

    games: Sequence[Game]
    which: Integers

    def game(self, context: Context, truth: Profiles, reports: Profiles) -> Game:
        """The game in which these stacked devices face the terms."""
        first, which = self.games[0], self.which
        deadline = first.truth.timing.posted
        truth, is_honest = truth.with_deadline(deadline), reports is truth
        reports = truth if is_honest else reports.with_deadline(deadline)
        selected = None
        if first.selected is not None:
            table = np.array([each.selected for each in self.games])
            selected = table[which[truth.market], truth.row]
        terms, foreseen = first.terms, first.forecast
        if self.by_terms.any():
            terms, foreseen = (StackedTerms(each, which, reports) for each in self._tables)
        posted = first.mechanism, context, terms
        return Game(*posted, truth, reports, first.reports, selected, foreseen=foreseen)

    def of(self, market: int) -> Game:
        """The game that one market's server posted."""
        return self.games[self.which[market]]

    def take(self, markets: Integers) -> "Posts":
        """The posts of some of the markets."""
        used, which = np.unique(self.which[markets], return_inverse=True)
        return Posts([self.games[each] for each in used], which)

    def again(self, markets: Integers) -> "Posts":
        """The posts of a stack whose markets repeat these. Their terms are not compared anew."""
        other = Posts(self.games, self.which[markets])
        vars(other)["by_terms"] = self.by_terms[markets]
        if self.by_terms.any():
            vars(other)["_tables"] = self._tables
        return other

    def kinds(self) -> Integers:
        """For each market, a label that is the same for those that may share a game."""
        return numbered(map(_kind, self.games))[self.which]

    @cached_property
    def by_terms(self) -> Integers:
        """For each market, a label from 0 that is the same for those with equal terms."""
        return numbered(map(_all_terms, self.games))[self.which]

    @cached_property
    def _tables(self) -> tuple[TermTable, TermTable]:
        """The posted terms, and those that devices plan with."""
        posted = TermTable([each.terms for each in self.games])
        if not defines_hook(type(self.games[0].mechanism), "forecast"):
            return posted, posted
        return posted, TermTable([each.forecast for each in self.games])


def side_by_side(
    posts: Posts, work: Callable[[Integers, Posts], Result]
) -> Iterator[tuple[Integers, Result]]:
    """Do some pure work on as many markets at once as can share a game.

    `work` gets the numbers of some markets, and their posts. Where it fails on markets whose terms
    differ, it is done again on those that agree. Yields the markets, each time with its result.
    """
    waiting = [markets for _, markets in rows_by_kind(posts.kinds())]
    while waiting:
        some = posts.take(markets := waiting.pop())
        try:
            result = work(markets, some)
        except (Exception, NotStackedError):  # a hook can fail on stacked terms in any way
            if not (labels := some.by_terms).any():
                raise
            waiting += [markets[places] for _, places in rows_by_kind(labels)]
        else:
            yield markets, result


def _kind(game: Game) -> Hashable:
    if defines_hook(type(game.mechanism), "outcome"):  # which reads all of a market's reports
        return id(game)
    if not has_elementwise_terms(type(game.mechanism)):
        return id(game.mechanism), _all_terms(game)
    return id(game.mechanism), tuple(game.terms), tuple(game.forecast), game.truth.deadline


def _all_terms(game: Game) -> Hashable:
    posted = fingerprint(game.terms)
    return posted, posted if game.forecast is game.terms else fingerprint(game.forecast)
