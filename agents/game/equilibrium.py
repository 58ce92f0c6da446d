"""Choosing one at a time, and the equilibrium at which best responses then come to rest."""

from collections.abc import Callable

import numpy as np

from .. import search
from ..base import Booleans, Floats, Integers, MarketError, Numbers
from .game import Game
from .mechanism import Totals

Decide = Callable[[Integers, Game, Totals], Floats]
"""From one device's row, its view of the game and the others' totals, to its choice."""

_MOST_PASSES = 60
_BLOCK = 256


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
    first = game.options.nearest(wishes + np.zeros(count))
    choice, at_rest = side_by_side(game, first[None], search.grid_size(count))
    return choice[0] if at_rest[0] else None


def side_by_side(
    game: Game, start: Floats, points: int, slack: float | None = None
) -> tuple[Floats, Booleans]:
    """`equilibrium` for several markets at once: their last choices, and which came to rest.

    `start` is [markets, devices], and the game holds those markets' devices one after the other.
    Each best response scans so many `points`. With `slack`, a market counts as at rest once a
    pass moves its total by no more than that share.
    """
    markets, count = start.shape
    choice, moving = start.copy(), np.arange(markets)
    for _ in range(_MOST_PASSES + 1):  # the last can only show that nobody moves
        rows = moving[:, None] * count + np.arange(count)
        after = _one_pass(game.take(rows.ravel()), choice[moving], points)
        moved = (after != choice[moving]).any(axis=1)
        if slack is not None:
            was, total = (np.maximum(each, 0).sum(axis=1) for each in (choice[moving], after))
            moved &= np.abs(total - was) > slack * total
        choice[moving], moving = after, moving[moved]
        if not len(moving):
            break
    return choice, ~np.isin(np.arange(markets), moving)


def _one_pass(game: Game, before: Floats, points: int) -> Floats:
    """What `in_turn` gives when all best-respond by number, worked out a block at a time."""
    choice, rows = before.copy(), np.arange(before.size).reshape(before.shape)
    totals = {name: part.sum(axis=1, keepdims=True) for name, part in _parts(game, before).items()}
    for first in range(0, before.shape[1], _BLOCK):
        block = np.s_[:, first : first + _BLOCK]
        own = game.take(rows[block].ravel())
        choice[block], totals = _block_in_turn(own, before[block], totals, points)
    return choice


def _block_in_turn(
    game: Game, before: Floats, totals: Totals, points: int
) -> tuple[Floats, Totals]:
    """The choices and the totals after each of these devices has had its turn.

    All respond at once to a guess of what those before them choose, and those who were told wrong
    respond again. The first device was told right, and each repeat settles at least one more.
    """
    choice, had = before.copy(), _parts(game, before)
    told = {name: np.full(before.shape, np.nan) for name in had}
    while True:
        others, after = {}, {}
        for name, part in _parts(game, choice).items():
            running = np.cumsum(np.hstack([totals[name], part - had[name]]), axis=1)
            others[name], after[name] = running[:, :-1] - had[name], running[:, -1:]
        misled = np.flatnonzero(np.any([others[name] != told[name] for name in had], axis=0))
        if not len(misled):
            return choice, after
        seen = {name: values.ravel()[misled] for name, values in others.items()}
        choice.flat[misled], told = game.take(misled).respond(seen, points)[0], others


def _parts(game: Game, choice: Floats) -> dict[str, Floats]:
    parts = {name: part.reshape(choice.shape) for name, part in game.parts(choice.ravel()).items()}
    if not all(np.isfinite(part).all() for part in parts.values()):
        raise game.broken("has a summand that is NaN or infinite")
    return parts
