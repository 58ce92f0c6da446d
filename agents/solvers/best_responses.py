"""Every device's best response, kept in case the next question is the same.

A round's regrets come from the very search that the next round's simultaneous choices need, unless
anything has changed in between. Whatever cannot be shown to be the same counts as changed.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from .. import search
from ..base import Floats, Totals
from ..beliefs.expectation import Expectation
from ..game.game import Game, take_totals
from ..game.mechanism import Context

LEAST_KEPT = 512
"""Fewer devices are searched about as fast as they are compared."""
_SAMPLED = 64
_ACCURACIES = np.linspace(0.01, 0.99, 33)


class BestResponses:
    """`game.best_choice(others)`, as `choices` and their `values`, with those `others`."""

    def __init__(self, game: Game, others: Totals) -> None:
        self.others = others
        self.choices, self.values = game.best_choice(others)
        self._question = _question(game, others) if len(game.truth) >= LEAST_KEPT else None

    def answer(self, game: Game, others: Totals) -> bool:
        """Whether a search of this game would find them again."""
        is_same = self._question is not None and _same(self._question, _question(game, others))
        return is_same and self._are_confirmed(game, others)

    def _are_confirmed(self, game: Game, others: Totals) -> bool:
        """A rule might read something besides its arguments, which would show in the values."""
        count = len(game.truth)
        rows = np.linspace(0, count - 1, _SAMPLED).astype(np.int64)
        some = replace(game, scan=search.grid_size(count)).take(rows)
        if some.best_choice(take_totals(others, rows))[0].differs(self.choices[rows]).any():
            return False
        values: Floats = game.in_modes(self.choices.mode).value(self.choices.amount, others)
        return np.allclose(values, self.values, rtol=1e-13, atol=0)


def _question(game: Game, others: Totals) -> list[Any]:
    """All that a search depends on."""
    context, truth = game.context, game.truth.in_modes(0)
    mechanism = vars(game.mechanism), game.mechanism.__pydantic_private__
    posted = _copied([*mechanism, game.terms, game.forecast], context)
    expected = context.belief, context.values, context.fine
    return [game.mechanism, posted, truth, game.reports, game.selected, *expected, others]


def _copied(given: Any, context: Context) -> Any:
    """Terms or parameters as they are now. What has a state that cannot be told equals nothing."""
    if given is context.server_value:
        return "server_value", np.array(context.server_value(_ACCURACIES))
    if given is context.expected_accuracy or given is context.belief:
        return given
    if isinstance(given, np.ndarray) and given.dtype != object:
        return given.copy()
    if isinstance(given, Mapping):
        return {name: _copied(each, context) for name, each in given.items()}
    if isinstance(given, list | tuple):
        return [_copied(each, context) for each in given]
    return given if given is None or isinstance(given, Real | str | np.bool_) else object()


def _same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray | Real | str):
        values = np.asarray(first)
        return np.array_equal(values, second, equal_nan=values.dtype.kind == "f")
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, Mapping):
        return _same(list(first.items()), list(second.items()))
    if is_dataclass(first):
        return all(_same(getattr(first, it.name), getattr(second, it.name)) for it in fields(first))
    return type(first) is Expectation and _same(first.curve, second.curve)


def best_responses(game: Game, choice: Floats, known: BestResponses | None = None) -> BestResponses:
    """The best responses to the others' final choices: the `known` ones, if nothing changed."""
    others = game.others(choice)
    return known if known and known.answer(game, others) else BestResponses(game, others)


def expectations(
    game: Game, choice: Floats, collected: Floats, responses: BestResponses | None = None
) -> tuple[Floats, Floats]:
    """Each device's expected utility and its regret, given the others' final choices.

    Its report stays as made, and it bears its true cost. `game` has the devices in their modes.
    """
    responses, alone = responses or best_responses(game, choice), game.truth.utility_alone
    joining = game.joining_utility(np.maximum(choice, 0), responses.others, collected)
    expected = np.where(choice >= 0, joining, alone)
    response, best = responses.choices, responses.values
    is_honest = collected == game.truth.collected(np.maximum(choice, 0))  # or forges by its mode
    plays_best = (response.amount == choice) & (response.mode == game.mode) & is_honest
    return expected, np.where(plays_best, 0.0, np.maximum(np.maximum(best, alone) - expected, 0))
