"""Choices that are made for a device, in the place of its strategy's."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from ..base import Integers
from ..game.actions import Actions, Choice
from ..game.options import BEST_RESPONSE
from ..strategies.base import Situation

Turn = Callable[[Situation], Choice | None]
"""From what one device sees to what it wants to give, or None if it has no wish.

In a stack, it is asked for that device in all the markets at once, and NaN stands for no wish."""


def with_planned(turns: Mapping[int, Turn], planned: Actions, first: Integers) -> dict[int, Turn]:
    """These turns, and one for each row with a planned amount. A turn's own wish goes first.

    `first` has the first row of each market.
    """
    rows = np.flatnonzero(~np.isnan(planned.amount).reshape(len(first), -1).all(axis=0)).tolist()
    return {**turns} | {row: partial(_take, turns.get(row), planned[row + first]) for row in rows}


def _take(turn: Turn | None, planned: Actions, situation: Situation) -> Choice:
    if turn and (wish := turn(situation)) is not None:
        return wish
    if (responds := planned.amount == BEST_RESPONSE).any():
        planned[responds] = situation.game.best_choice(situation.others)[0][responds]
    return planned
