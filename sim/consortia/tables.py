"""A consortium's tables. docs/how-to/consortium.md lists their columns."""

import math

import numpy as np
import pandas as pd

from ...agents.base import Floats
from ...analysis.metrics.comparisons import level_for
from ...analysis.metrics.student import t_margin
from .coalitions import as_code, as_masks, members_of
from .game import Game
from .payments import Settlement
from .question import Question
from .splitting import Choice, Split, worth_of
from .workshop import Workshop

_ROUNDING = 1e-6
_UNSEEN = 3
"""What happens in none of n rows may still happen in 3 of n others, at 95%."""


def owners_table(question: Question, game: Game, choice: Choice, paid: Settlement) -> pd.DataFrame:
    """A row for each owner."""
    estimate, score = game.uncertainty.estimate, game.uncertainty.for_scores.estimate
    together = game.scores(game.everyone)
    values, of_sampling = game.shapley(game.everyone)
    least = _least_margin(question, game, estimate(together).mean)
    # Two owners share a gain evenly, and an owner's own rows tell least of its part.
    half, federation = least * game.worth / 2, _numbers(choice.split, game.owners)
    is_left_out = federation > len(choice.split)
    in_federation = game.alone + sum(
        np.nan_to_num(game.scores(it) - game.alone) for it in choice.split
    )
    surplus = estimate(paid.benefit + paid.payment.mean).at_least(2 * half * ~is_left_out)
    return pd.DataFrame(
        {"name": question.names, "rows": question.rows, "worth": game.worth}
        | score(game.alone).at_least(least).columns("alone", 0, 1)
        | score(together).at_least(least).columns("together", 0, 1)
        | estimate(together - game.alone).at_least(least).columns("gain")
        | estimate(game.effects(game.everyone)).at_least(half.min()).columns("effect")
        | estimate(values, of_sampling).at_least(half).columns("value")
        | {"value_error": np.sqrt(of_sampling / len(values))}
        | _extremes(values, game)
        | {"federation": federation, "left_out": is_left_out, "looks_random": game.looks_random}
        | score(in_federation).at_least(least).columns("in_federation", 0, 1)
        | {"benefit": paid.benefit.mean(axis=0), "fair_share": paid.fair_share}
        | paid.payment.at_least(half * ~is_left_out).columns("payment")
        | surplus.columns("surplus")
        | {"shortfall": paid.shortfall, "on_own_rows": game.has_own_score}
    )


def coalitions_table(
    question: Question, game: Game, choice: Choice, paid: Settlement
) -> pd.DataFrame:
    """A row for each coalition that was trained on every seed."""
    coalitions = sorted(game.family, key=lambda each: (each.bit_count(), members_of(each)))
    masks, worths = as_masks(coalitions, game.owners), game.worths(coalitions)
    temptation = worths - (paid.benefit + paid.payment.mean) @ masks.T
    stays = np.array([each in choice.split for each in coalitions])
    stays |= (masks.sum(axis=1) == 1) & ~masks[
        :, as_masks(choice.split, game.owners).any(axis=0)
    ].any(axis=1)
    temptation[:, stays | masks[:, game.looks_random].any(axis=1)] = np.nan
    return pd.DataFrame(
        {"members": [_in_words(each, question) for each in coalitions]}
        | {"code": [as_code(each, game.owners) for each in coalitions], "size": masks.sum(axis=1)}
        | game.uncertainty.estimate(worths).columns("worth")
        | game.uncertainty.estimate(temptation).columns("temptation")
    )


def splits_table(question: Question, game: Game, choice: Choice) -> pd.DataFrame:
    """The splits that were weighed, everyone together, and everyone alone, from the best down."""
    splits = list(dict.fromkeys([choice.split, *choice.rivals, (game.everyone,), ()]))
    worths = np.stack([worth_of(game, each) for each in splits], axis=1)
    parts = [_numbers(each, game.owners) for each in splits]
    table = pd.DataFrame(
        {"federations": ["; ".join(_in_words(it, question) for it in each) for each in splits]}
        | {"code": [" ".join(map(str, each)) for each in parts], "parts": np.max(parts, axis=1)}
        | {"advised": [each == choice.split for each in splits]}
        | game.uncertainty.estimate(worths).columns("worth")
        | game.uncertainty.estimate(worths - worths[:, :1]).columns("lead")
    )
    return table.sort_values("worth", ascending=False, kind="stable", ignore_index=True)


def scores_table(question: Question, game: Game, workshop: Workshop) -> pd.DataFrame:
    """A row for each member of each coalition that a seed trained."""
    keys = sorted(workshop.used)
    seeds, coalitions = zip(*keys, strict=True)
    at, owner = as_masks(coalitions, game.owners).nonzero()
    scored = (workshop.used[each] for each in keys)
    scores = np.array([np.where(game.has_own_score, it.own, it.common) for it in scored])
    codes = pd.Categorical([as_code(each, game.owners) for each in coalitions])
    names = pd.Categorical.from_codes(owner, pd.Index(question.names))
    return pd.DataFrame(
        {"seed": np.array(seeds)[at], "code": codes[at], "name": names, "score": scores[at, owner]}
    )


def _extremes(values: Floats, game: Game) -> dict[str, np.ndarray]:
    """Whose value no other is shown to exceed, and whose is shown to exceed no other."""
    apart = values[:, :, None] - values[:, None]
    level = level_for(math.comb(game.owners, 2))
    margin = t_margin(game.uncertainty.error(apart), len(values), level)
    exceeds = apart.mean(axis=0) > margin + _ROUNDING * game.worth.max()
    return {"may_be_highest": ~exceeds.any(axis=0), "may_be_lowest": ~exceeds.any(axis=1)}


def _least_margin(question: Question, game: Game, score: Floats) -> Floats:
    """A score that was the same on every seed is not sure for that."""
    metric, counts = question.first.trainer.test.metric, question.held_out
    everyones = np.bincount(question.first.trainer.samples.y_test, minlength=counts.shape[1])
    counts = np.where(game.has_own_score[:, None], counts, np.maximum(counts.sum(0), everyones))
    tested = counts * (counts >= np.minimum(counts.max(axis=1, keepdims=True), 5))
    rows = 1 / (metric.class_weights(tested) ** 2 / np.maximum(counts, 1)).sum(axis=1)
    return metric.scale_at(score) * np.minimum(_UNSEEN / rows, 1)


def _numbers(split: Split, owners: int) -> np.ndarray:
    """Each owner's federation, from 1. Those who stay alone come last, with a number each."""
    numbers = np.arange(1, len(split) + 1) @ as_masks(split, owners)
    return np.where(numbers, numbers, len(split) + np.cumsum(numbers == 0))


def _in_words(coalition: int, question: Question) -> str:
    return " + ".join(question.names[owner] for owner in members_of(coalition))
