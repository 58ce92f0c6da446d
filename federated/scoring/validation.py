"""Trying weights on the samples that the server has set aside."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..engines.learner import Learner
from ..errors import require
from ..metrics import Answers, title_of
from ..readout import Measure
from ..tasks.base import Pooling
from ..tasks.classification import ClassReadout
from ..weights import Weights
from .shapley import Worth


class Validation:
    """The validation set."""

    def __init__(self, learner: Learner, rows: np.ndarray) -> None:
        self.learner, indices = learner, learner.send(rows)
        self.x, self.y = learner.data.x_train[indices], learner.data.y_train[indices]
        self._pooling = learner.recipe.task.pooling(self.y, learner.recipe.marking)

    def accuracy(self, weights: Weights) -> float:
        """By the recipe's metric."""
        return self._score(self.learner.answers(weights, self.x, self.y))

    def probability(self, weights: Weights) -> float:
        """The task's smooth worth, such as the mean probability of the right class."""
        learner = self.learner
        return float(
            self._pooling(learner.by_row(weights, self.x, self.y, learner.readout.closeness))
        )

    def worth(self, kind: Worth) -> tuple[Measure, Pooling]:
        """What to measure of each sample, and the way from [models, samples, ...] to [models]."""
        readout = self.learner.readout
        if kind == "probability":
            return readout.closeness, self._pooling
        if self.learner.recipe.goes_by_recall:  # which can stay on the hardware
            assert isinstance(readout, ClassReadout)
            return readout.is_right, self._pooling
        return readout.outputs, self._scores

    def _scores(self, outputs: Tensor) -> Tensor:
        task, data = self.learner.recipe.task, self.learner.data
        answers = (task.answers(each, self._targets, data) for each in outputs.cpu().numpy())
        return torch.tensor(list(map(self._score, answers)), dtype=torch.float64)

    def _score(self, answers: Answers) -> float:
        recipe = self.learner.recipe
        require(
            not (np.isnan(score := recipe.marking.of(answers)) and recipe.marking.undefined),
            f"the validation set of {len(self.y):,} samples has no {title_of(recipe.metric)}, "
            f"since {recipe.marking.undefined}; raise training.validation_size",
        )
        return 0.0 if np.isnan(score) else score

    @cached_property
    def _targets(self) -> np.ndarray:
        return self.y.cpu().numpy()


@dataclass(frozen=True)
class Validate:
    """Call it with an update, for the validation accuracy of the global weights plus that."""

    validation: Validation
    start: Weights

    def __call__(self, update: Tensor | float) -> float:
        return self.validation.accuracy(self._with(update))

    def probability(self, update: Tensor | float) -> float:
        """The task's smooth worth of the same weights: the right class's mean probability."""
        return self.validation.probability(self._with(update))

    def _with(self, update: Tensor | float) -> Weights:
        return Weights(self.start.values + update, self.start.counters)
