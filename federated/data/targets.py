"""What is to be predicted, as data: classes, quantities, or each passage's next tokens.

Every sample also has a class. Splits, partitions and beliefs go by it, whatever the targets are.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..errors import require, some_of
from .labels import TWO_CLASSES, check_classes, classes_in
from .tokens import IGNORED, PADDING

QUANTILES = 5
_FEW_VALUES = 10
_PADDED_PART, _PADDED_RUN = 0.1, 3
"""Passages look padded if this part of them begin or end with one token so many times."""


@dataclass(frozen=True)
class Sorted:
    """Some samples' targets, with the samples sorted into classes."""

    labels: tuple[Any, ...]
    classes: np.ndarray
    """For each sample, a place in `labels`."""
    targets: np.ndarray | None = None
    """None where the classes themselves are the targets."""


@dataclass(frozen=True)
class Classes:
    """Reads one label for each sample. The other kinds of target are read by subclasses."""

    column: ClassVar[str] = "classes"
    """What a table's label is read as, or "" if no table will do."""

    def read(self, x: np.ndarray, y: Any, name: str, is_masked: bool) -> tuple[Any, np.ndarray]:
        """The inputs and the checked targets of one part of a data set."""
        require(
            np.shape(y) != x.shape or x.ndim != 2 or x.shape[1] == 1 or _is_one_hot(y),
            f"{name} has a label for each token, or none. Give one for each sample, or to train a "
            "language model set training.task = 'next_token'",
        )
        return x, self._one_each(y, len(x), name)

    def _one_each(self, y: Any, count: int, name: str) -> np.ndarray:
        return classes_in(y, count, name)

    def sort(self, y: np.ndarray) -> Sorted:
        """The classes of a whole data set."""
        labels, classes = np.unique(y, return_inverse=True)
        return Sorted(tuple(labels.tolist()), classes.astype(np.int64))

    def check_whole(self, labels: tuple[Any, ...]) -> None:
        """Refuse what is not worth splitting."""
        require(len(labels) >= 2, TWO_CLASSES)

    def check(self, labels: tuple[Any, ...], train: np.ndarray, test: np.ndarray) -> list[str]:
        """Refuse targets that cannot be learnt or tested. Returns warnings of doubtful ones."""
        return check_classes(labels, train, test)

    def outputs(self, labels: tuple[Any, ...], x: list[np.ndarray]) -> tuple[Any, ...]:
        """What each of a network's outputs stands for, given all the inputs and targets."""
        return labels

    def unit(self, targets: np.ndarray) -> tuple[float, float] | None:
        """The mean and the spread by which these training targets are standardised, if they are."""
        return None


@dataclass(frozen=True)
class Quantities(Classes):
    """Reads one number for each sample. Its class is its fifth of all the numbers."""

    column: ClassVar[str] = "numbers"

    def _one_each(self, y: Any, count: int, name: str) -> np.ndarray:
        y = np.asarray(y)
        y = np.array(y.tolist()) if y.dtype.kind == "O" else y
        require(
            y.dtype.kind in "biuf",
            f"regression needs a number in each row of {name}, which has gaps or text, such as "
            f"{some_of(y.ravel()[:2].tolist())}; for classes, leave training.task out",
        )
        require(
            y.shape in ((count,), (count, 1)),
            f"regression needs one number for each of {count} samples, but {name} is {y.shape}",
        )
        require(np.isfinite(y).all(), f"{name} has a NaN or infinite target")
        return y.reshape(count).astype(np.float64)

    def sort(self, y: np.ndarray) -> Sorted:
        edges = np.quantile(y, np.arange(1, QUANTILES) / QUANTILES, method="lower")
        classes = np.unique(edges.searchsorted(y), return_inverse=True)[1]
        ranges = (y[classes == each] for each in range(classes.max() + 1))
        labels = tuple(f"{each.min():.6g} to {each.max():.6g}" for each in ranges)
        return Sorted(labels, classes.astype(np.int64), y)

    def check_whole(self, labels: tuple[Any, ...]) -> None:
        pass

    def check(self, labels: tuple[Any, ...], train: np.ndarray, test: np.ndarray) -> list[str]:
        values = np.unique(np.concatenate([train, test]))
        require(
            len(values) > 1,
            f"the target is constant, {values[0]:.8g} in every sample, so nothing can be learnt",
        )
        for part, own, effect in ("training", train, "be learnt"), ("test", test, "be measured"):
            require(
                np.ptp(own) > 0,
                f"the target is constant in the {part} set, {own[0]:.8g} in all its {len(own):,} "
                f"samples, so nothing can {effect}",
            )
        counts_up = values[0] in (0, 1) and (np.diff(values) == 1).all()
        if len(values) > 2 and not (counts_up and len(values) <= _FEW_VALUES):
            return []
        return [
            f"the target has only the values {some_of(values.tolist())}, which regression takes "
            "for amounts; if they are classes, leave training.task out"
        ]

    def outputs(self, labels: tuple[Any, ...], x: list[np.ndarray]) -> tuple[Any, ...]:
        return ("target",)

    def unit(self, targets: np.ndarray) -> tuple[float, float]:
        return float(targets.mean()), float(targets.std())


