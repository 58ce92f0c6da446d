"""The least core against linear programs, and the best splits against all partitions."""

from itertools import product

import numpy as np
import pytest
from consortia import least_core_program, partitions
from fedmarket.agents.coalitions.least_core import nearest_in_least_core
from fedmarket.agents.coalitions.splits import best_splits


def random_game(seed):
    random = np.random.default_rng(seed)
    players = random.integers(2, 7)
    groups = np.array(list(product([False, True], repeat=players)))
    sizes = groups.sum(axis=1)
    worths = (random.normal(size=len(groups)) + random.random() * sizes) * (sizes > 1)
    worths = worths.round() if seed % 3 == 0 else worths  # which gives ties
    return groups, worths * 10.0 ** random.integers(-6, 9), random


@pytest.mark.parametrize("seed", range(60))
def test_the_shares_are_the_nearest_in_the_least_core(seed):
    groups, worths, random = random_game(seed)
    unit = np.abs(worths).max() or 1
    worths[-1] = whole = abs(worths[-1])
    target = random.normal(size=groups.shape[1]) * unit
    shares, shortfall = nearest_in_least_core(groups, worths, whole, target)

    least, furthest_along = least_core_program(groups, worths / unit)
    assert shortfall / unit == pytest.approx(least, abs=1e-7)
    assert (shares.sum() / unit, shares.min() >= 0) == (pytest.approx(whole / unit, abs=1e-7), True)
    assert (worths - groups @ shares).max() <= shortfall + 1e-7 * unit
    # A point of a convex set is the nearest if no other lies further toward the target.
    toward = (target - shares) / unit
    assert furthest_along(toward) == pytest.approx(toward @ shares / unit, abs=1e-6)


def test_a_loss_is_shared_evenly():
    groups = np.array([[True, True, False], [True, True, True]])
    shares, _ = nearest_in_least_core(groups, np.array([-1.0, -3]), -3.0, np.array([5.0, -8, 0]))
    assert shares == pytest.approx([-1, -1, -1])


@pytest.mark.parametrize("seed", range(40))
def test_each_split_is_the_best_with_fewer_parts_than_the_last(seed):
    groups, worths, _ = random_game(seed)
    players, unit = groups.shape[1], np.abs(worths).max() or 1
    worth_of = {tuple(np.flatnonzero(it)): each for it, each in zip(groups, worths, strict=True)}
    possible = [
        (len(split), sum(worth_of[part] for part in split))
        for split in partitions(tuple(range(players)))
        if all(worth_of[part] > 0 for part in split if part[1:])
    ]
    most = players
    for places in best_splits(groups, worths):
        assert groups[places].sum(axis=0).max() <= 1
        best = max(worth for parts, worth in possible if parts <= most)
        assert worths[places].sum() / unit == pytest.approx(best / unit)
        most = players - groups[places].sum() + len(places) - 1
    assert not [parts for parts, _ in possible if parts <= most]
