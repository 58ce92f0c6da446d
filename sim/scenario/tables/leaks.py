"""Inputs that give the label away."""

import numpy as np

from ....agents.base import Booleans, Floats, Integers

_MOST_VALUES = 20
_ROWS_PER_VALUE = 5
_BY_CHANCE = 1e-6
_NEARLY = 0.9
_ROWS_TRIED_FIRST = 10_000
_COPY = 0.999
"""The correlation of a column that is the target, but for units and rounding."""


def leak_in(content: np.ndarray, is_gap: Booleans, classes: Integers, labels: list) -> str:
    """How a column does, in words, or "". `content` has a key for each cell's value."""
    sizes = np.bincount(classes)
    for state, rows in ("filled", ~is_gap), ("empty", is_gap):
        own = classes[rows] if is_gap.any() else classes[:0]
        if _are_one_class(own, sizes) and len(own) > sizes[own[0]] / 2:
            return f"is {state} only where the label is {labels[own[0]]!r}"
    if len(content) and not is_gap.any():
        values, counts = np.unique(content[:_ROWS_TRIED_FIRST], return_counts=True)
        own = classes[content != values[counts.argmax()]]
        if _are_one_class(own, sizes) and len(own) >= _NEARLY * sizes[own[0]]:
            return f"differs from its usual value only where the label is {labels[own[0]]!r}"
    most = min(max(_MOST_VALUES, len(sizes)), len(classes) // _ROWS_PER_VALUE)
    if len(np.unique(content[: 10 * most])) > most:
        return ""
    values, first, codes = np.unique(content, return_index=True, return_inverse=True)
    is_lucky = (sizes.max() / len(classes)) ** (len(classes) - len(values)) > _BY_CHANCE
    if len(values) <= most and not is_lucky and (classes[first][codes] == classes).all():
        return "has each of its values with one label only"
    return ""


def is_copy(values: Floats, targets: Floats) -> bool:
    """Whether a column of numbers, in which NaN is a gap, is the target in other units."""
    pair = np.stack([values, targets])[:, np.isfinite(values)]
    varies = pair.shape[1] > _MOST_VALUES and np.ptp(pair, axis=1).all()
    return bool(varies and abs(np.corrcoef(pair).min()) > _COPY)


def _are_one_class(classes: Integers, sizes: Integers) -> bool:
    """Whether these rows share a class, and chance would hardly do that, given all the `sizes`."""
    if not len(classes) or (classes != classes[0]).any():
        return False
    return (sizes[classes[0]] / sizes.sum()) ** len(classes) < _BY_CHANCE
