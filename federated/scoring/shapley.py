"""Shapley, Banzhaf and leave-one-out values of a game, given what each coalition is worth."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

Worth = Literal["probability", "accuracy"]
"""The task's smooth measure, such as the right class's mean probability, or the run's metric."""
Worths = Callable[[np.ndarray], np.ndarray]
"""From masks of the members [coalitions, players] to each coalition's worth."""

_FIRST_PAIRS = 8
_MOST_AT_ONCE = 2**24


def exact_shapley(worths: Worths, players: int) -> np.ndarray:
    """From all 2^n coalitions."""
    weight = np.array([1 / (players * math.comb(players - 1, size)) for size in range(players)])
    return _semivalues(worths, weight)


def exact_banzhaf(worths: Worths, players: int) -> np.ndarray:
    """What each player adds to a coalition, where all 2^(n−1) of the others' weigh alike."""
    return _semivalues(worths, np.full(players, 0.5 ** (players - 1)))


def sampled_banzhaf(
    worths: Worths, players: int, random: np.random.Generator, tolerance: float, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Estimates from up to `most` random coalitions, and their standard errors.

    Each player joins or leaves each coalition, and its complement. The pairs are doubled until no
    error exceeds `tolerance` times the mean size of a value.
    """
    pairs, changes = np.empty((0, players)), np.eye(players + 1, players, dtype=bool)
    while True:
        more = min(max(len(pairs), _FIRST_PAIRS), most // 2 - len(pairs))
        drawn = random.random((more, players)) < 0.5
        both, gains = np.vstack([drawn, ~drawn]), []
        for some in np.array_split(both, 1 + both.size * players // _MOST_AT_ONCE):
            values = worths((some[:, None] ^ changes).reshape(-1, players)).reshape(len(some), -1)
            gains.append(np.where(some, -1, 1) * (values[:, :-1] - values[:, -1:]))
        pairs = np.vstack([pairs, np.vstack(gains).reshape(2, more, players).mean(axis=0)])
        values, errors = pairs.mean(axis=0), pairs.std(axis=0, ddof=1) / np.sqrt(len(pairs))
        if len(pairs) == most // 2 or not errors.max() > tolerance * np.abs(values).mean():
            return values, errors


def _semivalues(worths: Worths, weight: np.ndarray) -> np.ndarray:
    """The sum of what each player adds to the others' coalitions, with a `weight` by their size."""
    players = len(weight)
    codes = np.arange(2**players)
    members = ((codes[:, None] >> np.arange(players)) & 1) == 1
    values, shares = worths(members), []
    for player in range(players):
        without = codes[~members[:, player]]
        gains = values[without + 2**player] - values[without]
        shares.append(weight[members[without].sum(axis=1)] @ gains)
    return np.array(shares)


def arrival_gains(worths: Worths, places: np.ndarray) -> np.ndarray:
    """What each player adds as it arrives. `places` [orders, players] are those in each queue."""
    players = places.shape[1]
    ends, gains = np.repeat([[False], [True]], players, axis=1), []
    for some in np.array_split(places, 1 + places.size * players // _MOST_AT_ONCE):
        arrived = some[:, None] < np.arange(1, players)[:, None]
        values = worths(np.vstack([arrived.reshape(-1, players), ends]))
        between, (nobody, everybody) = values[:-2].reshape(len(some), players - 1), values[-2:]
        steps = np.diff(between, axis=1, prepend=nobody, append=everybody)
        gains.append(np.take_along_axis(steps, some, axis=1))
    return np.concatenate(gains)


def sampled_shapley(
    worths: Worths,
    players: int,
    random: np.random.Generator,
    tolerance: float,
    most_orders: int,
    orders_ahead: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """Estimates that add up exactly, and their standard errors.

    Each order is paired with its reverse, which cancels the luck of coming early or late. The
    pairs are doubled until no error exceeds `tolerance` times the mean size of a value. The first
    call of `worths` asks about at least `orders_ahead`, and all that are asked about count.
    """
    pairs = np.empty((0, players))
    while True:
        more = min(max(len(pairs), _FIRST_PAIRS, orders_ahead // 2), most_orders // 2 - len(pairs))
        places = random.permuted(np.tile(np.arange(players), (more, 1)), axis=1)
        gains = arrival_gains(worths, np.vstack([places, players - 1 - places]))
        pairs = np.vstack([pairs, (gains[:more] + gains[more:]) / 2])
        values, errors = pairs.mean(axis=0), pairs.std(axis=0, ddof=1) / np.sqrt(len(pairs))
        if len(pairs) == most_orders // 2 or not errors.max() > tolerance * np.abs(values).mean():
            return values, errors


def leave_one_out(worths: Worths, players: int) -> np.ndarray:
    """What is lost without each player."""
    values = worths(~np.eye(players + 1, players, dtype=bool))
    return values[-1] - values[:-1]
