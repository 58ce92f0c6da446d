"""Choosing one at a time, worked out for many devices at once.

All the devices in a window answer to a guess of what those before them will choose. Every answer
up to the first that differs from its guess was given to the true totals, so it stands. The later
answers are the next guess. The totals are added up in the order of play, so the choices are
exactly those of asking each device in its turn.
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

Decide = Callable[[Integers, Game, Totals], Actions]
"""From some devices' rows, their view of the game and the others' totals, to their choices."""

LEAST_GUESSED = 32
"""Fewer devices in a row are simply asked."""
_NARROWEST, _WIDEST = 8, 2048
_PROGRESS = 0.7
"""Guesses improve if each pass leaves at most this part of their error."""


def gauss_seidel(
    game: Game, start: Actions, queue: Integers, decide: Decide, pure: Booleans | None = None
) -> Actions:
    """The choices after each row in `queue` has had one turn. Each sees what the earlier did.

    `pure` marks the rows that may be asked together and repeatedly. The rest are asked once, alone.
    """
    tally = _Tally(replace(game, scan=search.grid_size(1)), start)
    if pure is None or game.mechanism.exhaustive:  # whose search gains nothing from company
        pure = np.zeros(len(game.truth), dtype=bool)
    for run in np.split(queue, np.flatnonzero(np.diff(pure[queue])) + 1):
        if len(run) >= LEAST_GUESSED and pure[run[0]]:
            with suppress(MarketError):  # a rule may fail on totals that never come about
                tally = _guessed(tally, run, decide)
                continue
        for rows in run[:, None]:
            tally.ask(rows, decide)
    return tally.choice


class _Tally:
    """The choices so far, and their totals."""

    def __init__(self, game: Game, start: Actions) -> None:
        self.game, self.choice = game, start.copy()
        self._parts = game.in_modes(start.mode).parts(start.amount)
        self._totals = {name: part.sum() for name, part in self._parts.items()}

    def fork(self, scan: int | None) -> "_Tally":
        """One that goes on by itself, with searches of so many points."""
        other = copy(self)
        other.game, other.choice = replace(self.game, scan=scan), self.choice.copy()
        return other

    def ask(self, rows: Integers, decide: Decide) -> None:
        """Give one device its turn."""
        own = self.game.take(rows)
        others = {name: self._totals[name] - part[rows] for name, part in self._parts.items()}
        new, row = decide(rows, own, others), rows[0]
        if new.amount[0] != self.choice.amount[row] or new.mode[0] != self.choice.mode[row]:
            self.choice[rows], added = new, own.in_modes(new.mode).parts(new.amount)
            self._totals = {name: (others[name] + part)[0] for name, part in added.items()}

    def answers(self, rows: Integers, guess: Actions, decide: Decide) -> Actions:
        """What each of these would choose, if those before it chose as guessed."""
        own = self.game.take(rows)
        before = self._running(rows, own, guess)
        others = {name: before[name][:-1] - part[rows] for name, part in self._parts.items()}
        return decide(rows, own, others)

    def accept(self, rows: Integers, new: Actions) -> None:
        """Enter the turns of these devices."""
        running = self._running(rows, self.game.take(rows), new)
        self.choice[rows], self._totals = new, {name: each[-1] for name, each in running.items()}

    def _running(self, rows: Integers, own: Game, new: Actions) -> dict[str, Floats]:
        """The totals before each turn and after the last, rounded as `ask` rounds them."""
        moves, running = new.differs(self.choice[rows]), {}
        for name, added in own.in_modes(new.mode).parts(new.amount).items():
            out_and_in = np.where(moves, [-self._parts[name][rows], added], 0.0).T
            running[name] = np.cumsum(np.append(self._totals[name], out_and_in))[::2]
        return running


def _guessed(tally: _Tally, run: Integers, decide: Decide) -> _Tally:
    """The run is played with the cheapest search first. The real one then mostly only confirms."""
    rough, exact = tally.fork(search.SPARSEST_GRID), tally.fork(tally.game.scan)
    _play(rough, run, tally.choice[run], decide)
    _play(exact, run, rough.choice[run], decide)
    return exact


def _play(tally: _Tally, run: Integers, guess: Actions, decide: Decide) -> None:
    """The window narrows while the guesses do not improve, and widens once they hold."""
    first, width, last_error = 0, _WIDEST, np.inf
    while first < len(run):
        window = slice(first, first + width)
        answers = tally.answers(run[window], guess[window], decide)
        is_missed = answers.differs(guess[window])
        error = np.maximum(np.abs(answers.amount - guess.amount[window]), is_missed).sum()
        standing = int(is_missed.argmax()) + 1 if error else len(is_missed)
        tally.accept(run[first : first + standing], answers[:standing])
        guess[window], first = answers, first + standing
        if 2 * standing > width:
            width, last_error = min(2 * width, _WIDEST), np.inf
        elif error > _PROGRESS * last_error:
            width, last_error = max(min(width, len(run) - first) // 4, _NARROWEST), np.inf
        else:
            last_error = error
