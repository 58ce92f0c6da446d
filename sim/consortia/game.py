"""The game in which a coalition is worth its members' gains over training alone."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Protocol

import numpy as np

from ...agents.base import Booleans, Floats, Integers
from ...agents.random_streams import RandomStreams
from ...federated.scoring.shapley import arrival_gains, exact_shapley
from .coalitions import as_masks, coalition_of, from_masks, members_of, subsets_of
from .question import Effort
from .training import Scored
from .uncertainty import Uncertainty

_ODDS = 10
"""Labels look random if that makes their skill so many times as likely as the usual one does."""
_FEWEST_PAIRS = 2
"""Of orders, for each seed. Their difference tells the luck of sampling from that of the data."""


class Source(Protocol):
    """Where coalitions are trained."""

    used: dict[tuple[int, int], Scored]

    def require(self, wanted: Iterable[tuple[int, int]]) -> None:
        """Put these seeds' coalitions into `used`."""


class Game:
    """Trains what it is asked about. Its figures have the seeds first, and the owners last."""

    def __init__(
        self, source: Source, worth: Floats, seeds: range, effort: Effort, uncertainty: Uncertainty
    ) -> None:
        self._source, self._seeds, self._effort = source, seeds, effort
        self.worth, self.uncertainty, self.owners = worth, uncertainty, len(worth)
        self.everyone = 2**self.owners - 1
        self.family: set[int] = set()
        """The coalitions that are trained on every seed."""
        self._lone = [1 << owner for owner in range(self.owners)]
        self.train([*self._lone, *self.neighbours(self.everyone)], self._arrivals(self.everyone))

        alone = self._of_each("own")
        has_score = np.isfinite(alone) | np.isfinite(self._of("own", self.everyone))
        self.has_own_score = has_score.sum(axis=0) >= max(len(seeds) / 4, 2)
        """The other owners are scored on everyone's held-out rows."""
        self._counts = has_score | ~self.has_own_score
        self.alone = self._chosen(alone, self._of_each("common"), self._counts)
        # Where only some seeds give an owner a score, those count for the others too.
        self._weights = worth / self._counts.mean(axis=0)
        self.looks_random = np.zeros(self.owners, dtype=bool)
        self.looks_random = self._with_random_labels()
        """These owners' gains are luck, and count as 0."""

    def covers(self, coalition: int) -> bool:
        """Whether all its subsets are trained, once it is a federation."""
        return self._effort.covers(coalition.bit_count())

    def neighbours(self, coalition: int) -> list[int]:
        """Its subsets, if it `covers` them. Else itself, and itself less each member."""
        if self.covers(coalition):
            return subsets_of(coalition)
        return [coalition, *(coalition ^ 1 << owner for owner in members_of(coalition))]

    def train(self, coalitions: Iterable[int], also: Iterable[tuple[int, int]] = ()) -> None:
        """Add these to the `family`. Some seeds' coalitions may `also` be trained."""
        new = set(coalitions) - {0}
        self._source.require([*((seed, it) for seed in self._seeds for it in new), *also])
        self.family |= new

    def scores(self, coalition: int) -> Floats:
        """Its members' scores. NaN for the others, and on a seed whose rows give none."""
        counts = self._counts & as_masks([coalition], self.owners)
        return self._chosen(self._of("own", coalition), self._of("common", coalition), counts)

    def gains(self, coalition: int) -> Floats:
        """What each member's gain over training alone is worth to it. The others have 0."""
        return self._valued(self.scores(coalition) - self.alone if coalition else 0 * self.alone)

    def worths(self, coalitions: Sequence[int]) -> Floats:
        """[seeds, coalitions]."""
        masks = as_masks(coalitions, self.owners)
        return np.array([self._worths(at, coalitions, masks) for at in range(len(self._seeds))])

    def effects(self, coalition: int) -> Floats:
        """[seeds, members]: what the other members would lose without each one."""
        whole, members = self.gains(coalition), members_of(coalition)
        without = self.worths([coalition ^ 1 << owner for owner in members])
        return whole.sum(axis=1, keepdims=True) - whole[:, members] - without

    def skills(self) -> tuple[Floats, Floats]:
        """Each owner's `Scored.skill` alone, and with all the others."""
        return self._of_each("skill"), self._of("skill", self.everyone)

    def lone_models(self) -> Floats:
        """[owners, owners]: how well each one's own model does on each one's rows, or 0."""
        by_seed = np.stack([self._of("own", each) for each in self._lone], axis=1)
        return np.nan_to_num(self.uncertainty.estimate(by_seed).mean)

    def shapley(self, coalition: int) -> tuple[Floats, Floats]:
        """[seeds, members]: their values among themselves, and the variance of sampling in those.

        Where orders of arrival are sampled, each seed has its own, each with its reverse.
        """
        members, seeds = np.array(members_of(coalition)), range(len(self._seeds))
        self.train(self.neighbours(coalition), self._arrivals(coalition))

        def worths(at: int, among_members: Booleans) -> Floats:
            masks = np.zeros((len(among_members), self.owners), dtype=bool)
            masks[:, members] = among_members
            return self._worths(at, from_masks(masks), masks)

        if self.covers(coalition):
            exact = [exact_shapley(partial(worths, at), len(members)) for at in seeds]
            return np.array(exact), np.zeros(len(members))
        found = [
            arrival_gains(partial(worths, at), self._places(seed, len(members)))
            for at, seed in enumerate(self._seeds)
        ]
        pairs = np.mean(np.split(np.array(found), 2, axis=1), axis=0)
        return pairs.mean(axis=1), pairs.var(axis=1, ddof=1).mean(axis=0) / pairs.shape[1]

    def orders(self, members: int) -> int:
        """How many orders of arrival each seed samples among so many, or 0 if it needs none."""
        if self._effort.covers(members):
            return 0
        spare = self._effort.coalitions - 2 * members - 1
        return 2 * max(spare // (2 * (members - 3)), _FEWEST_PAIRS)

    def _places(self, seed: int, members: int) -> Integers:
        """[orders, members]: each one's place in the queue. The second half reverses the first."""
        random = np.random.default_rng(RandomStreams(seed).key("orders of arrival"))
        places = random.permuted(np.tile(range(members), (self.orders(members) // 2, 1)), axis=1)
        return np.vstack([places, members - 1 - places])

    def _arrivals(self, coalition: int) -> list[tuple[int, int]]:
        """Each seed, with those who have arrived at some time in one of its orders."""
        members = np.array(members_of(coalition))
        return [
            (seed, coalition_of(members[places < count]))
            for seed in (() if self.covers(coalition) else self._seeds)
            for places in self._places(seed, len(members))
            for count in range(1, len(members))
        ]

    def _with_random_labels(self) -> Booleans:
        """Owners whose labels no model predicts, where the others' can be, and who help nobody."""
        estimate, (alone, together) = self.uncertainty.estimate, self.skills()
        by_seed = np.where(estimate(alone).mean > estimate(together).mean, alone, together)
        skill, error = estimate(by_seed), self.uncertainty.error(by_seed)
        if not (is_learnt := skill.mean > skill.margin).any():
            return is_learnt
        usual, effect = np.median(skill.mean[is_learnt]), estimate(self.effects(self.everyone))
        is_unlike = usual * (usual - 2 * skill.mean) > 2 * np.log(_ODDS) * error**2
        return ~is_learnt & is_unlike & ~(effect.mean > effect.margin)

    def _of(self, figure: str, coalition: int) -> Floats:
        return np.array([getattr(self._source.used[it, coalition], figure) for it in self._seeds])

    def _of_each(self, figure: str) -> Floats:
        """Each owner's own, where it is alone."""
        return np.stack([self._of(figure, it)[:, at] for at, it in enumerate(self._lone)], axis=1)

    def _chosen(self, own: Floats, common: Floats, counts: Booleans) -> Floats:
        """Where a user's metric has no score for only some models, those have 0."""
        return np.where(counts, np.nan_to_num(np.where(self.has_own_score, own, common)), np.nan)

    def _valued(self, gains: Floats) -> Floats:
        return np.nan_to_num(gains) * self._weights * ~self.looks_random

    def _worths(self, at: int, coalitions: Sequence[int], masks: Booleans) -> Floats:
        """On the seed in this place."""
        own, common = np.zeros(masks.shape), np.zeros(masks.shape)
        for row in np.flatnonzero(masks.any(axis=1)).tolist():
            scored = self._source.used[self._seeds[at], coalitions[row]]
            own[row], common[row] = scored.own, scored.common
        scores = self._chosen(own, common, masks & self._counts[at])
        return self._valued(scores - self.alone[at]).sum(axis=1)
