"""Gauss–Seidel: devices choose one at a time, and each sees what those before it have chosen.

The turns are worked out for many devices, and many markets, at once. All the devices in a window
answer to a guess of what those before them will choose. Every answer up to the first that differs
from its guess was given to the true totals, so it stands. The later answers are the next guess.
The totals are added up in the order of play, so the choices are exactly those of asking each
device in its turn.
"""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np

from .. import search
from ..base import Booleans, Floats, Integers, MarketError, Totals
from ..game.actions import Actions
from ..game.game import Game
from ..progress import tell

Decide = Callable[[Integers, Game, Totals], Actions]
"""From some devices' rows, their view of the game and the others' totals, to their choices."""

LEAST_GUESSED = 32
"""Fewer devices in a row are simply asked."""
_NARROWEST, _WIDEST, _WIDEST_IN_BATCH = 8, 2048, 256
_PROGRESS = 0.7
"""Guesses improve if each pass leaves at most this part of their error."""


def gauss_seidel(
    game: Game, start: Actions, queue: Integers, decide: Decide, pure: Booleans | None = None
) -> Actions:
    """The actions after each row in `queue` has had one turn.

    `pure` marks the rows that may be asked together and repeatedly. The rest are asked once, alone.
    In a stack, `queue` has the first market's rows, and each is asked in all the markets at once.
    """
    markets = game.truth.markets
    tally = _Tally(replace(game, scan=search.grid_size(1)), start.reshape(markets, -1))
    if pure is None or markets > 1 or game.mechanism.exhaustive:  # whose search needs no company
        pure = np.zeros(len(game.truth), dtype=bool)
    for run in np.split(queue, np.flatnonzero(np.diff(pure[queue])) + 1):
        if len(run) >= LEAST_GUESSED and pure[run[0]]:
            with suppress(MarketError):  # a rule may fail on totals that never come about
                # The cheapest search makes the first guess, which the real one mostly confirms.
                rough, exact = tally.fork(search.SPARSEST_GRID), tally.fork(tally.game.scan)
                rough.play(run[None], tally.choice[run[None]], decide, _WIDEST)
                exact.play(run[None], rough.choice[run[None]], decide, _WIDEST)
                tally = exact
                continue
        for turn, rows in enumerate(run[:, None] + game.truth.first_rows):
            _tell_of_a_long_queue(turn, len(run))
            tally.ask(rows, decide)
    return tally.choice


def batched_gauss_seidel(game: Game, start: Actions, decide: Decide) -> Actions:
    """The actions [markets, devices], after each device has had one turn in the order of rows.

    The game holds the markets' devices one after the other, and `decide` must be pure.
    """
    tally, rows = _Tally(game, start), np.arange(start.amount.size).reshape(start.amount.shape)
    tally.play(rows, start.copy(), decide, _WIDEST_IN_BATCH)
    return tally.choice.reshape(*rows.shape)


def _tell_of_a_long_queue(turn: int, turns: int) -> None:
    if turns > _WIDEST:
        tell(f"turn {turn + 1:,} of {turns:,}")


class _Tally:
    """The choices so far, by row of the game, and their totals in each market."""

    def __init__(self, game: Game, start: Actions) -> None:
        markets = len(start.amount)
        self.game, self.choice = game, start.reshape(-1).copy()
        self._parts = game.in_modes(self.choice.mode).parts(self.choice.amount)
        self._totals = {
            name: part.reshape(markets, -1).sum(axis=1) for name, part in self._parts.items()
        }

    def fork(self, scan: int | None) -> "_Tally":
        """A tally that goes on by itself, with searches of so many points."""
        other = copy(self)
        other.game, other.choice = replace(self.game, scan=scan), self.choice.copy()
        return other

    def ask(self, rows: Integers, decide: Decide) -> None:
        """Give one device in each market its turn."""
        own = self.game.take(rows)
        others = {name: self._totals[name] - part[rows] for name, part in self._parts.items()}
        new = decide(rows, own, others)
        if (moves := new.differs(self.choice[rows])).any():
            self.choice[rows], added = new, own.in_modes(new.mode).parts(new.amount)
            self._totals = {
                name: np.where(moves, others[name] + part, self._totals[name])
                for name, part in added.items()
            }

    def play(self, rows: Integers, guess: Actions, decide: Decide, widest: int) -> None:
        """Give the devices [markets, turns] their turns, from a guess of what they will choose.

        The window narrows while the guesses do not improve, and widens once they hold. A device
        answers again only if it is told other totals.
        """
        told = {name: np.full(rows.shape, np.nan) for name in self._parts}
        first, width, last_error = 0, widest, np.inf
        while first < rows.shape[1]:
            _tell_of_a_long_queue(first, rows.shape[1])
            window = np.s_[:, first : first + width]
            playing, guessed = rows[window], guess[window].copy()
            running = self._running(playing, guessed)
            others = {
                name: running[name][:, :-1] - part[playing] for name, part in self._parts.items()
            }
            is_misled = np.any([others[name] != told[name][window] for name in told], axis=0)
            if len(asked := playing[is_misled]):
                seen = {name: each[is_misled] for name, each in others.items()}
                guess[window][is_misled] = decide(asked, self.game.take(asked), seen)
            for name, each in others.items():
                told[name][window] = each
            is_missed = guess[window].differs(guessed)
            error = np.maximum(np.abs(guess.amount[window] - guessed.amount), is_missed).sum()
            right = int(is_missed.any(axis=0).argmax()) if error else playing.shape[1]
            self.choice[playing[:, :right]] = guessed[:, :right]
            self._totals = {name: each[:, right] for name, each in running.items()}
            first += right
            if 2 * right >= width:
                width, last_error = min(2 * width, widest), np.inf
            elif error > _PROGRESS * last_error:
                width = max(min(width, rows.shape[1] - first) // 4, _NARROWEST)
                last_error = np.inf
            else:
                last_error = error

    def _running(self, rows: Integers, new: Actions) -> dict[str, Floats]:
        """The totals [markets, turns + 1] before each turn and at the end, rounded as in `ask`."""
        moves, running = new.differs(self.choice[rows]), {}
        if not moves.any():
            turns = rows.shape[1] + 1
            return {name: each[:, None].repeat(turns, 1) for name, each in self._totals.items()}
        own = self.game.take(rows.ravel()).in_modes(new.mode.ravel())
        for name, added in own.parts(new.amount.ravel()).items():
            steps = np.empty((len(rows), 2 * rows.shape[1] + 1))
            steps[:, 0] = self._totals[name]
            steps[:, 1::2] = np.where(moves, -self._parts[name][rows], 0.0)
            steps[:, 2::2] = np.where(moves, added.reshape(rows.shape), 0.0)
            running[name] = steps.cumsum(axis=1)[:, ::2]
        return running