@dataclass(frozen=True)
class NextTokens(Classes):
    """Reads passages. A position's target is the token after it. All are of one class."""

    column: ClassVar[str] = ""

    def read(self, x: np.ndarray, y: Any, name: str, is_masked: bool) -> tuple[Any, np.ndarray]:
        """Padding goes to the right, and is made alike, so its side and token change nothing."""
        y = np.asarray(y)
        require(
            x.ndim == 2 and x.dtype.kind in "iu",
            "next_token needs passages of tokens, as whole numbers [passages, length], but the "
            f"inputs are {x.dtype} {list(x.shape)}; give what a tokenizer returns",
        )
        require(
            y.shape == x.shape and y.dtype.kind in "iu",
            f"next_token needs no labels, or one for each token, but {name} is {y.dtype} "
            f"{list(y.shape)}; for one label to a passage, leave training.task out",
        )
        require(is_masked or (x >= 0).all(), "a token is negative; give an attention_mask instead")
        order = np.argsort(x < 0, axis=1, kind="stable")
        x, y = (np.take_along_axis(each.astype(np.int64), order, axis=1) for each in (x, y))
        x = np.maximum(x, PADDING)
        y = np.where(x < 0, IGNORED, _shifted(x, y, name))
        require(is_masked or not _looks_padded(y), _PADDED)
        length = max(int((x >= 0).sum(axis=1).max()), 1)
        require((x >= 0).any(axis=1).all(), "a passage is empty, or all padding; leave it out")
        return x[:, :length], y[:, :length]

    def sort(self, y: np.ndarray) -> Sorted:
        return Sorted(("text",), np.zeros(len(y), dtype=np.int64), y)

    def check_whole(self, labels: tuple[Any, ...]) -> None:
        pass

    def check(self, labels: tuple[Any, ...], train: np.ndarray, test: np.ndarray) -> list[str]:
        for part, own in ("training", train), ("test", test):
            scored = own[own != IGNORED]
            require(
                len(scored),
                f"the {part} set has no token to predict: a passage needs two, and a label that is "
                f"not {IGNORED}",
            )
            require(
                np.ptp(scored) > 0,
                f"the target is constant in the {part} set: every token to predict is {scored[0]}",
            )
        return []

    def outputs(self, labels: tuple[Any, ...], x: list[np.ndarray]) -> tuple[Any, ...]:
        return tuple(range(max(int(each.max()) for each in x) + 1))


_PADDED = (
    "many passages begin or end with one token over and over, which looks like padding, and would "
    "be scored as text. Give an attention_mask beside input_ids, of all ones if there is no padding"
)


def _shifted(x: np.ndarray, y: np.ndarray, name: str) -> np.ndarray:
    """Each position's target, from labels that are the tokens themselves, or the next ones."""
    is_free, after = (y == IGNORED) | (x < 0), np.full((len(x), 1), IGNORED)
    if ((y == x) | is_free).all():
        return np.hstack([np.where(is_free, IGNORED, y)[:, 1:], after])
    require(
        ((y[:, :-1] == x[:, 1:]) | is_free[:, :-1] | (x[:, 1:] < 0)).all()
        and (y[~is_free] >= 0).all(),
        f"each label in {name} must be its own token, or all must be the next one, or {IGNORED}",
    )
    return np.hstack([np.where(x[:, 1:] < 0, IGNORED, y[:, :-1]), y[:, -1:]])


def _looks_padded(y: np.ndarray) -> bool:
    for ends in (y[:, :_PADDED_RUN], y[:, -_PADDED_RUN - 1 : -1]):
        runs = ends[(ends == ends[:, :1]).all(axis=1) & (ends != IGNORED).all(axis=1)]
        is_long = ends.shape[1] == _PADDED_RUN
        if is_long and len(runs) and np.bincount(runs[:, 0]).max() > _PADDED_PART * len(y):
            return True
    return False


def _is_one_hot(y: Any) -> bool:
    return bool(np.isin(y, (0, 1)).all() and (np.sum(y, axis=1) == 1).all())


CLASSES = Classes()
