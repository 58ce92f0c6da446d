"""Classification: a logit for each class, and the cross-entropy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..data.arrays import Data
from ..data.samples import Samples
from ..data.targets import CLASSES
from ..errors import TrainingError, require, some_of
from ..feed import Feed, Forward
from ..hardware import send
from ..losses import Criterion
from ..metrics import Answers, Marking
from ..readout import OutputError, Readout
from .base import Pooling, Task

_SQUASHING = ("Sigmoid", "Softmax")
_UNBOUNDED = ("Log", "torch::autograd::AccumulateGrad")
"""Autograd's names of the steps that make a probability, and of those that end a search for one."""
_LEAST_CHANCE = np.finfo(np.float64).eps
"""Keeps the loss of a sure mistake finite, as in scikit-learn's `log_loss`."""


@dataclass(frozen=True, kw_only=True)
class ClassReadout(Readout):
    """A network gives a logit for each class, or one number for the second of two classes."""

    is_probability: bool = False
    """Whether the numbers have been through a sigmoid or a softmax."""
    cut: float = 0.0
    """Above this, a single number means the second class."""
    is_signed: bool = False
    """Whether the user's labels are −1 and 1, which their loss then gets for a single number."""

    @classmethod
    def _fitting(cls, output: Tensor, x: Tensor, labels: Sequence[Any]) -> Self:
        shape, classes = tuple(output.shape), len(labels)
        is_single = classes == 2 and shape in ((len(x),), (len(x), 1))
        if not (is_single or (len(shape) == 2 and shape[0] == len(x) and shape[1] >= classes)):
            has = f"it has {shape[1]} outputs: " if shape[:-1] == (len(x),) else ""
            raise OutputError(
                f"the model must return a tensor [samples, {classes}], with one logit for each of "
                f"the {classes} labels {some_of(labels)}, but {has}for {len(x)} samples it gave "
                f"{list(shape)}"
            )
        is_probability = _is_probability(output)
        if not is_single:
            return cls(width=shape[1], is_probability=is_probability)
        cut, is_signed = 0.5 if is_probability else 0.0, tuple(labels) == (-1, 1)
        return cls(width=1, is_probability=is_probability, cut=cut, is_signed=is_signed)

    def with_loss(
        self, criterion: Criterion | None, network: Forward, x: Tensor, labels: Tensor
    ) -> Self:
        fitting = super().with_loss(criterion, network, x, labels)
        return fitting.with_cut_of_loss() if criterion and self.width == 1 else fitting

    def with_cut_of_loss(self) -> Self:
        """A squared error on one output puts the classes at 0 and 1, and so the cut halfway."""

        def is_neutral(value: float) -> bool:
            output, plain = torch.full((2, 1), value), replace(self, feed=Feed())
            first, second = (
                plain.loss(lambda _: output, output, torch.full((2,), y)) for y in (0, 1)
            )
            return bool(torch.isclose(first, second))

        try:
            is_halfway, is_blind = is_neutral(0.5), is_neutral(0.25)
        except TrainingError:  # it needs the rest of the model's output
            return self
        require(not is_blind, "with one output, this loss is the same for both labels")
        return replace(self, cut=0.5) if is_halfway else self

    @property
    def is_plain(self) -> bool:
        return self.width > 1 and self.criterion is None

    def error(self, scores: Tensor, labels: Tensor, part: Tensor, minus_part: Tensor) -> Tensor:
        # A softmax would first copy scores that lie in memory with the batch last.
        chances = scores.softmax(dim=2) if scores.stride(2) == 1 else scores.mT.softmax(dim=1).mT
        return chances.mul_(part).scatter_add_(2, labels, minus_part)

    def outputs(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Each class's probability. In float32, a sure model's would tie at 1."""
        return self._chances(scores.double()).movedim(1, -1)

    def closeness(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The probability of each sample's own class."""
        return self._chances(scores).gather(1, labels.unsqueeze(1)).squeeze(1)

    def is_right(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Whether each sample gets its own class."""
        predicted = scores.max(dim=1).indices if self.width > 1 else scores[:, 0] > self.cut
        return predicted == labels

    def _chances(self, scores: Tensor) -> Tensor:
        if self.width > 1:
            return functional.normalize(scores, p=1) if self.is_probability else scores.softmax(1)
        second = scores.clamp(0, 1) if self.cut else scores.sigmoid()
        return torch.cat([1 - second, second], dim=1)

    def _loss(self, scores: Tensor, labels: Tensor, reduction: str) -> Tensor:
        if self.width > 1:
            return functional.cross_entropy(scores, labels, reduction=reduction)
        labels = labels.to(scores.dtype)[:, None]
        if self.is_probability:  # torch raises on NaN here, but divergence is found in the weights
            scores = scores.nan_to_num(0.5)
            return functional.binary_cross_entropy(scores, labels, reduction=reduction)
        return functional.binary_cross_entropy_with_logits(scores, labels, reduction=reduction)

    def _for_own_loss(self, given: Tensor, scores: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        scores, labels = super()._for_own_loss(given, scores, labels)
        return scores, 2 * labels - 1 if self.is_signed else labels


@dataclass(frozen=True)
class Classification(Task):
    """A label is the number of a class."""

    reader: ClassVar = CLASSES
    readout: ClassVar = ClassReadout
    metrics: ClassVar = ("accuracy", "balanced_accuracy", "macro_f1", "auc")
    defaults: ClassVar = {"loss": "cross_entropy"}
    blind_guess: ClassVar = "always guessing the largest class"
    predicts_classes: ClassVar = True

    def answers(self, outputs: np.ndarray, targets: np.ndarray, data: Data) -> Answers:
        return Answers(outputs, outputs.argmax(axis=1), targets)

    def guess(self, data: Data, untrained: Callable[[], Answers]) -> Answers:
        targets = data.y_test.cpu().numpy()
        shares = np.bincount(targets, minlength=len(data.labels)) / len(targets)
        return self.answers(np.broadcast_to(shares, (len(targets), len(shares))), targets, data)

    def measured(self, answers: Answers, data: Data) -> tuple[float, ...]:
        own = np.take_along_axis(answers.outputs, answers.targets[:, None], axis=1)
        return (float(-np.log(own.clip(min=_LEAST_CHANCE)).mean()),)

    def pooling(self, targets: Tensor, metric: Marking) -> Pooling:
        labels = targets.cpu().numpy()
        counts = np.bincount(labels)
        weights = send(metric.class_weights(counts)[labels] / counts[labels], targets.device)
        return lambda by_row: (by_row * weights).sum(dim=-1)

    def true_labels(self, samples: Samples) -> np.ndarray:
        return samples.y_train

    def careless(self, labels: np.ndarray, keep: Any, samples: Samples, seed: int) -> np.ndarray:
        """The label is drawn from all the classes."""
        random = np.random.default_rng(seed)
        kept = random.random(len(labels)) < keep
        return np.where(kept, labels, random.integers(len(samples.labels), size=len(labels)))

    def wrong(self, labels: np.ndarray, right: Any, samples: Samples, seed: int) -> np.ndarray:
        """The label is drawn from the other classes."""
        random, classes = np.random.default_rng(seed), len(samples.labels)
        kept = random.random(len(labels)) < right
        return np.where(kept, labels, (labels + random.integers(1, classes, len(labels))) % classes)

    def true_part(self, kept: Any, right: Any, samples: Samples) -> Any:
        classes = len(samples.labels)
        return kept * (right * classes - 1) / (classes - 1)

    def labelled(
        self, labels: np.ndarray, data: Data, outputs: np.ndarray
    ) -> dict[str, np.ndarray]:
        return {"y_train": outputs[labels]}


def _is_probability(output: Tensor) -> bool:
    """Whether all that is learnt goes through a sigmoid or a softmax on its way out."""
    waiting, seen = [output.grad_fn], set()
    while waiting:
        step = waiting.pop()
        if step is None or step in seen or step.name().startswith(_SQUASHING):
            continue
        if step.name().startswith(_UNBOUNDED):
            return False
        seen.add(step)
        waiting += [earlier for earlier, _ in step.next_functions]
    return bool(((output >= 0) & (output <= 1)).all())
