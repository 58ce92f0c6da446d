"""The game in which a coalition is worth its members' gains over training alone."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from ...agents.base import Booleans, Floats
from ...federated.scoring.shapley import arrival_gains, exact_shapley
from .arrivals import arrivals, places_in_orders
from .coalitions import as_masks, from_masks, members_of, subsets_of
from .question import Effort
from .skills import Skills
from .uncertainty import Uncertainty
from .workshop import Workshop


class Game:
    """Trains what it is asked about. Its figures have the seeds first, and the owners last."""

    def __init__(
        self,
        source: Workshop,
        worth: Floats,
        has_rows: Booleans,
        seeds: range,
        effort: Effort,
        uncertainty: Uncertainty,
    ) -> None:
        """`has_rows` says which owners have enough to be scored on."""
        self._source, self._seeds, self._effort = source, seeds, effort
        self.worth, self.uncertainty, self.owners = worth, uncertainty, len(worth)
        self.everyone = 2**self.owners - 1
        self.family: set[int] = set()
        """The coalitions that are trained on every seed."""
        self._lone = [1 << owner for owner in range(self.owners)]
        first = [*self._lone, *self.neighbours(self.everyone)]
        self.train(first, arrivals(self.everyone, seeds, effort))

        alone = self._of_each("own")
        is_scored = np.isfinite(alone) | np.isfinite(self._of("own", self.everyone))
        self.has_score = has_rows & (is_scored.sum(axis=0) >= max(len(seeds) / 4, 2))
        self._is_scored = is_scored & self.has_score
        self.alone = _where_scored(alone, self._is_scored)
        both = self._of_each("skill"), self._of("skill", self.everyone)
        lone, together = np.where(self.has_score, both, np.nan)
        self.skills = Skills(lone, together, uncertainty)
        self.counts = self.has_score & ~self.skills.looks_random
        """Whose gains count. The others' are unknown, or luck."""
        # Where only some seeds give an owner a score, those stand for the others too.
        self._weights = worth * self.counts * len(seeds) / self._is_scored.sum(axis=0).clip(min=1)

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
        is_scored = self._is_scored & as_masks([coalition], self.owners)
        return _where_scored(self._of("own", coalition), is_scored)

    def gains(self, coalition: int) -> Floats:
        """What each member's gain over training alone is worth to it. The others have 0."""
        return self._valued(self.scores(coalition) - self.alone if coalition else 0 * self.alone)

    def worths(self, coalitions: Sequence[int]) -> Floats:
        """[seeds, coalitions]."""
        masks = as_masks(coalitions, self.owners)
        return np.array([self._worths(at, coalitions, masks) for at in range(len(self._seeds))])

    def effects(self, federation: int) -> Floats:
        """What its other members gain by having each owner among them, be it a member or not."""
        pairs = [(federation | each, federation & ~each) for each in self._lone]
        self.train(each for pair in pairs for each in pair)
        effects = np.zeros_like(self.alone)
        for owner, (having, lacking) in enumerate(pairs):
            change = self.gains(having) - self.gains(lacking)
            effects[:, owner] = change.sum(axis=1) - change[:, owner]
        return effects

    def lone_models(self) -> Floats:
        """[owners, owners]: how well each one's own model does on each one's rows, or 0."""
        by_seed = np.stack([self._of("own", each) for each in self._lone], axis=1)
        return np.nan_to_num(self.uncertainty.estimate(by_seed).mean)

    def shapley(self, coalition: int) -> tuple[Floats, Floats]:
        """[seeds, members]: their values among themselves, and the variance of sampling in those.

        Where orders of arrival are sampled, each seed has its own, each with its reverse.
        """
        members, seeds = np.array(members_of(coalition)), range(len(self._seeds))
        self.train(self.neighbours(coalition), arrivals(coalition, self._seeds, self._effort))

        def worths(at: int, among_members: Booleans) -> Floats:
            masks = np.zeros((len(among_members), self.owners), dtype=bool)
            masks[:, members] = among_members
            return self._worths(at, from_masks(masks), masks)

        if self.covers(coalition):
            exact = [exact_shapley(partial(worths, at), len(members)) for at in seeds]
            return np.array(exact), np.zeros(len(members))
        found = [
            arrival_gains(partial(worths, at), places_in_orders(seed, len(members), self._effort))
            for at, seed in enumerate(self._seeds)
        ]
        pairs = np.mean(np.split(np.array(found), 2, axis=1), axis=0)
        return pairs.mean(axis=1), pairs.var(axis=1, ddof=1).mean(axis=0) / pairs.shape[1]

    def _of(self, figure: str, coalition: int) -> Floats:
        return np.array([getattr(self._source.used[it, coalition], figure) for it in self._seeds])

    def _of_each(self, figure: str) -> Floats:
        """Each owner's own, where it is alone."""
        return np.stack([self._of(figure, it)[:, at] for at, it in enumerate(self._lone)], axis=1)

    def _valued(self, gains: Floats) -> Floats:
        return np.nan_to_num(gains) * self._weights

    def _worths(self, at: int, coalitions: Sequence[int], masks: Booleans) -> Floats:
        """On the seed in this place."""
        own = np.zeros(masks.shape)
        for row in np.flatnonzero(masks.any(axis=1)).tolist():
            own[row] = self._source.used[self._seeds[at], coalitions[row]].own
        scores = _where_scored(own, masks & self._is_scored[at])
        return self._valued(scores - self.alone[at]).sum(axis=1)


def _where_scored(scores: Floats, is_scored: Booleans) -> Floats:
    """NaN elsewhere. Where a user's metric has no score for only some models, those have 0."""
    return np.where(is_scored, np.nan_to_num(scores), np.nan)
