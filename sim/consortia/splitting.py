"""Which federations should form.

Among many splits, one is always ahead by luck. So owners are parted only where the data shows that
this pays, or where an owner's labels look random: its harm may be too small to show.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage

from ...agents.base import Floats
from ...agents.coalitions.splits import best_splits
from .coalitions import as_masks, coalition_of, members_of
from .game import Game

Split = tuple[int, ...]
"""Federations of two or more, the largest first. All other owners are alone."""

_MOST_PASSES = 4
_LARGE_CLUSTERS = 8


@dataclass(frozen=True)
class Choice:
    """The split that is advised, and how it came about."""

    split: Split
    rivals: list[Split]
    """The split that is worth the most, then the best with fewer parts, and so on."""
    eligible: int
    """The owners that could be in those."""
    main: int
    """The largest advised federation. Failing that, the coalition that comes nearest to paying."""


def choose(game: Game) -> Choice:
    """An owner whose labels look random is eligible only if it is shown to help the others."""
    is_doubted = game.skills.looks_random
    choice = _searched(game, coalition_of(np.flatnonzero(~is_doubted)))
    helps = is_doubted & game.uncertainty.estimate(game.effects(choice.main)).is_above_zero
    if helps.any():
        return _searched(game, choice.eligible | coalition_of(np.flatnonzero(helps)))
    return choice


def _searched(game: Game, eligible: int) -> Choice:
    """Where not every coalition is trained, those near the advised federations are, in turn."""
    split, rivals, explored, groups = (eligible,), [], set(), []
    for _ in range(_MOST_PASSES):
        if not (new := [each for each in split if each not in explored]):
            break
        explored |= set(new)
        game.train(it for each in new for it in game.neighbours(each))
        game.train(it for each in new if not game.covers(each) for it in _guesses(game, each))
        groups = sorted(it for it in game.family if it & eligible == it and it.bit_count() > 1)
        split = _simplest(game, rivals := _rivals(game, groups))
    if split:
        return Choice(split, rivals, eligible, split[0])
    nearest = groups[game.worths(groups).mean(axis=0).argmax()] if groups else eligible
    return Choice(split, rivals, eligible, nearest)


def worth_of(game: Game, split: Split) -> Floats:
    """On each seed."""
    return game.worths(split).sum(axis=1)


def _rivals(game: Game, coalitions: list[int]) -> list[Split]:
    masks, worths = as_masks(coalitions, game.owners), game.worths(coalitions).mean(axis=0)
    splits = ([coalitions[at] for at in places] for places in best_splits(masks, worths))
    return [tuple(sorted(it, key=lambda each: (-each.bit_count(), each & -each))) for it in splits]


def _simplest(game: Game, rivals: list[Split]) -> Split:
    """That with the fewest parts which no other is shown to beat."""
    worths = np.stack([worth_of(game, each) for each in rivals], axis=1)
    for place in range(len(rivals) - 1, 0, -1):
        lead = game.uncertainty.estimate(worths[:, :place] - worths[:, [place]])
        if not lead.is_above_zero.any():
            return rivals[place]
    return rivals[0]


def _guesses(game: Game, federation: int) -> Iterator[int]:
    """Parts that may do better: it less its worst members, and owners that are alike."""
    members = np.array(members_of(federation))
    without = game.worths([federation ^ 1 << int(owner) for owner in members]).mean(axis=0)
    harmful = int((without > game.worths([federation]).mean()).sum())
    counts = np.unique(np.geomspace(1, max(harmful, 1), 8).round().astype(int))
    worst = [coalition_of(members[np.argsort(-without, kind="stable")[:it]]) for it in counts]
    clusters = [1 << int(owner) for owner in members]
    for first, second, *_ in linkage(_likeness(game.lone_models(), members), "ward"):
        clusters.append(clusters[int(first)] | clusters[int(second)])
    yield from clusters
    for part in *worst, *clusters[-_LARGE_CLUSTERS:]:
        yield from (part, federation ^ part)


def _likeness(scores: Floats, members: np.ndarray) -> Floats:
    """A point for each member: on whose rows its model does well, and whose do well on its own."""
    own = scores[np.ix_(members, members)]
    return np.hstack([own, own.T - own.T.mean(axis=1, keepdims=True)])
