"""What the members of each federation pay one another."""

from dataclasses import dataclass

import numpy as np

from ...agents.base import Booleans, Floats
from ...agents.coalitions.least_core import nearest_in_least_core
from .coalitions import as_masks, members_of
from .game import Game
from .splitting import Split
from .uncertainty import Estimate


@dataclass(frozen=True)
class Settlement:
    """Each has an entry for every owner, which is 0 for one that stays alone."""

    benefit: Floats
    """[seeds, owners]: what its gain in its federation is worth to it."""
    fair_share: Floats
    """Its Shapley value there."""
    payment: Estimate
    """What it receives, or below 0 what it pays."""
    shortfall: Floats
    """The least core's, in its federation."""


def settle(game: Game, split: Split) -> Settlement:
    """The intervals come from settling again on each seed's replica of the game."""
    benefit = game.gains(0) + sum(map(game.gains, split))
    (fair_share, payment, shortfall), again = np.zeros((3, game.owners)), np.zeros_like(benefit)
    replicas = game.uncertainty.replicas
    for federation in split:
        members, (values, of_sampling) = members_of(federation), game.shapley(federation)
        groups = sorted(each for each in game.family if each & federation == each)
        masks, worths = as_masks(groups, game.owners)[:, members], game.worths(groups)
        own, fair_share[members] = benefit[:, members], values.mean(axis=0)
        means = worths.mean(axis=0), own.mean(axis=0), values.mean(axis=0)
        payment[members], shortfall[members] = _paid(masks, *means)
        games = zip(replicas(worths), replicas(own), replicas(values, of_sampling), strict=True)
        again[:, members] = [_paid(masks, *each)[0] for each in games]
    estimate = game.uncertainty.from_replicas(payment, again)
    return Settlement(benefit, fair_share, estimate, shortfall)


def _paid(groups: Booleans, worths: Floats, own: Floats, values: Floats) -> tuple[Floats, float]:
    """What each member receives beside its `own` benefit, and the least core's shortfall."""
    shares, shortfall = nearest_in_least_core(groups, worths, own.sum(), values)
    return shares - own, shortfall
