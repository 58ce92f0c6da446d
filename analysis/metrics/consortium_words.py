"""A consortium's figures, owners and splits as a sentence has them, and how sure a figure is."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..store.consortia import Consortium
from .comparisons import level_for
from .student import t_margin
from .words import listing

CLEAR, PROBABLE = 2, 1
"""A finding is clear if it holds when all such comparisons are allowed for, and probable if only
its own 95% interval leaves out 0."""
_SCORES = ("alone", "together", "gain", "in_federation")
_MOST_NAMED, _MOST_NAMED_IN_A_SPLIT = 8, 12
_ROUNDING = 1e-6


def sureness(found: Consortium, table: pd.DataFrame, column: str, among: int = 0) -> np.ndarray:
    """For each row `CLEAR`, `PROBABLE` or 0, with the figure's sign. It is one `among` so many."""
    mean, high = table[column].to_numpy(), table[f"{column}_high"].to_numpy()
    seeds, size = found.manifest["seeds"], np.abs(mean) - rounding(found, column)
    wider = t_margin(1, seeds, level_for(among or len(table))) / t_margin(1, seeds)
    steps = (size > high - mean).astype(int) + (size > wider * (high - mean))
    return steps * np.where(mean < 0, -1, 1)


def rounding(found: Consortium, column: str) -> float:
    """Below this, a figure counts as 0."""
    return _ROUNDING * (1 if column in _SCORES else found.owners["worth"].max())


def figure(
    found: Consortium, row: Mapping[Any, Any] | pd.Series, column: str, interval: bool = True
) -> str:
    """Such as "0.120 ± 0.045". All scores have the same decimals, and so have all amounts."""
    if math.isnan(mean := row[column]):
        return "unknown"
    digits = _decimals(found, column)
    if not interval:
        return _shown(mean, digits)
    low, high, least = row[f"{column}_low"], row[f"{column}_high"], rounding(found, column)
    if not math.isclose(high - mean, mean - low, abs_tol=least):  # it was cut
        return f"{_shown(mean, digits)} ({_shown(low, digits)} to {_shown(high, digits)})"
    digits = _to_show(high - mean, digits) if high - mean > least else digits
    return f"{_shown(mean, digits)} ± {_shown(high - mean, digits)}"


def size_in_words(found: Consortium, size: float, column: str) -> str:
    """A figure above 0 in a column's unit, which is never shown as 0."""
    return _shown(size, _to_show(size, _decimals(found, column)))


def names_in_words(names: pd.Series, in_full: bool = False) -> str:
    """Such as "A, B and C"."""
    shown = names.tolist()
    if len(shown) > _MOST_NAMED and not in_full:
        shown[_MOST_NAMED - 2 :] = [f"{len(shown) - _MOST_NAMED + 2} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def members_in_words(found: Consortium, code: str, in_full: bool = False) -> str:
    """A coalition's members, or where that is shorter, who is not among them."""
    names, is_member = found.owners["name"], np.array(list(code)) == "1"
    if is_member.all():
        return "everyone"
    if is_member.sum() > max(2 * (~is_member).sum(), 2):
        return f"all but {names_in_words(names[~is_member], in_full)}"
    return names_in_words(names[is_member], in_full)


def split_in_words(found: Consortium, code: str, in_full: bool = False) -> str:
    """Its federations. All other owners are alone."""
    numbers = np.array(code.split(), dtype=int)
    formed = [numbers == at for at in np.unique(numbers) if (numbers == at).sum() > 1]
    each = [members_in_words(found, "".join(np.where(it, "1", "0")), in_full) for it in formed]
    if len(formed) < 2:
        return f"one federation of {each[0]}" if formed else "training alone"
    if in_full or np.sum(formed) <= _MOST_NAMED_IN_A_SPLIT:
        return f"{len(formed)} federations ({'; '.join(each)})"
    return f"{len(formed)} federations (of {listing(np.sum(formed, axis=1))} owners)"


def _decimals(found: Consortium, column: str) -> int:
    """Three digits of the best score, and an amount as finely as that much of a score is worth."""
    best = found.owners[["alone", "together"]].max().max()
    unit = (0.999 * best or 0.1) * (1 if column in _SCORES else found.owners["worth"].max())
    return max(2 - math.floor(math.log10(unit)), 0)


def _to_show(size: float, digits: int) -> int:
    return max(digits, -math.floor(math.log10(size))) if size > 0 else digits


def _shown(number: float, digits: int) -> str:
    return f"{round(number, digits) + 0.0:,.{digits}f}".replace("-", "−")
