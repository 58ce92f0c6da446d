"""What a mechanism reads beyond the round's reports and claims, found by watching it."""

from dataclasses import fields, replace
from typing import Any

from ..base import MarketError
from .actions import Actions
from .environment import Beliefs
from .game import Game
from .mechanism import Context
from .outcome import resolve


def looks_ahead(game: Game) -> bool:
    """Whether the server solves for equilibria whenever it posts, which each lie makes it do."""
    return bool(game.context.stackelberg) or _picks_its_own(game)


def remembers(game: Game) -> bool:
    """Whether posting looks at earlier rounds. A look ahead only starts from the last one."""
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
    starts = set() if _picks_its_own(game) else {"last_terms", "last_choices"}
    return bool(read & {"history", "last_outcome", *starts})


def pays_by_value(game: Game) -> bool:
    """Whether the rule reads the round's measured values."""
    if not game.context.values:
        return False
    blind = replace(game, context=game.context.without_values())
    try:
        resolve(blind, Actions.of(game.truth.capacity), Beliefs(blind)).settlement  # noqa: B018
    except (MarketError, KeyError):
        return True
    return False


def _picks_its_own(game: Game) -> bool:
    return any(isinstance(it, str) and it == "stackelberg" for it in vars(game.mechanism).values())
