"""What a mechanism reads beyond the round's reports and claims, found by watching it."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, Protocol

from ..base import MarketError
from .actions import Actions
from .environment import Beliefs
from .game import Game
from .mechanism import Context, Mechanism
from .outcome import resolve


class Posted(Protocol):
    """A round's game, with one server or several."""

    @property
    def by_server(self) -> Mapping[str, Game]: ...


def looks_ahead(posted: Posted) -> bool:
    """Whether a server solves for equilibria whenever it posts, which each lie makes it do."""
    games = posted.by_server.values()
    return any(each.context.stackelberg or picks_its_own(each.mechanism) for each in games)


def remembers(posted: Posted) -> bool:
    """Whether posting looks at earlier rounds. A look ahead only starts from the last one."""
    return any(map(_remembers, posted.by_server.values()))


def pays_by_value(posted: Posted) -> bool:
    """Whether a rule reads the round's measured values."""
    return any(map(_pays_by_value, posted.by_server.values()))


def picks_its_own(mechanism: Mechanism) -> bool:
    """Whether one of a mechanism's parameters is left to a look ahead."""
    return any(isinstance(it, str) and it == "stackelberg" for it in vars(mechanism).values())


def _remembers(game: Game) -> bool:
    if game.context.memory:
        return True
    read: set[str] = set()

    class Watched(Context):
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return super().__getattribute__(name)

    context = Watched(**{each.name: getattr(game.context, each.name) for each in fields(Context)})
    posted = Game.posted(game.mechanism, context, game.truth, game.reports)
    game.mechanism.forecast(posted.terms, context)
    starts = set() if picks_its_own(game.mechanism) else {"last_terms", "last_choices"}
    return bool(read & {"history", "last_outcome", *starts})


def _pays_by_value(game: Game) -> bool:
    if not game.context.values:
        return False
    blind = replace(game, context=game.context.without_values())
    try:
        resolve(blind, Actions.of(game.truth.capacity), Beliefs(blind)).settlement  # noqa: B018
    except (MarketError, KeyError):
        return True
    return False
