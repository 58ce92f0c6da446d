"""Trying weights on the samples that the server has set aside."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..engines.learner import Learner
from ..metrics import class_weights
from ..weights import Weights


class Validation:
    """The validation set. Under balanced accuracy, every class counts alike in both measures."""

    def __init__(self, learner: Learner, rows: np.ndarray) -> None:
        self.learner, indices = learner, learner.send(rows)
        self.x, self.y = learner.data.x_train[indices], learner.data.y_train[indices]
        labels = self.y.cpu().numpy()
        counts = np.bincount(labels)
        self.row_weights = class_weights(learner.recipe.metric, counts)[labels] / counts[labels]
        """How much each validation row counts. The weights sum to 1."""

    def accuracy(self, weights: Weights) -> float:
        """By the recipe's metric."""
        return self.learner.accuracy(weights, self.x, self.y)

    def probability(self, weights: Weights) -> float:
        """The mean probability that the weights give to the right class."""
        return float((self.learner.chance_right(weights, self.x, self.y) * self.row_weights).sum())


@dataclass(frozen=True)
class Validate:
    """Call it with an update, for the validation accuracy of the global weights plus that."""

    validation: Validation
    start: Weights

    def __call__(self, update: Tensor | float) -> float:
        return self.validation.accuracy(self._with(update))

    def probability(self, update: Tensor | float) -> float:
        """The mean probability that the same weights give to the right class."""
        return self.validation.probability(self._with(update))

    def _with(self, update: Tensor | float) -> Weights:
        return Weights(self.start.values + update, self.start.counters)
