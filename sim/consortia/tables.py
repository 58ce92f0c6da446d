"""A consortium's tables. docs/reference/consortium.md lists their columns."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ...agents.base import Booleans, Floats
from ...analysis.metrics.comparisons import level_for
from .coalitions import as_code, as_masks, members_of
from .game import Game
from .payments import Settlement
from .question import Question
from .splitting import Choice, Split, worth_of
from .workshop import Workshop

_UNSEEN = 3
"""What happens in none of n rows may still happen in 3 of n others, at 95%."""
_ROWS_IN_EVERY_TEST = 5


class Tables:
    """A figure that was the same on every seed is not sure for that, so margins have a floor."""

    def __init__(self, question: Question, game: Game, choice: Choice, paid: Settlement) -> None:
        self._question, self._game, self._choice, self._paid = question, game, choice, paid
        self._estimate, self._together = game.uncertainty.estimate, game.scores(game.everyone)
        metric, counts = question.first.trainer.test.metric, question.held_out.clip(min=1e-9)
        is_usual = counts >= np.minimum(counts.max(axis=1, keepdims=True), _ROWS_IN_EVERY_TEST)
        rows = 1 / (metric.class_weights(counts * is_usual) ** 2 / counts).sum(axis=1)
        scale = metric.scale_at(np.nan_to_num(self._estimate(self._together).mean))
        self._floor = scale * np.minimum(_UNSEEN / rows, 1)
        """Of each owner's scores."""
        self._floor_of_gain = self._floor * game.worth * game.counts

    def owners(self) -> pd.DataFrame:
        """A row for each owner."""
        game, paid, split, estimate = self._game, self._paid, self._choice.split, self._estimate
        values, of_sampling = game.shapley(game.everyone)
        federation = _numbers(split, game.owners)
        is_member, in_main = federation <= len(split), as_masks([self._choice.main], game.owners)
        there = game.alone + sum(np.nan_to_num(game.scores(it) - game.alone) for it in split)
        effects = estimate(game.effects(self._choice.main))
        # An owner shares its gain with those who bring it about. One with none has part of theirs.
        own, least = self._floor_of_gain, self._floor_of_gain[game.counts].min(initial=np.inf)
        half = np.where(game.counts, own, least) / 2
        return pd.DataFrame(
            {"name": self._question.names, "rows": self._question.rows, "worth": game.worth}
            | self._score("alone", game.alone)
            | self._score("together", self._together)
            | estimate(self._together - game.alone).at_least(self._floor).columns("gain")
            | effects.at_least(
                self._floor_among(in_main & ~np.eye(game.owners, dtype=bool))
            ).columns("effect")
            | estimate(values, of_sampling).at_least(half).columns("value")
            | {"value_error": np.sqrt(of_sampling / len(values))}
            | self._extremes(values, half)
            | {"federation": federation, "left_out": ~is_member, "counts": game.counts}
            | {"looks_random": game.skills.looks_random}
            | self._score("in_federation", there)
            | estimate(paid.benefit).at_least(own * is_member).columns("benefit")
            | {"fair_share": paid.fair_share, "shortfall": paid.shortfall}
            | paid.payment.at_least(half * is_member).columns("payment")
            | estimate(paid.benefit + paid.payment.mean)
            .at_least(own * is_member)
            .columns("surplus")
        )

    def coalitions(self) -> pd.DataFrame:
        """A row for each coalition that was trained on every seed."""
        game, choice, paid = self._game, self._choice, self._paid
        coalitions = sorted(game.family, key=lambda each: (each.bit_count(), members_of(each)))
        masks, worths = as_masks(coalitions, game.owners), game.worths(coalitions)
        temptation = worths - (paid.benefit + paid.payment.mean) @ masks.T
        lone = (1 << owner for owner in members_of(game.everyone - sum(choice.split)))
        advised, floor = {*choice.split, *lone}, self._floor_among(masks)
        temptation[:, [it in advised or it & choice.eligible != it for it in coalitions]] = np.nan
        temptation[:, ~masks[:, game.counts].any(axis=1)] = np.nan
        sizes = masks.sum(axis=1)
        return pd.DataFrame(
            {"members": list(map(self._in_words, coalitions))}
            | {"code": [as_code(each, game.owners) for each in coalitions], "size": sizes}
            | self._estimate(worths).at_least(floor * (sizes > 1)).columns("worth")
            | self._estimate(temptation).at_least(floor).columns("temptation")
        )

    def splits(self) -> pd.DataFrame:
        """The splits that were weighed, and the plain answers, from the best down."""
        game, choice = self._game, self._choice
        # Where nobody is to join, the coalition that comes nearest to paying is the rival.
        plain = choice.eligible, game.everyone, *[choice.main] * (not choice.split)
        whole = [(each,) for each in plain if each.bit_count() > 1]
        splits = list(dict.fromkeys([choice.split, *choice.rivals, *whole, ()]))
        worths = np.stack([worth_of(game, each) for each in splits], axis=1)
        parts = [_numbers(each, game.owners) for each in splits]
        joined = as_masks([sum(each) for each in splits], game.owners)
        changed = [sum(set(each) - {*splits[0]}) | sum({*splits[0]} - set(each)) for each in splits]
        lead = self._estimate(worths - worths[:, :1])
        table = pd.DataFrame(
            {"federations": ["; ".join(map(self._in_words, each)) for each in splits]}
            | {"code": [" ".join(map(str, each)) for each in parts], "parts": np.max(parts, axis=1)}
            | {"advised": [each == choice.split for each in splits]}
            | {"eligible": [sum(each) & choice.eligible == sum(each) for each in splits]}
            | self._estimate(worths).at_least(self._floor_among(joined)).columns("worth")
            | lead.at_least(self._floor_among(as_masks(changed, game.owners))).columns("lead")
        )
        return table.sort_values("worth", ascending=False, kind="stable", ignore_index=True)

    def scores(self, workshop: Workshop) -> pd.DataFrame:
        """A row for each member of each coalition that a seed trained."""
        keys, owners = sorted(workshop.used), self._game.owners
        seeds, coalitions = zip(*keys, strict=True)
        at, owner = as_masks(coalitions, owners).nonzero()
        scores = np.array([workshop.used[each].own for each in keys])[at, owner]
        codes = pd.Categorical([as_code(each, owners) for each in coalitions])[at]
        names = pd.Categorical.from_codes(owner, pd.Index(self._question.names))
        return pd.DataFrame(
            {"seed": np.array(seeds)[at], "code": codes, "name": names, "score": scores}
        )

    def _score(self, name: str, by_seed: Floats) -> dict[str, Floats]:
        estimate = self._game.uncertainty.for_scores.estimate(by_seed)
        return estimate.at_least(self._floor).columns(name, 0, 1)

    def _floor_among(self, masks: Booleans) -> Floats:
        """Of sums of these owners' gains. The unseen rows could all be one owner's."""
        return (masks * self._floor_of_gain).max(axis=1)

    def _extremes(self, values: Floats, floor: Floats) -> dict[str, Any]:
        """Whose value no other is shown to exceed, and whose is shown to exceed no other."""
        level = level_for(math.comb(self._game.owners, 2))
        apart = self._estimate(values[:, :, None] - values[:, None], level=level)
        exceeds = apart.at_least(np.maximum.outer(floor, floor)).is_above_zero
        return {"may_be_highest": ~exceeds.any(axis=0), "may_be_lowest": ~exceeds.any(axis=1)}

    def _in_words(self, coalition: int) -> str:
        return " + ".join(self._question.names[owner] for owner in members_of(coalition))


def _numbers(split: Split, owners: int) -> np.ndarray:
    """Each owner's federation, from 1. Those who stay alone come last, with a number each."""
    numbers = np.arange(1, len(split) + 1) @ as_masks(split, owners)
    return np.where(numbers, numbers, len(split) + np.cumsum(numbers == 0))
