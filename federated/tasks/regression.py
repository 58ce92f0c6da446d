"""Regression: one number for each sample, and the squared error of standardised targets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..data.arrays import Classifier, Data
from ..data.samples import Samples
from ..data.targets import Quantities
from ..errors import TrainingError, require
from ..feed import Feed, Forward
from ..losses import Criterion
from ..metrics import Answers, Marking
from ..readout import OutputError, Readout, main_tensor
from .base import Pooling, Task


@dataclass(frozen=True, kw_only=True)
class NumberReadout(Readout):
    """A network gives the standardised target."""

    @classmethod
    def _fitting(cls, output: Tensor, x: Tensor, labels: Sequence[Any]) -> Self:
        if output.shape not in ((len(x),), (len(x), 1)):
            raise OutputError(
                "for regression the model must return one number for each sample, but for "
                f"{len(x)} samples it gave {list(output.shape)}"
            )
        if output.grad_fn and output.grad_fn.name().startswith(_NEVER_NEGATIVE):
            raise OutputError(
                "the model ends in a layer that gives no negative number, but targets are "
                "standardised, so about half of them are negative; leave that layer out"
            )
        return cls(width=1)

    def with_loss(
        self, criterion: Criterion | None, network: Forward, x: Tensor, labels: Tensor
    ) -> Self:
        fitting = super().with_loss(criterion, network, x, labels)
        plain, targets = replace(fitting, feed=Feed()), torch.tensor([-1.0, -1.0])
        try:
            under, right, over = (
                plain.loss(lambda it: it, (targets + miss)[:, None], targets) for miss in (-3, 0, 3)
            )
        except TrainingError:  # it needs the rest of the model's output
            return fitting
        require(
            right < under and right < over,
            "the loss is not least where a negative target is predicted, as about half of the "
            "standardised ones are; use one of the difference, such as torch.nn:HuberLoss",
        )
        return fitting

    @property
    def is_plain(self) -> bool:
        return self.criterion is None

    def error(self, scores: Tensor, labels: Tensor, part: Tensor, minus_part: Tensor) -> Tensor:
        return scores.sub_(labels).mul_(part).mul_(2)

    def outputs(self, scores: Tensor, labels: Tensor) -> Tensor:
        return scores[:, 0]

    def closeness(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Less the squared error."""
        return -(scores[:, 0] - labels).double().square()

    def _loss(self, scores: Tensor, labels: Tensor, reduction: str) -> Tensor:
        return functional.mse_loss(scores[:, 0], labels.to(scores.dtype), reduction=reduction)


_POOR_START = -0.1
_NEVER_NEGATIVE = ("Relu", "Softplus", "Sigmoid", "ExpBackward")
"""How autograd's names of such steps begin."""


class Regressor(Classifier):
    """Scales raw inputs, and gives the predicted target of each, in the user's units."""

    def __init__(self, network: nn.Module, data: Data) -> None:
        super().__init__(network, data)
        assert data.unit
        self.target_mean, self.target_spread = data.unit

    def forward(self, inputs: Any = None, **more: Any) -> Tensor:
        scores = main_tensor(super().forward(inputs, **more))
        return scores.reshape(-1).double() * self.target_spread + self.target_mean


@dataclass(frozen=True)
class Regression(Task):
    """A label is the number of the training row whose target a sample is given."""

    reader: ClassVar = Quantities()
    readout: ClassVar = NumberReadout
    metrics: ClassVar = ("r2",)
    # A squared error's gradient has no bound, so correlated columns diverge at the usual rate.
    defaults: ClassVar = {"loss": "squared_error", "learning_rate": 0.02}
    figures: ClassVar = ("loss", "rmse")
    blind_guess: ClassVar = "always predicting the mean"
    has_ordered_classes: ClassVar = True

    def least_learnt(self, guessing: float) -> float:
        return guessing + 0.02 * (1 - guessing)

    def initialise(self, network: nn.Module) -> None:
        """It starts as the mean. Even random targets would improve on random weights."""
        *_, last = (each for each in network.modules() if isinstance(each, nn.Linear))
        for each in last.parameters():
            nn.init.zeros_(each)

    def poor_start(self, worth: Callable[[], float]) -> str:
        if (start := worth()) > _POOR_START:
            return ""
        return (
            f"the model starts at an R² of {start:.2f}, far below the mean's, so even random "
            "targets earn a value by shrinking its weights; start its last layer at 0"
        )

    def answers(self, outputs: np.ndarray, targets: np.ndarray, data: Data) -> Answers:
        assert data.unit
        mean, spread = data.unit
        predicted, true = (it.astype(np.float64) * spread + mean for it in (outputs, targets))
        return Answers(predicted, predicted, true)

    def as_classes(self, predicted: np.ndarray) -> np.ndarray:
        """The tenth of all the predictions into which each falls."""
        return np.quantile(predicted, np.arange(1, 10) / 10).searchsorted(predicted)

    def guess(self, data: Data, untrained: Callable[[], Answers]) -> Answers:
        targets = data.y_test.cpu().numpy()
        return self.answers(0 * targets, targets, data)

    def measured(self, answers: Answers, data: Data) -> tuple[float, ...]:
        assert data.unit
        rmse = float(np.sqrt(np.mean((answers.outputs - answers.targets) ** 2)))
        return (rmse / data.unit[1]) ** 2, rmse

    def pooling(self, targets: Tensor, metric: Marking) -> Pooling:
        """R² against the training set's mean, which is 0. It is not held at 0."""
        variance = float(targets.double().square().mean()) or 1.0
        return lambda by_row: 1 + by_row.mean(dim=-1) / variance

    def true_labels(self, samples: Samples) -> np.ndarray:
        return np.arange(len(samples.y_train))

    def careless(self, labels: np.ndarray, keep: Any, samples: Samples, seed: int) -> np.ndarray:
        """The target is another row's."""
        random, rows = np.random.default_rng(seed), len(labels)
        kept = random.random(rows) < keep
        return np.where(kept, labels, (np.arange(rows) + random.integers(1, rows, rows)) % rows)

    def labelled(
        self, labels: np.ndarray, data: Data, outputs: np.ndarray
    ) -> dict[str, np.ndarray]:
        return {"y_train": data.y_train.numpy()[labels]}

    def for_users(self, network: nn.Module, data: Data) -> nn.Module:
        return Regressor(network, data).eval()
