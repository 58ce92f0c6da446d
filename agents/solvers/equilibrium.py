"""The equilibrium at which best responses, taken one at a time, come to rest."""

from typing import overload

import numpy as np

from .. import search
from ..base import Booleans, Floats, MarketError, Totals
from ..game.actions import Actions, Choice, as_choice, mode_numbers
from ..game.game import Game

_MOST_PASSES = 60
_BLOCK = 256


@overload
def equilibrium(game: Game, start: Choice) -> Choice | None: ...
@overload
def equilibrium(game: Game, start: Floats | float) -> Floats | None: ...
def equilibrium(game: Game, start: Choice | Floats | float) -> Choice | Floats | None:
    """Choices from which no device would move, or None if 60 passes do not reach any.

    From `start`, one choice for all or one for each, the devices best-respond in the order of
    their numbers, pass after pass. A game can have several equilibria, and the start decides which
    is found. Ties break as in `Game.best_choice`. A `Choice` as the start gets a `Choice` back,
    with the modes. Bare amounts get the amounts alone.
    """
    count, wish = len(game.truth), as_choice(start)
    wishes = np.asarray(wish.amount, dtype=np.float64)
    if wishes.shape not in ((), (count,)) or not np.isfinite(wishes).all():
        raise MarketError(f"start must be one number, or one for each of the {count} devices")
    first = game.allowed(Actions(wishes + np.zeros(count), mode_numbers(game.truth, wish.mode)))
    choice, at_rest = side_by_side(game, first[None], search.grid_size(count))
    if not at_rest[0]:
        return None
    return choice[0] if isinstance(start, Choice) else choice.amount[0]


def side_by_side(
    game: Game, start: Actions, points: int, slack: float | None = None
) -> tuple[Actions, Booleans]:
    """`equilibrium` for several markets at once: their last choices, and which came to rest.

    `start` is [markets, devices], and the game holds those markets' devices one after the other.
    Each best response scans so many `points`. With `slack`, a market counts as at rest once a
    pass changes no mode, and moves its total by no more than that share.
    """
    markets, count = start.amount.shape
    choice, moving = start.copy(), np.arange(markets)
    for _ in range(_MOST_PASSES + 1):  # the last can only show that nobody moves
        rows, before = moving[:, None] * count + np.arange(count), choice[moving]
        after = _one_pass(game.take(rows.ravel()), before, points)
        moved = after.differs(before).any(axis=1)
        if slack is not None:
            was, total = (np.maximum(each.amount, 0).sum(axis=1) for each in (before, after))
            moved &= (np.abs(total - was) > slack * total) | (after.mode != before.mode).any(axis=1)
        choice[moving], moving = after, moving[moved]
        if not len(moving):
            break
    return choice, ~np.isin(np.arange(markets), moving)


def _one_pass(game: Game, before: Actions, points: int) -> Actions:
    """What `gauss_seidel` gives when all best-respond by number, worked out a block at a time."""
    choice, rows = before.copy(), np.arange(before.amount.size).reshape(before.amount.shape)
    totals = {name: part.sum(axis=1, keepdims=True) for name, part in _parts(game, before).items()}
    for first in range(0, rows.shape[1], _BLOCK):
        block = np.s_[:, first : first + _BLOCK]
        own = game.take(rows[block].ravel())
        choice[block], totals = _block_in_turn(own, before[block], totals, points)
    return choice


def _block_in_turn(
    game: Game, before: Actions, totals: Totals, points: int
) -> tuple[Actions, Totals]:
    """The choices and the totals after each of these devices has had its turn.

    All respond at once to a guess of what those before them choose, and those who were told wrong
    respond again. The first device was told right, and each repeat settles at least one more.
    """
    choice, had = before.copy(), _parts(game, before)
    told = {name: np.full(before.amount.shape, np.nan) for name in had}
    while True:
        others, after = {}, {}
        for name, part in _parts(game, choice).items():
            running = np.cumsum(np.hstack([totals[name], part - had[name]]), axis=1)
            others[name], after[name] = running[:, :-1] - had[name], running[:, -1:]
        is_misled = np.any([others[name] != told[name] for name in had], axis=0)
        if not is_misled.any():
            return choice, after
        seen = {name: values[is_misled] for name, values in others.items()}
        misled = game.take(np.flatnonzero(is_misled))
        choice[is_misled], told = _respond(misled, seen, points), others


def _respond(game: Game, others: Totals, points: int) -> Actions:
    return game.best_among_modes(lambda in_mode: in_mode.respond(others, points))[0]


def _parts(game: Game, choice: Actions) -> dict[str, Floats]:
    flat = game.in_modes(choice.mode.ravel()).parts(choice.amount.ravel())
    parts = {name: part.reshape(choice.amount.shape) for name, part in flat.items()}
    if not all(np.isfinite(part).all() for part in parts.values()):
        raise game.broken("has a summand that is NaN or infinite")
    return parts
