"""Figures, columns and lists as a sentence has them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from ..store.stretches import spoken_rounds
from .measures import possible_range, score_name

_MOST_LISTED = 8
_SMALL_SCORE = 0.05


def amount(value: float) -> str:
    """A figure with about four significant digits."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def percent(share: float, decimals: int = 0) -> str:
    """A share, as in "40%". Near 0% or 100% it has more digits, so that it reads as neither."""
    nearest = min(abs(share), abs(1 - share))
    if 1e-12 < nearest < 0.00995 * 10**-decimals:
        return f"{100 * share:.{1 - math.floor(math.log10(100 * nearest))}f}".rstrip("0") + "%"
    return f"{share:z.{decimals}%}"


def some_rounds(numbers: Iterable[int]) -> str:
    """Rounds that may have gaps: "rounds 17 to 22", "rounds 20 and 22", or how many there are."""
    rounds = sorted(set(numbers))
    if rounds[-1] - rounds[0] == len(rounds) - 1:
        return spoken_rounds(rounds[0], rounds[-1])
    if len(rounds) == 2:
        return f"rounds {rounds[0]} and {rounds[1]}"
    return f"{len(rounds):,} of the rounds {rounds[0]} to {rounds[-1]}"


def in_words(column: str, results: object = None) -> str:
    """A column's name. In those of a run, a sweep or a search, the accuracy has its metric's."""
    words = column.replace("_", " ")
    return words.replace("accuracy", score_name(results)) if "accuracy" in words else words


def decimals(scores: Any, usual: int) -> str:
    """The format of a figure about some scores. Small ones, such as likelihoods, need two more."""
    return f".{usual + 2 * bool(0 < scores.max() < _SMALL_SCORE)}f"


def counted(number: float, noun: str) -> str:
    """A count with its noun, such as "1 seed" or "3 seeds"."""
    return f"{amount(number)} {noun}{'' if number == 1 else 's'}"


def listing(names: Iterable[object], separator: str = ", ") -> str:
    """The first few, and how many more there are."""
    texts = list(map(str, names))
    more = f" and {len(texts) - _MOST_LISTED:,} more" if texts[_MOST_LISTED:] else ""
    return separator.join(texts[:_MOST_LISTED]) + more


def with_interval(row: Mapping[Any, Any], column: str, is_difference: bool = False) -> str:
    """A row of `intervals`, as in "0.5 ± 0.1".

    An interval that reaches past what the column can hold is cut there, as in "0.1 (0 to 0.4)".
    """
    mean, margin = row["mean"], row["high"] - row["mean"]
    if math.isnan(margin):
        return "" if math.isnan(mean) else amount(mean)
    floor, ceiling = possible_range(column, is_difference)
    if margin <= 1e-12 * abs(mean):
        return f"{amount(mean)} ± 0"
    if row["low"] < floor or row["high"] > ceiling:
        low, high = max(row["low"], floor), min(row["high"], ceiling)
        return f"{amount(mean)} ({amount(low)} to {amount(high)})"
    return f"{amount(mean)} ± {amount(float(f'{margin:.2g}'))}"


def device_in_words(number: int, names: Mapping[int, str]) -> str:
    """Words such as "Hospital 20 (device 19)", or "device 19" for one with no name."""
    return f"{names[number]} (device {number})" if number in names else f"device {number}"
