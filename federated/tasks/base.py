"""What a task must say: its targets, its loss, its answers, and what a careless label is."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from ..data.arrays import Classifier, Data
from ..data.samples import Samples
from ..data.targets import Classes
from ..metrics import Answers, Marking
from ..readout import Readout

Pooling = Callable[[Tensor], Tensor]
"""From a measure of each sample, as [..., samples], to a worth."""


@dataclass(frozen=True)
class Task(ABC):
    """The market spoils labels without knowing the task, so a label is a whole number in each."""

    reader: ClassVar[Classes]
    readout: ClassVar[type[Readout]]
    metrics: ClassVar[tuple[str, ...]]
    """The names of the built-in ones that suit it, the default first."""
    defaults: ClassVar[dict[str, Any]]
    """Of the other keys of `[training]` that depend on the task."""
    figures: ClassVar[tuple[str, ...]] = ("loss",)
    """The names of what `measured` gives."""
    blind_guess: ClassVar[str]
    """`guess` in words."""
    predicts_classes: ClassVar[bool] = False
    has_classes: ClassVar[bool] = True
    """Whether its samples fall into classes, or what stands in for them."""
    has_ordered_classes: ClassVar[bool] = False

    def least_learnt(self, guessing: float) -> float:
        """The score below which a training has learnt next to nothing, given a blind guess's."""
        return guessing + 0.1 * (1 - guessing)

    def initialise(self, network: nn.Module) -> None:
        """Change the initial weights of a built-in network, where torch's do not suit the task."""
        return

    def poor_start(self, worth: Callable[[], float]) -> str:
        """Why uploads cannot be valued fairly from initial weights of this smooth worth, or ""."""
        return ""

    def scored_rows(self, targets: np.ndarray) -> np.ndarray:
        """For each target that is scored, its sample."""
        return np.arange(len(targets))

    @abstractmethod
    def answers(self, outputs: np.ndarray, targets: np.ndarray, data: Data) -> Answers:
        """In the user's units, from `Readout.outputs` and targets as the data has them."""

    def as_classes(self, predicted: np.ndarray) -> np.ndarray:
        """Several models' `Answers.predicted`, in a form in which equal entries mean agreement."""
        return predicted

    @abstractmethod
    def guess(self, data: Data, untrained: Callable[[], Answers]) -> Answers:
        """The answers to the test set that take no training."""

    @abstractmethod
    def measured(self, answers: Answers, data: Data) -> tuple[float, ...]:
        """The task's own loss, and any other `figures`."""

    @abstractmethod
    def pooling(self, targets: Tensor, metric: Marking) -> Pooling:
        """How `Readout.closeness` on samples with these targets becomes a smooth worth."""

    @abstractmethod
    def true_labels(self, samples: Samples) -> np.ndarray:
        """Each training sample's, where nobody is careless."""

    @abstractmethod
    def careless(self, labels: np.ndarray, keep: Any, samples: Samples, seed: int) -> np.ndarray:
        """Each label is kept with its probability, and else drawn with no regard to its sample."""

    def wrong(self, labels: np.ndarray, right: Any, samples: Samples, seed: int) -> np.ndarray:
        """Each label is kept with its probability, and else is a wrong one."""
        return self.careless(labels, right, samples, seed)

    def true_part(self, kept: Any, right: Any, samples: Samples) -> Any:
        """The chance of keeping a label in `careless` that makes as much noise as both do."""
        return kept * right

    @abstractmethod
    def labelled(
        self, labels: np.ndarray, data: Data, outputs: np.ndarray
    ) -> dict[str, np.ndarray]:
        """The arrays of the true `data` that these labels change. `outputs` is `Match`'s."""

    def for_users(self, network: nn.Module, data: Data) -> nn.Module:
        """A trained network that takes raw inputs, and answers in the user's units."""
        return Classifier(network, data).eval()
