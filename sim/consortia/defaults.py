"""A consortium's model and metric where its user names none, and each owner's worth."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...agents.base import Floats, Integers, unknown
from ...federated.data.samples import Samples
from ..scenario.tables.names import folded

Worth = float | str | Mapping[Any, float]
OTHERS = "*"
"""In a dictionary of worths, this key stands for every owner that has none."""

_FOR_TABLES = {"communication_rounds": 60, "batch_size": 64}
"""Longer and steadier than a market's. Else an owner would seem to gain from the others' data
what it only gains from their steps."""
_RARE = 0.5
"""A class is rare below this part of an even share."""
_LOPSIDED = 0.9
_ROWS_OF_A_CLASS = 3
_MOST_CLASSES_FOR_AUC = 20
_MOST_WORTH = 1e15


def training_for(samples: Samples, task: str) -> dict[str, Any]:
    """Keys of `[training]`. Only tables, and arrays with a row of numbers each, have their own."""
    if samples.kind == "table" or (samples.kind == "arrays" and samples.x_train.ndim <= 2):
        return _FOR_TABLES | {"model": "linear" if task == "regression" else "logistic"}
    return {}


def class_counts(samples: Samples, names: Sequence[str]) -> tuple[Integers, Integers]:
    """[owners, classes]: how many rows each has to train on, and to test on."""
    owners, classes = samples.owners, len(samples.labels)
    assert owners
    places = [owners.names.index(name) for name in names]

    def counts(owner: Integers, y: Integers) -> Integers:
        cells = (owner * classes + y)[owner >= 0]
        return np.bincount(cells, minlength=len(names) * classes).reshape(-1, classes)[places]

    owned = slice(len(samples.y_train) - samples.validation)
    return counts(owners.train[owned], samples.y_train[owned]), counts(owners.test, samples.y_test)


def metric_for(counts: Integers, labels: Sequence[Any], names: Sequence[str]) -> tuple[str, str]:
    """A metric for owners with so many rows of each class, and the reason for it."""
    shares, own = counts.sum(axis=0) / counts.sum(), counts / counts.sum(axis=1, keepdims=True)
    owner, label = np.unravel_index(own.argmax(), own.shape)
    has_two = (counts >= _ROWS_OF_A_CLASS).sum(axis=1) > 1
    if shares.min() < _RARE / len(labels):
        takes_auc = has_two.mean() > 0.5
        why = f"the class {labels[shares.argmin()]!r} is rare, with {shares.min():.1%} of the rows"
    elif own.max() >= _LOPSIDED:
        takes_auc = has_two.all()
        why = f"the class {labels[label]!r} has {own.max():.0%} of the rows of {names[owner]}"
    else:
        return "accuracy", "no class is rare"
    return "auc" if takes_auc and len(labels) <= _MOST_CLASSES_FOR_AUC else "balanced_accuracy", why


def worth_of_each(worth: Worth, names: Sequence[str], rows: Integers) -> Floats:
    """What a score of 1 is worth to each owner, more than a score of 0."""
    if isinstance(worth, str) and worth.casefold() == "rows":
        return rows.astype(np.float64)
    given = worth if isinstance(worth, Mapping) else {OTHERS: worth}
    known, found = {folded(name): name for name in names} | {OTHERS: OTHERS}, {}
    for key, value in given.items():
        if (name := key if key in names else known.get(folded(str(key)))) is None:
            raise ValueError(unknown("owner", key, names))
        if name in found:
            raise ValueError(f"{name} has two")
        found[name] = _amount(value)
    if (lacking := [name for name in names if name not in found]) and OTHERS not in found:
        raise ValueError(
            f"{lacking[0]} has none; name every owner, or give all the others one by the name "
            f"{OTHERS}"
        )
    if not any(each := [found.get(name, found.get(OTHERS)) for name in names]):
        raise ValueError("is 0 for every owner, so no coalition could be worth anything")
    return np.array(each)


def _amount(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number <= _MOST_WORTH:
        raise ValueError(
            f"{value!r} is no plain number from 0 to {_MOST_WORTH:g}; only by itself may it be rows"
        )
    return number
