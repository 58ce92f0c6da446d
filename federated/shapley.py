"""Shapley values of a game, given what each coalition is worth."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .engines.threads import spread

Worth = Callable[[np.ndarray], float]
"""From a mask of the members to their coalition's worth."""


def exact_shapley(worth: Worth, players: int, parallel: bool = False) -> np.ndarray:
    """From all 2^n coalitions."""
    codes = np.arange(2**players)
    members = (codes[:, None] >> np.arange(players)) & 1 == 1
    values = np.array(list(spread(worth, list(members), parallel)))
    weight = np.array([1 / (players * math.comb(players - 1, size)) for size in range(players)])
    shares = []
    for player in range(players):
        without = codes[~members[:, player]]
        gains = values[without + 2**player] - values[without]
        shares.append(weight[members[without].sum(axis=1)] @ gains)
    return np.array(shares)


def sampled_shapley(
    worth: Worth, arrivals: Sequence[np.ndarray], parallel: bool = False
) -> np.ndarray:
    """The mean of what each player adds, over orders given as each player's place in the queue."""
    players = len(arrivals[0])
    nobody, everybody = worth(np.zeros(players, bool)), worth(np.ones(players, bool))

    def gains(place: np.ndarray) -> np.ndarray:
        between = [worth(place < size) for size in range(1, players)]
        return np.diff([nobody, *between, everybody])[place]

    return np.mean(list(spread(gains, arrivals, parallel)), axis=0)
