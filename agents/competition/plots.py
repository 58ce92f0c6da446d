"""Collusion in a competition: the reports and moves with which a group gains most in one round."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ..base import Integers
from ..game.probes import looks_ahead
from ..game.stacked_terms import fingerprint
from ..progress import tell
from .competition import Competition
from .deviations import lied_to
from .joint_moves import best_of
from .moves import Moves
from .standing import Standing

LIES = (5.0, 1.5, 0.5)
"""The multiples of their costs that all of a group may report."""
_LEADERS, _LIARS, _LIARS_AHEAD = 4, 8, 1


@dataclass(frozen=True)
class Plot:
    """What the devices in some rows do, and what they gain by it together."""

    rows: Integers
    moves: Moves
    gain: float
    lie: float = np.nan
    """The multiple of their costs that they report. With NaN their reports stay."""


def best_plots(game: Competition, moves: Moves, groups: Sequence[Sequence[int]]) -> list[Plot]:
    """The leading plots of some groups, from the best down. On a tie the smaller comes first."""
    standing = Standing(game, moves)
    usual = standing.utility
    tell(f"trying the moves of {len(groups):,} groups")
    found = [Plot(*it[:2], it[2].sum()) for it in best_of(standing, groups, usual, _LEADERS)]
    by_gain = [tuple(each.rows.tolist()) for each in sorted(found, key=lambda it: -it.gain)]
    liars = list(dict.fromkeys([*by_gain[:2], *(tuple(it) for it in groups if len(it) == 2)]))
    for rows, lie in product(liars[: _LIARS_AHEAD if looks_ahead(game) else _LIARS], LIES):
        lied = lied_to(game, list(rows), lie)
        after = Standing(lied, lied.held(moves))
        if _differ(standing, after, np.array(rows)):
            tell(f"trying the lies of a group of {len(rows)}")
            found += [Plot(*it[:2], it[2].sum(), lie) for it in best_of(after, [rows], usual, 1)]
    return sorted(found, key=lambda each: -float(f"{each.gain:.9g}"))


def _differ(before: Standing, after: Standing, rows: Integers) -> bool:
    """Whether a lie has changed any terms, or what its tellers could get."""
    terms = [[fingerprint(it.terms) for it in each.game.games] for each in (before, after)]
    return terms[0] != terms[1] or not np.array_equal(before.best(rows)[1], after.best(rows)[1])
