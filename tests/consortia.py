"""Owners with known labels, and quick stand-ins for training their coalitions."""

from itertools import permutations

import numpy as np
import pandas as pd
from fedmarket.federated.data.samples import OneSet
from fedmarket.federated.metrics import AUC
from fedmarket.sim.consortia.coalitions import members_of
from fedmarket.sim.consortia.game import Game
from fedmarket.sim.consortia.question import Effort
from fedmarket.sim.consortia.training import Scored
from fedmarket.sim.consortia.uncertainty import Uncertainty
from scipy.optimize import linprog
from scipy.stats import norm

QUICK = {"training.communication_rounds": 12, "training.learning_rate": 0.3}
COLUMNS = {"owner": "owner", "label": "y"}


def table(sizes, seed=0, columns=6, signs=None, cut=0.0, noise=0.5):
    """y says whether a sum of the columns is above the cut. An owner's sign turns that round,
    and 0 scrambles its labels. With no cut, y is the sum."""
    random, owner = np.random.default_rng(seed), np.repeat(list(sizes), list(sizes.values()))
    x = random.normal(size=(len(owner), columns))
    sign = np.array([(signs or {}).get(name, 1) for name in owner])
    z = np.where(sign, sign * x.sum(axis=1) / np.sqrt(columns), random.normal(size=len(x)))
    z += noise * random.normal(size=len(x))
    return pd.DataFrame(x).add_prefix("x").assign(owner=owner, y=z if cut is None else z > cut)


def partitions(players):
    """All of them, each as a list of tuples."""
    if not players:
        yield []
    for rest in partitions(players[1:]) if players else ():
        yield [players[:1], *rest]
        for at, part in enumerate(rest):
            yield [players[:1] + part, *rest[:at], *rest[at + 1 :]]


def enumerated_shapley(worth, players):
    """`worth` takes a frozen set."""
    orders = list(permutations(players))
    gains = dict.fromkeys(players, 0.0)
    for order in orders:
        for at, player in enumerate(order):
            gains[player] += worth(frozenset(order[: at + 1])) - worth(frozenset(order[:at]))
    return np.array(list(gains.values())) / len(orders)


def least_core_program(groups, worths):
    """The least shortfall, and how far its shares can go in a direction. The last group is all."""
    players = groups.shape[1]
    rows = {"A_ub": -np.hstack([groups, np.ones((len(groups), 1))]), "b_ub": -worths}
    rows |= {"A_eq": [[1] * players + [0]], "b_eq": worths[-1:]}
    least = linprog([0] * players + [1], **rows).fun
    bounds = [(0, None)] * players + [(0, least + 1e-9)]
    return least, lambda toward: -linprog([*-toward, 0], bounds=bounds, **rows).fun


class Source:
    """Scores coalitions by a function of the seed and the members."""

    def __init__(self, score):
        self.score, self.used = score, {}

    def require(self, wanted):
        for seed, coalition in set(wanted) - self.used.keys():
            self.used[seed, coalition] = self.score(seed, members_of(coalition))


def game_of(score, owners, seeds=4, coalitions=255, worth=1.0, uncertainty=None):
    effort, worth = Effort(seeds, coalitions), worth + np.zeros(owners)
    return Game(
        Source(score),
        worth,
        np.ones(owners, bool),
        range(seeds),
        effort,
        uncertainty or Uncertainty(0.25),
    )


def known_game(gains, owners, **more):
    """One with no noise, in which `gains(members)` is what each owner adds to its 0.5 alone."""

    def score(seed, members):
        own = np.full(owners, 0.5 + (gains(members) if members[1:] else 0))
        return Scored(own, np.full(owners, np.nan))

    return game_of(score, owners, **more)


class LeastSquares:
    """The owners of a `table` fit their labels by least squares, on the product's own splits.

    `truth` has each model's accuracy on endless new rows, for a cut of 0 and signs of 1.
    """

    def __init__(self, rows, noise=0.5):
        x, self.noise = rows.filter(like="x").to_numpy(), noise
        self.data = OneSet.from_arrays(x, rows["y"], rows["owner"])
        self.owners, self.splits, self.truth = len(self.data.owner_names), {}, {}

    def __call__(self, seed, members):
        if seed not in self.splits:
            self.splits[seed] = self.data.split(seed)
        samples = self.splits[seed]
        known = np.isin(samples.owners.train, members)
        x, y = samples.x_train[known], 2 * samples.y_train[known] - 1
        weights = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ y)
        cosine = weights.mean() * np.sqrt(len(weights) / (weights @ weights) / (1 + self.noise**2))
        self.truth[seed, tuple(members)] = 1 - np.arccos(cosine) / np.pi
        chance, whose = norm.cdf(samples.x_test @ weights), samples.owners.test
        own = np.bincount(whose, (chance > 0.5) == samples.y_test) / np.bincount(whose)
        skill = np.full(self.owners, np.nan)
        for owner in members if len(members) in (1, self.owners) else ():
            mine = chance[whose == owner]
            outputs = np.stack([1 - mine, mine], axis=1)
            skill[owner] = 2 * AUC().score(outputs, samples.y_test[whose == owner]) - 1
        return Scored(own, skill)

    def games(self, **more):
        """The game that is measured, and the true one of the same models."""
        measured = game_of(self, self.owners, **more)

        def true_score(seed, members):
            self(seed, members)
            own = np.full(self.owners, self.truth[seed, tuple(members)])
            return Scored(own, own)

        return measured, game_of(true_score, self.owners, **more)
