"""Stepping a market on behalf of a log, which takes each round exactly once."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...agents.base import MarketError
from ..engine.columns import Row
from .logging import enter_ending
from .market import Market
from .records.parts import Part

Progress = Callable[[Row], None]


def new_rounds(market: Market, logged: int, progress: Progress | None) -> Iterator[list[Part]]:
    """Play to the end. Yields the rounds after `logged`: those already played, then each step's.

    `progress` hears of a round once the caller has dealt with it.
    """
    core = market.core
    core.require_closed("run the market")
    last_logged = core.logbook.history[logged - 1] if logged else None
    while True:
        if core.round > logged:
            if not market.running:
                enter_ending(core)
            parts = core.logbook.parts_after(logged)
            logged, last_logged = core.round, core.logbook.history[-1]
            yield parts
            if progress:
                for part in parts:
                    progress(part.row)
        if not market.running:
            break
        _step(market)
        if last_logged and (core.round <= logged or _departure(last_logged, market.history)):
            raise MarketError(
                f"the market was restored to before round {logged}, which is already in the log; "
                "give each course of events a run of its own"
            )
    if core.round != core.scenario.rounds:
        ending = f"the run ended after round {core.round}, not {core.scenario.rounds}"
        core.logbook.note(core.round + 1, ending)


def replay(market: Market, row: Row, rounding: float) -> None:
    """Play a market as far as a logged row, and make sure that it is the one that wrote it."""
    if market.round < row["round"] and market.running:
        _step(market)
    if departure := _departure(row, market.history, rounding):
        raise MarketError(f"this market does not repeat the stored run: {departure}")


def _step(market: Market) -> None:
    before = market.round
    market.step()
    if market.core.is_open or market.round == before:
        raise MarketError(
            "the market's step() must play a round to its close, as super().step() does"
        )


def agree(first: Any, second: Any, rounding: float) -> bool:
    """Whether two figures, or two columns, are floating-point numbers that differ only by that."""
    are_floats = np.asarray(first).dtype.kind == np.asarray(second).dtype.kind == "f"
    return are_floats and np.allclose(first, second, rounding, rounding, equal_nan=True)


def _departure(row: Row, history: list[Row], rounding: float = 0.0) -> str | None:
    """How the history differs from a logged row, if it does."""
    if len(history) < row["round"]:
        return f"it ends before round {row['round']}"
    played = history[row["round"] - 1]
    for name, logged in row.items():
        now = played.get(name, 0.0)
        if logged is not None and now != logged and not agree(now, logged, rounding):
            return f"in round {row['round']}, {name} was {logged}, and is now {now}"
    return None
