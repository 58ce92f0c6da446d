"""How a model's answers become one number from 0 to 1. The market calls it the accuracy."""

import warnings
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from .errors import TrainingError, require, users_code
from .parameters import Parameters


@dataclass(frozen=True)
class Metric(Parameters, ABC):
    """Scores a model on some samples. docs/reference/hooks.md says what each task hands it.

    >>> class TopTwo(federated.Metric):
    ...     def score(self, outputs, targets):
    ...         return (outputs.argsort(axis=1)[:, -2:] == targets[:, None]).any(axis=1).mean()
    >>> float(TopTwo().score(np.array([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]]), np.array([1, 0])))
    0.5
    """

    @abstractmethod
    def score(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        """A number from 0 to 1, of which more is better, or NaN if these samples can give none.

        Args:
            outputs: The probabilities [samples, classes], or the predicted numbers [samples].
            targets: Each sample's column in `outputs`, or its true number.
        """


@dataclass(frozen=True)
class Answers:
    """What a model made of some samples, with an entry for each target that is scored."""

    outputs: np.ndarray
    predicted: np.ndarray
    targets: np.ndarray

    @property
    def are_sound(self) -> bool:
        """Whether the model gave numbers throughout."""
        return bool(np.isfinite(self.outputs).all())


@dataclass(frozen=True)
class Marking(Metric, ABC):
    """A metric that keeps a mark for each target, and scores any weighting of them from those."""

    title: ClassVar[str] = "score"
    undefined: ClassVar[str] = ""
    """Why some targets may have no score for any model. A user's NaN may be due to the model."""
    balances_classes: ClassVar[bool] = False
    """Whether a rare class counts as much as a common one."""

    def marks(self, answers: Answers) -> np.ndarray:
        """The least that must be kept of the answers."""
        return answers.predicted

    @abstractmethod
    def weighted(self, marks: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        """The score, where each target counts so much. It is NaN where it has no value."""

    def of_marks(self, marks: np.ndarray, targets: np.ndarray) -> float:
        """The score, where all count alike."""
        return self.weighted(marks, targets, np.ones(len(targets)))

    def of(self, answers: Answers) -> float:
        """The score of some answers. A model that gives NaN or infinity has 0."""
        return self.of_marks(self.marks(answers), answers.targets) if answers.are_sound else 0.0

    def score(self, outputs: np.ndarray, targets: np.ndarray) -> float:
        return self.of(
            Answers(outputs, outputs.argmax(1) if outputs.ndim > 1 else outputs, targets)
        )

    def of_own_class(self, marks: np.ndarray, targets: np.ndarray) -> np.ndarray | None:
        """For each target its class's score, if the whole is a mean of such, and a class that was
        never learnt scores 0."""
        return None

    def scale_at(self, score: Any) -> Any:
        """How far one target moves a score like this, beside a share of right answers."""
        return 1.0

    def class_weights(self, counts: np.ndarray) -> np.ndarray:
        """How much each class counts in the score, given its samples. Classes come last."""
        weights = counts > 0 if self.balances_classes else counts
        return weights / weights.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Accuracy(Marking):
    """The share of the targets that are predicted."""

    title: ClassVar[str] = "accuracy"

    def marks(self, answers: Answers) -> np.ndarray:
        return answers.predicted == answers.targets

    def weighted(self, marks: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        return float((weights * marks).sum() / weights.sum())


@dataclass(frozen=True)
class BalancedAccuracy(Accuracy):
    """The mean of that share over the classes."""

    title: ClassVar[str] = "balanced accuracy"
    balances_classes: ClassVar[bool] = True

    def weighted(self, marks: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        right, counts = np.bincount(targets, weights * marks), np.bincount(targets, weights)
        return float(np.mean(right[counts > 0] / counts[counts > 0]))


@dataclass(frozen=True)
class MacroF1(Marking):
    """The mean F1 of the classes that occur, or are predicted."""

    title: ClassVar[str] = "macro F1"
    balances_classes: ClassVar[bool] = True

    def weighted(self, marks: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        return float(np.nanmean(self._by_class(marks, targets, weights)))

    def of_own_class(self, marks: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self._by_class(marks, targets, np.ones(len(targets)))[targets]

    def _by_class(self, marks: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        classes = int(max(marks.max(), targets.max())) + 1
        right = np.bincount(targets, weights * (marks == targets), classes)
        both = np.bincount(targets, weights, classes) + np.bincount(marks, weights, classes)
        return 2 * right / np.where(both > 0, both, np.nan)


@dataclass(frozen=True)
class AUC(Marking):
    """The area under the ROC curve. With more classes, the mean of each one's against the rest."""

    title: ClassVar[str] = "AUC"
    undefined: ClassVar[str] = "it has only one class"
    balances_classes: ClassVar[bool] = True

    def marks(self, answers: Answers) -> np.ndarray:
        """[samples, classes] ranks. Of two classes, the second's say it all."""
        columns = answers.outputs.T[1:] if answers.outputs.shape[1] == 2 else answers.outputs.T
        ranks = [np.unique(each, return_inverse=True)[1] for each in columns]
        return np.array(ranks, dtype=np.int32).T

    def weighted(self, marks: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        present = np.flatnonzero(np.bincount(targets, weights))
        if len(present) < 2:
            return np.nan
        columns = [(1, marks[:, 0])] if marks.shape[1] == 1 else [(k, marks[:, k]) for k in present]
        areas = []
        for label, ranks in columns:
            own = np.bincount(ranks, weights * (targets == label))
            rest = np.bincount(ranks, weights * (targets != label))
            areas.append((own * (rest.cumsum() - rest / 2)).sum() / (own.sum() * rest.sum()))
        return float(np.mean(areas))


@dataclass(frozen=True)
class R2(Marking):
    """The part of the targets' variance that is explained, or 0 if the mean would do better."""

    title: ClassVar[str] = "R²"
    undefined: ClassVar[str] = "its target is constant"

    def weighted(self, marks: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        if not np.ptp(targets[weights > 0]):
            return np.nan
        spread = (weights * (targets - np.average(targets, weights=weights)) ** 2).sum()
        return max(float(1 - (weights * (marks - targets) ** 2).sum() / spread), 0.0)


@dataclass(frozen=True)
class Likelihood(Marking):
    """exp(−mean loss): the geometric mean of the tokens' probabilities, or 1 / perplexity."""

    title: ClassVar[str] = "likelihood"

    def marks(self, answers: Answers) -> np.ndarray:
        return answers.outputs[:, 0].astype(np.float32)

    def scale_at(self, score: Any) -> Any:
        return score

    def weighted(self, marks: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        return float(np.exp((weights * marks).sum() / weights.sum()))


@dataclass(frozen=True)
class _PlugIn(Marking):
    """A user's metric, which knows no weights. Samples are repeated in proportion to theirs."""

    metric: Metric

    def marks(self, answers: Answers) -> np.ndarray:
        return answers.outputs

    def of_marks(self, marks: np.ndarray, targets: np.ndarray) -> float:
        name = f"the metric {type(self.metric).__name__}"
        with users_code(f"{name} failed"):
            score = float(self.metric.score(marks.copy(), targets.copy()))
        require(
            not (score < -1e-9 or score > 1 + 1e-9),
            f"{name} gave {score:.6g}, but must give a number from 0 to 1; scale it, or clip it",
        )
        return float(np.clip(score, 0, 1))

    def weighted(self, marks: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
        rows = np.flatnonzero(weights)
        if np.ptp(weights[rows]):
            steps = (np.arange(len(weights)) + 0.5) / len(weights)
            rows = (weights.cumsum() / weights.sum()).searchsorted(steps)
        with warnings.catch_warnings(action="ignore"), suppress(TrainingError):
            return self.of_marks(marks[rows], targets[rows])
        return np.nan


METRICS: dict[str, type[Metric]] = {
    "accuracy": Accuracy,
    "balanced_accuracy": BalancedAccuracy,
    "macro_f1": MacroF1,
    "auc": AUC,
    "r2": R2,
    "likelihood": Likelihood,
}


def marking_of(metric: Metric) -> Marking:
    """Any metric as one that keeps marks. A subclass of a built-in one is the user's."""
    is_built_in = isinstance(metric, Marking) and type(metric) in METRICS.values()
    return metric if is_built_in else _PlugIn(metric)  # pyright: ignore[reportReturnType]


def title_of(metric: Metric) -> str:
    """What a sentence calls it."""
    marking = marking_of(metric)
    return marking.title if marking is metric else type(metric).__name__
