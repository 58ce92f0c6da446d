"""Choosing one at a time, and the equilibrium at which best responses then come to rest."""

from collections.abc import Callable

import numpy as np

from ..base import Floats, Integers, MarketError, Numbers
from ..mechanisms.base import Totals
from .game import Game

Decide = Callable[[Integers, Game, Totals], Floats]
"""From one device's row, its view of the game and the others' totals, to its choice."""

_MOST_PASSES = 60


def in_turn(game: Game, start: Floats, queue: Integers, decide: Decide) -> Floats:
    """The choices after each row in `queue` has had one turn. Each sees what the earlier did."""
    choice, parts = start.copy(), game.parts(start)
    totals = {name: part.sum() for name, part in parts.items()}
    for rows in queue[:, None]:
        own = game.take(rows)
        others = {name: totals[name] - part[rows] for name, part in parts.items()}
        new = decide(rows, own, others)
        if new[0] != choice[rows[0]]:
            choice[rows] = new
            totals = {name: (others[name] + part)[0] for name, part in own.parts(new).items()}
    return choice


def equilibrium(game: Game, start: Numbers) -> Floats | None:
    """Choices from which no device would move, or None if 60 passes do not reach any.

    From `start`, one choice for all or one for each, the devices best-respond in the order of
    their numbers, pass after pass. A game can have several equilibria, and the start decides which
    is found. Ties break as in `Game.best_response`.
    """
    count = len(game.truth)
    wishes = np.asarray(start, dtype=np.float64)
    if wishes.shape not in ((), (count,)) or not np.isfinite(wishes).all():
        raise MarketError(f"start must be one number, or one for each of the {count} devices")
    choice = game.options.nearest(wishes + np.zeros(count))
    for _ in range(_MOST_PASSES):
        choice = in_turn(game, choice, np.arange(count), _best_response)
        if (game.best_response(game.others(choice))[0] == choice).all():
            return choice
    return None


def _best_response(rows: Integers, own: Game, others: Totals) -> Floats:
    return own.best_response(others)[0]
