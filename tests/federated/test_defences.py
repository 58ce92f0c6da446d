"""Banzhaf values, and the detector of duplicates."""

import itertools

import numpy as np
import pytest
import torch
from fedmarket.federated import Uploads
from fedmarket.federated.scoring.directions import distinctness
from fedmarket.federated.scoring.shapley import exact_banzhaf, exact_shapley, sampled_banzhaf
from fedmarket.sim import run
from markets import EVERYTHING, SQRT, last, trained


@pytest.mark.parametrize(
    ("names", "shapley", "banzhaf"), [(1, 2.5, 2.5), (2, 2.666667, 2.5), (3, 2.75, 1.875)]
)
def test_what_copies_are_worth(names, shapley, banzhaf):
    def worths(members):
        return np.array([0, 3, 5])[1 * members[:, :-1].any(axis=1) + members[:, -1]]

    assert exact_shapley(worths, names + 1)[:-1].sum() == pytest.approx(shapley)
    assert exact_banzhaf(worths, names + 1)[:-1].sum() == pytest.approx(banzhaf)


def random_game(players):
    table = np.random.default_rng(players).normal(size=2**players)
    return lambda members: table[members @ 2 ** np.arange(players)] + members.sum(axis=1)


@pytest.mark.parametrize("players", [1, 2, 5])
def test_banzhaf_values_by_their_definition(players):
    worths = random_game(players)
    every = np.array(list(itertools.product([False, True], repeat=players)))
    means = [worths(every[it]).mean() - worths(every[~it]).mean() for it in every.T]
    assert exact_banzhaf(worths, players) == pytest.approx(means)


def test_the_errors_of_sampled_banzhaf_values_cover():
    worths, random = random_game(10), np.random.default_rng(0)
    exact = exact_banzhaf(worths, 10)
    draws = (sampled_banzhaf(worths, 10, random, 0, 128) for _ in range(100))
    covered = np.mean([np.abs(values - exact) < 2 * errors for values, errors in draws])
    assert 0.92 < covered < 0.98


def owners(count=4, changes=None, **keys):
    group = {"count": count, "cost": 1e-3, "capacity": 60, "strategy": EVERYTHING}
    keys |= {"rounds": 1, "curve": SQRT, "mechanism": "equal_share", "devices": {"all": group}}
    return trained({"training.communication_rounds": 10} | (changes or {}), **keys)


@pytest.mark.parametrize("count", [4, 10])
def test_banzhaf_values_of_real_uploads_are_near_shapleys(count):
    banzhaf, shapley = (run(owners(count, valuation=it)) for it in ("banzhaf", "shapley"))
    assert last(banzhaf, "value") == pytest.approx(last(shapley, "value"), rel=0.05)
    assert last(banzhaf, "value_error").any() == (count > 8)


def scores(*updates):
    rows, updates = np.arange(len(updates))[::-1].copy(), torch.tensor(updates[::-1]).float()
    share = np.full(len(rows), 1 / len(rows))
    return (
        distinctness(Uploads(None, share, 2, lambda: iter([(rows, updates)]), False))
        .round(3)
        .tolist()
    )


def test_only_the_later_of_two_like_updates_scores_low():
    assert scores([1, 0], [0, 1], [2, 0], [0, 0]) == [1, 1, 0, 1]
    assert scores([1, 0]) == [1]
    assert scores([1, 0], [1, 0]) == [1, 0]
    assert scores([1, 0], [1, 0.1]) == [1, 1]  # there is no third to compare with


@pytest.mark.parametrize("changes", [{}, {"server.cohort": 5}, {"training.partition": "dirichlet"}])
def test_copies_are_flagged_and_split_data_is_not(changes):
    device = {0: {"names": 2, "copies": True}, 1: {"names": 2}}
    result = run(owners(4, changes, detector="duplicates", device=device))
    assert last(result, "flagged").tolist() == [False] * 4 + [True, False]
