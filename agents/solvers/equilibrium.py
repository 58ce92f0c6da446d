"""The equilibrium at which best responses, taken one at a time, come to rest."""

from dataclasses import replace

import numpy as np

from .. import search
from ..base import Booleans, Integers, Totals
from ..game.actions import Actions
from ..game.game import Game
from .gauss_seidel import batched_gauss_seidel

MOST_PASSES = 60


def equilibrium(game: Game, start: Actions) -> Actions | None:
    """Choices from which no device would move, or None if 60 passes from a start reach none."""
    choice, at_rest = equilibria(game, game.allowed(start)[None], search.grid_size(len(game.truth)))
    return choice[0] if at_rest[0] else None


def equilibria(
    game: Game, start: Actions, points: int, slack: float | None = None
) -> tuple[Actions, Booleans]:
    """`equilibrium` for several markets at once: their last choices, and which came to rest.

    `start` is [markets, devices], and the game holds those markets' devices one after the other.
    Each best response scans so many `points`. With `slack`, a market counts as at rest once a
    pass changes no mode, and moves its total by no more than that share.
    """
    markets, count = start.amount.shape
    game, choice, moving = replace(game, scan=points), start.copy(), np.arange(markets)
    _require_finite_totals(game, choice)
    passes = np.full(markets, MOST_PASSES + 1)  # the last can only show that nobody moves
    at_rest, done, first_seen = np.zeros(markets, dtype=bool), 0, {}
    while len(moving):
        rows, before = moving[:, None] * count + np.arange(count), choice[moving]
        after = batched_gauss_seidel(game.take(rows.ravel()), before, _best_responses)
        moved, done = after.differs(before).any(axis=1), done + 1
        if slack is not None:
            was, total = (np.maximum(each.amount, 0).sum(axis=1) for each in (before, after))
            moved &= (np.abs(total - was) > slack * total) | (after.mode != before.mode).any(axis=1)
        choice[moving], at_rest[moving] = after, ~moved
        for market in moving[moved].tolist():
            state = market, hash(choice.amount[market].tobytes() + choice.mode[market].tobytes())
            if period := done - first_seen.setdefault(state, done):  # whole laps change nothing
                passes[market] = done + (passes[market] - done) % period
        moving = moving[moved & (passes[moving] > done)]
    _require_finite_totals(game, choice)
    return choice, at_rest


def _best_responses(rows: Integers, game: Game, others: Totals) -> Actions:
    return game.best_choice(others)[0]


def _require_finite_totals(game: Game, actions: Actions) -> None:
    parts = game.in_modes(actions.mode.ravel()).parts(actions.amount.ravel())
    if not all(np.isfinite(part).all() for part in parts.values()):
        raise game.broken("has a summand that is NaN or infinite")
