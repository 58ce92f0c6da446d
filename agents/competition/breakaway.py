"""Whether a group would do better in a federation of its own: a blocking coalition of the core.

That federation is a consortium. It pays nothing, has no detector and no deadline, and gives every
member the model. The members agree on what each gives, and all other devices stay as they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..base import Floats, Integers, Numbers
from ..game.game import Game
from ..mechanisms.plain import EqualShare
from .competition import Competition
from .joint_moves import Score, best_of
from .moves import Moves
from .standing import Standing

_CONSORTIUM = "."
"""A name that no server has."""
_LEADERS = 2


@dataclass(frozen=True)
class Breakaway:
    """The devices in some rows, with what each gives in their own federation, and gains by it."""

    rows: Integers
    moves: Moves
    gains: Floats


def breakaways(
    game: Competition,
    choice: Floats,
    usual: Floats,
    groups: Sequence[Sequence[int]],
    least: Numbers = 0.0,
) -> list[Breakaway]:
    """The leading ones of some groups of rows, of those that gain over their `usual` utilities.

    A gain counts if it is more than the sum of the members' `least`. Amounts are sought for the
    largest sum. Where that leaves a member worse off, they are also sought for the worst off.
    """
    wider = replace(game, by_server={**game.by_server, _CONSORTIUM: _consortium(game.games[0])})
    standing, own = Standing(wider, game.moves(choice)), len(game.games)
    least = np.broadcast_to(least, usual.shape)

    def gaining(groups: Sequence[Sequence[int]], score: Score) -> list[Breakaway]:
        found = (Breakaway(*it) for it in best_of(standing, groups, usual, _LEADERS, score, own))
        return [each for each in found if each.gains.sum() > least[each.rows].sum()]

    found = gaining(groups, np.sum)
    if all(each.gains.min() < 0 for each in found):
        sizes = {len(each.rows) for each in found}
        found += gaining([each for each in groups if len(each) in sizes], np.min)
    return found


def _consortium(game: Game) -> Game:
    modes = game.truth.modes
    if not modes.is_neutral:
        modes = replace(modes, table=replace(modes.table, flag_chance=0 * modes.table.flag_chance))
    truth = game.truth.with_deadline(np.inf).with_parts(modes=modes)
    return Game(EqualShare(), replace(game.context, fine=None, values=None), {}, truth, truth)
