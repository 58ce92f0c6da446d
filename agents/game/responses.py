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
from ..base import Floats
from .expectation import Expectation
from .game import Game, take_totals
from .mechanism import Terms, Totals

LEAST_KEPT = 512
"""Fewer devices are searched about as fast as they are compared."""
_SAMPLED = 64
_ACCURACIES = np.linspace(0.01, 0.99, 33)


class Responses:
    """`game.best_choice(others)`, as `choices` and their `values`."""

    def __init__(self, game: Game, others: Totals) -> None:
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
    private = getattr(game.mechanism, "__pydantic_private__", None)
    posted = [_copied(each, game) for each in (game.terms, game.forecast, private or {})]
    expected = context.belief, context.values, context.fine
    return [game.mechanism, *posted, truth, game.reports, game.selected, *expected, others]


def _copied(terms: Terms, game: Game) -> dict[Any, Any]:
    """The terms as they are now. One whose state cannot be told becomes a thing of its own."""

    def copied(term: Any) -> Any:
        if isinstance(term, np.ndarray) and term.dtype != object:
            return term.copy()
        if term is game.context.server_value:
            return "server_value", np.array(term(_ACCURACIES))
        if term is game.context.expected_accuracy or term is game.context.belief:
            return term
        return term if term is None or isinstance(term, Real | str | np.bool_) else object()

    return {name: copied(term) for name, term in terms.items()}


def _same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray | Real | str):
        return np.array_equal(first, second, equal_nan=np.asarray(first).dtype.kind == "f")
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, Mapping):
        return _same(list(first.items()), list(second.items()))
    if is_dataclass(first):
        return all(_same(getattr(first, it.name), getattr(second, it.name)) for it in fields(first))
    return type(first) is Expectation and _same(first.curve, second.curve)
