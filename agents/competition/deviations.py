"""What one device of a competition would gain by another move, or by another report."""

import numpy as np

from .. import search
from ..base import Floats, Numbers
from ..devices.profiles import Profiles
from ..game.game import Game
from .competition import Competition
from .moves import Moves
from .posting import reposted
from .standing import Standing, searching


def expectations(game: Competition, choice: Floats, collected: Floats) -> tuple[Floats, Floats]:
    """Each device's expected utility, and its regret over all the servers that would take it."""
    moves = game.moves(choice)
    standing = Standing(searching(game, search.grid_size(len(choice))), moves)
    expected = standing.expected(collected)[1]
    best, value = standing.best(np.arange(len(choice)))
    is_honest = collected == game.truth.collected(np.maximum(choice, 0))  # or forges by its mode
    plays_best = ~best.differs(moves) & is_honest
    return expected, np.where(plays_best, 0.0, np.maximum(value - expected, 0))


def lied_to(game: Competition, rows: Numbers, factors: Numbers, key: str = "cost") -> Competition:
    """The competition in which some devices report multiples of their true values of a key."""

    def told(each: Game) -> Profiles:
        values = each.reports.reportable(key).copy()
        values[rows] = factors * each.truth.reportable(key)[rows]
        return each.reports.reporting(key, values)

    return reposted(game, told)


def utility_of_reports(
    game: Competition, moves: Moves, row: Numbers, factor: Numbers, key: str = "cost"
) -> Floats:
    """The utility of a device's best move after each lie, for which every server posts again.

    `row` and `factor` broadcast to the shape of the result. The others keep their moves.
    """
    rows, factors = np.broadcast_arrays(row, np.asarray(factor, dtype=np.float64))
    utility = np.empty(rows.shape)
    for lie in np.ndindex(rows.shape):
        lied = searching(lied_to(game, rows[lie], factors[lie], key), search.grid_size(1))
        utility[lie] = Standing(lied, lied.held(moves)).best(np.array([rows[lie]]))[1][0]
    return utility
