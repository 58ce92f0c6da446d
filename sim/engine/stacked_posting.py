"""Each server of a stack posts by itself. Those that read the same things post only once."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...agents.base import Floats
from ...agents.devices.profiles import Profiles
from ...agents.game.last_terms import LastTerms, kept
from ...agents.game.mechanism import Context, Mechanism, defines_hook
from ...agents.game.stack import OfEachMarket, Posts, alike
from ...agents.game.stacked_terms import NotStackedError
from ...agents.solvers.stackelberg import post


@dataclass(frozen=True)
class StackedRound:
    """What is kept of a round of a stack, for servers that look back."""

    number: int
    posts: Posts
    figures: Mapping[str, Floats]
    """Some columns of `rounds`, with an entry for each market."""

    def take(self, markets: np.ndarray) -> "StackedRound":
        """The round in some of the markets."""
        figures = {name: each[markets] for name, each in self.figures.items()}
        return StackedRound(self.number, self.posts.take(markets), figures)


def post_in_each(
    mechanism: Mechanism,
    context: Context,
    truth: Profiles,
    reports: Profiles,
    past: Sequence[StackedRound],
) -> Posts:
    """What each market's server posts, after the stack's `past` rounds.

    `context` and `reports` are the stack's, and `truth` is one market's.
    """
    fields, each = _Fields(context, reports, past), OfEachMarket(reports, reports.modes.mode)
    games, which, known = [], [], {}
    for market in range(reports.markets):
        if (key := (each.kinds[market], *fields.labels(market))) not in known:
            games.append(post(mechanism, fields.context(market), truth, each[market]))
            games[-1].forecast  # noqa: B018  It may read the context too.
            known[key := (each.kinds[market], *fields.labels(market))] = len(games) - 1
        which.append(known[key])
    fields.is_closed = True
    return Posts(games, np.array(which))


class _Fields:
    """The fields of the context in which the markets can differ, and which have been read."""

    def __init__(self, whole: Context, devices: Profiles, past: Sequence[StackedRound]) -> None:
        self._whole, self._devices, self._past = whole, devices, past
        self._count = count = devices.market_size
        self._shared = {
            key: it for key, it in vars(whole).items() if key not in vars(_MarketContext)
        }
        self._shared |= {"devices": whole.devices[:count], "belief": whole.belief}
        self._labels: dict[str, Sequence[Hashable]] = {}
        self.is_closed = False
        """Whether all have posted. Terms that hold on to a context may be shared by then."""

    def context(self, market: int) -> Context:
        """One market's context. It costs next to nothing until it is read."""
        context = object.__new__(_MarketContext)
        vars(context).update(self._shared, _fields=self, _market=market)
        return context

    def labels(self, market: int) -> list[Hashable]:
        """Markets with equal labels agree in every field that any server has read so far."""
        return [each[market] for each in self._labels.values()]

    def read(self, name: str, market: int) -> Any:
        """One market's field."""
        if self.is_closed:
            raise NotStackedError(f"context.{name} was read after the server had posted")
        if name not in self._labels:
            self._labels[name] = self._labelled(name)
        whole, rows = self._whole, slice(market * self._count, (market + 1) * self._count)
        match name:
            case "memory":
                return {key: each[rows] for key, each in whole.memory.items()}
            case "last_outcome":
                return whole.last_outcome.take(rows)
            case "last_choices":
                return np.asarray(whole.last_choices)[rows]
            case "values":
                return whole.values and whole.values.of_market(market)
            case "history":
                return [*whole.history, *(_Row(each, market) for each in self._past)]
            case "last_terms" if self._past:
                return LastTerms(kept(self._past[-1].posts.of(market).terms))
            case _:
                return getattr(whole, name)

    def _labelled(self, name: str) -> Sequence[Hashable]:
        whole, devices = self._whole, self._devices
        if name in ("history", "last_terms") and self._past:
            return (
                range(devices.markets) if name == "history" else self._past[-1].posts.which.tolist()
            )
        columns = {
            "memory": whole.memory.values(),
            "last_outcome": vars(whole.last_outcome).values(),
            "last_choices": [whole.last_choices],
            "values": [whole.values.counts]
            if whole.values and whole.values.counts.ndim > 1
            else [],
        }
        return alike(devices, [devices.row, *columns.get(name, ())]).tolist()


def _when_read(name: str) -> Any:
    return cached_property(lambda it: vars(it)["_fields"].read(name, vars(it)["_market"]))


class _MarketContext(Context):
    """A context that takes its market's part of a field when that is first read."""

    memory = _when_read("memory")
    last_outcome = _when_read("last_outcome")
    last_choices = _when_read("last_choices")
    values = _when_read("values")
    history = _when_read("history")
    last_terms = _when_read("last_terms")


@dataclass(frozen=True, eq=False)
class _Row(Mapping[str, Any]):
    """One market's row of `rounds`. To ask for a column that a stack lacks ends its play."""

    _round: StackedRound
    _market: int

    def __getitem__(self, name: str) -> Any:
        if name == "round":
            return self._round.number
        if name in self._round.figures:
            return float(self._round.figures[name][self._market])
        game = self._round.posts.of(self._market)
        if name in game.mechanism.columns and not defines_hook(type(game.mechanism), "figures"):
            return float(game.terms[name])
        raise NotStackedError(f"a stack has no column {name!r}")

    def __iter__(self) -> Iterator[str]:
        raise NotStackedError("a stack has only some columns")

    def __len__(self) -> int:
        return len(list(self))
