"""The moves that serve a group best together, while all the others keep theirs.

The search starts from patterns: all members alike at one server, or one giving for all. It then
changes one member's move at a time, and takes ever smaller steps in the amounts.
"""

from collections.abc import Callable, Sequence
from itertools import permutations

import numpy as np

from ..base import Floats, Integers
from ..game.options import STAY_OUT
from ..solvers.joint_responses import every_choice, some_choices
from .moves import NOWHERE, Moves
from .standing import Standing

Score = Callable[..., Floats]
"""From the members' gains to what the group makes of them, along an `axis`."""

_MOST_APART, _MOST_TRADING, _MOST_MODES = 32, 4, 8
"""Members of a larger group only move alike. In a smaller one, any two also trade samples."""
_POINTS, _ALL_WITHIN = 12, 200_000
"""Every combination of moves is tried, if that means weighing no more than so many devices."""


class JointMoves:
    """The best `moves` so far of some groups of one size, and their `gains` [groups, members]."""

    def __init__(
        self,
        standing: Standing,
        groups: Integers,
        usual: Floats,
        score: Score = np.sum,
        only: int | None = None,
    ) -> None:
        """Gains are over each device's `usual` utility. All may have to join `only` one server."""
        self._standing, self._groups, self._score, self._only = standing, groups, score, only
        self._usual, self._members = usual[groups], groups.shape[1]
        self.moves, self.gains = standing.moves[groups], np.full(groups.shape, -np.inf)
        self._choices = self._all_choices()
        """[choices, groups, members]."""

    @property
    def scores(self) -> Floats:
        """What each group makes of its gains."""
        return self._score(self.gains, axis=-1)

    def start(self) -> None:
        """Try the moves as they are, and the patterns. That is enough to rank the groups."""
        choices, members = self._choices, self._members
        weighed = self._standing.size if self._standing.game.is_entangled else members
        self._try(self.moves[None])
        if members <= _MOST_TRADING and (
            len(choices.amount) ** members * len(self._groups) * weighed <= _ALL_WITHIN
        ):
            picks = (
                np.indices([len(choices.amount)] * members).reshape(members, -1, 1).swapaxes(0, 1)
            )
            self._try(choices[picks.swapaxes(1, 2), np.c_[: len(self._groups)], np.arange(members)])
            return
        self._try(choices)
        if members <= _MOST_APART:
            idle = Moves.to(choices.server, 0.0, choices.mode), Moves.to(NOWHERE, choices.amount)
            for rest in idle:
                self._try(_one_at_a_time(choices, rest))
            self._try(_one_at_a_time(choices, self.moves))

    def improve(self, passes: int) -> None:
        """Change the amounts by steps, and one member's move at a time, while that helps."""
        for _ in range(passes):
            is_better = self._take_steps()
            if self._members <= _MOST_APART:
                is_better |= self._try(_one_at_a_time(self._choices, self.moves))
            if not is_better:
                return

    def _all_choices(self) -> Moves:
        rows, game, found = self._groups.ravel(), self._standing.game, []
        played = np.maximum(self._standing.moves.amount[rows], 0)
        for server in range(len(game.games)) if self._only is None else [self._only]:
            for mode, (own, has_it) in enumerate(
                game.games[server].take(rows).each_mode()[:_MOST_MODES]
            ):
                amounts = every_choice(own.options, _POINTS + 2, 1)
                if not len(amounts):
                    usual = played, own.truth.local_optimum
                    amounts = np.vstack([some_choices(own.options, _POINTS), *usual])
                found.append(Moves.to(server, amounts[1:], mode * has_it))
        found += [Moves.to(NOWHERE, STAY_OUT + 0 * rows[None])] * (self._only is None)
        return _joined(found).reshape(-1, *self._groups.shape)

    def _take_steps(self) -> bool:
        """A pattern search, whose steps shrink where none is better. Returns whether any was."""
        members, first = self._members, self.scores
        unit = np.eye(members * (members <= _MOST_APART), members)
        pairs = permutations(range(members * (members <= _MOST_TRADING)), 2)
        ways = [*unit, *-unit, *(unit[to] - unit[by] for to, by in pairs)]
        ways = np.array([np.ones(members), -np.ones(members), *ways])
        ways = np.concatenate([ways, ways / 3])[:, None]
        size = np.maximum(self.moves.amount.max(axis=1, keepdims=True) / 2, 1)
        for _ in range(40):
            before, now = self.scores, self.moves
            steps = np.sign(ways) * np.maximum(np.abs(ways) * size, 1)
            self._try(Moves.to(now.server, np.maximum(now.amount + steps, 0), now.mode))
            size = np.where((self.scores > before)[:, None], size, size / 9)
            if (size < 1 / 3).all():
                break
        return bool((self.scores > first).any())

    def _try(self, wishes: Moves) -> bool:
        """Keep the best of some wishes [tries, groups, members]. Returns whether any was better."""
        shape, groups = wishes.amount.shape, np.arange(len(self._groups))
        rows = np.broadcast_to(self._groups, shape).reshape(-1, self._members)
        moves = self._standing.game.take(rows.ravel()).allowed(wishes.reshape(-1))
        gains = self._standing.tried(rows, moves.reshape(*rows.shape)).reshape(shape) - self._usual
        moves = moves.reshape(*shape)
        if self._only is not None:
            gains[moves.server != self._only] = -np.inf
        scores = self._score(gains, axis=-1)
        rounding = 1e-11 * np.maximum(np.abs(self._usual).sum(axis=1), 1)
        best = (scores >= scores.max(axis=0) - rounding).argmax(axis=0), groups
        is_better = scores[best] > self.scores + rounding
        self.moves = self.moves.copy()
        self.moves[is_better], self.gains[is_better] = (
            moves[best][is_better],
            gains[best][is_better],
        )
        return bool(is_better.any())


def best_of(
    standing: Standing,
    groups: Sequence[Sequence[int]],
    usual: Floats,
    leaders: int,
    score: Score = np.sum,
    only: int | None = None,
) -> list[tuple[Integers, Moves, Floats]]:
    """The rows, best moves and gains of the so many leading groups of each size, smallest first."""
    found = []
    for size in sorted(set(map(len, groups))):
        rows = np.array([sorted(each) for each in groups if len(each) == size])
        if len(rows) > leaders:
            (rough := JointMoves(standing, rows, usual, score, only)).start()
            rows = rows[np.argsort(-rough.scores, kind="stable")[:leaders]]
        (search := JointMoves(standing, rows, usual, score, only)).start()
        search.improve(passes=4)
        found += [(rows[at], search.moves[at], search.gains[at]) for at in range(len(rows))]
    return found


def _one_at_a_time(choices: Moves, rest: Moves) -> Moves:
    """Each member with each of the choices, while the others do as the `rest` say."""
    only = np.eye(choices.amount.shape[-1], dtype=bool)[:, None, None]
    pairs = zip(vars(choices).values(), vars(rest).values(), strict=True)
    amount, mode, server = (np.where(only, own, other) for own, other in pairs)
    return Moves(amount, mode, server=server).reshape(-1, *choices.amount.shape[1:])


def _joined(some: Sequence[Moves]) -> Moves:
    amount, mode, server = map(
        np.concatenate, zip(*(vars(it).values() for it in some), strict=True)
    )
    return Moves(amount, mode, server=server)
