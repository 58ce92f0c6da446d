"""Labels: their forms, and whether they are classes at all."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import require, some_of

TWO_CLASSES = "the labels must name at least two classes"
_FEW_LABELS = 20
_SAMPLES_PER_CLASS = 10


def classes_in(values: Any, count: int, name: str) -> np.ndarray:
    """One label for each of so many samples, from numbers, text or one-hot rows."""
    y = np.asarray(values)
    if y.dtype.kind == "O":  # as pandas holds text
        require(all(each == each and each is not None for each in y.flat), f"{name} has a gap")
        y = np.array(y.tolist())
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    require(y.shape == (count,), f"{name} needs one label for each of {count} samples: {y.shape}")
    require(y.dtype.kind != "f" or np.isfinite(y).all(), f"{name} has a NaN or infinite label")
    return visible(y) if y.dtype.kind == "U" else y


def visible(texts: np.ndarray) -> np.ndarray:
    """Without the characters that nobody can see, such as a zero-width space."""
    distinct, places = np.unique(texts, return_inverse=True)
    shown = [
        "".join(it for it in each if unicodedata.category(it) not in ("Cc", "Cf")).strip()
        for each in distinct.tolist()
    ]
    return np.array(shown, dtype=texts.dtype)[places]


def check_classes(labels: Sequence[Any], y_train: np.ndarray, y_test: np.ndarray) -> list[str]:
    """Refuse labels that are not classes. Returns warnings of those that may not be meant."""
    count = len(y_train) + len(y_test)
    require(len(labels) >= 2, TWO_CLASSES)
    warnings = _on_quantities(labels, count)
    require(
        len(labels) <= max(count // 2, _FEW_LABELS),
        f"{count} samples have {len(labels)} different labels; labels must be classes",
    )
    for part, classes, effect in (
        ("training", y_train, "no model can learn"),
        ("test", y_test, "the accuracy says nothing of"),
    ):
        absent = np.flatnonzero(np.bincount(classes, minlength=len(labels)) == 0).tolist()
        if absent:
            named = some_of([labels[each] for each in absent])
            warnings.append(f"{effect} the class {named}, of which the {part} set has no sample")
    return warnings


def _on_quantities(labels: Sequence[Any], count: int) -> list[str]:
    """Classes are few, or are numbered from 0 or 1 with hardly a gap. The labels are sorted."""
    if not all(type(each) in (int, float) for each in labels):
        return []
    are_many, has_fractions = len(labels) > _FEW_LABELS, any(each % 1 for each in labels)
    are_numbered = labels[0] in (0, 1) and labels[-1] <= 1.1 * len(labels)
    if not has_fractions and (are_numbered or not are_many):
        return []
    found = (
        f"the labels are {len(labels):,} different numbers from {labels[0]:.8g} to {labels[-1]:.8g}"
    )
    require(
        not are_many or not (has_fractions or count < _SAMPLES_PER_CLASS * len(labels)),
        f"{found}, so the label is a quantity. Set training.task = 'regression' to predict it, or "
        "if the numbers are codes, write them as text",
    )
    return [
        f"{found}, and each is taken for a class; for a quantity, set training.task = 'regression'"
    ]
