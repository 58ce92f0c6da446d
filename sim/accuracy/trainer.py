"""A scenario's training set-up: the data, who holds which samples, and how long to train."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ...agents.base import Floats
from ...agents.luck import Luck
from ...federated.assignment import Assignment
from ...federated.data.arrays import Data
from ...federated.data.datasets import data_folder, load_data
from ...federated.engines.learner import Learner, choose_hardware
from ...federated.federation import Federation
from ...federated.partitions import noisy_labels, redeal
from ...federated.recipe import Recipe
from ...federated.weights import Weights
from ..errors import blame
from ..scenario.sections import Training

_MOST_VALIDATION = 5000


class Trainer:
    """Turns "these devices give so many samples" into a federation."""

    def __init__(self, settings: Training, seed: int) -> None:
        self.settings, self._luck = settings, Luck(seed)
        with blame("training.hardware"):
            hardware = choose_hardware(settings.hardware)
        with blame("training.dataset"):
            data = _load(settings.dataset)
        count = len(data.y_train)
        held_out = settings.validation_size
        held_out = min(count // 10, _MOST_VALIDATION) if held_out is None else held_out
        if held_out >= count:
            raise ValueError(
                f"training.validation_size: must be below the {count} training samples"
            )
        shuffled = np.random.default_rng(self._luck.key("split")).permutation(count)
        self.validation, self.pool = shuffled[:held_out], shuffled[held_out:]
        self.ceiling = data.ceiling
        """The highest accuracy that may enter a payoff."""
        self.shares: dict[int, np.ndarray] = {}
        self._labels = data.y_train.numpy()

        recipe = Recipe(**{key: getattr(settings, key) for key in Recipe.__dataclass_fields__})
        with blame("training.model"):
            self.learner = Learner(settings.model, data, recipe, self._luck.key("model"), hardware)

    def deal(self, sizes: dict[int, int], keep: Floats) -> None:
        """Give each device a share of its size, in which each label survives with `keep`."""
        partition, learner = self.settings.partition, self.learner
        seed = self._luck.key("partition")
        self.shares = redeal(self.shares, sizes, self.pool, self._labels, partition, seed)
        chance = np.ones(len(self._labels))
        for share, own in zip(self.shares.values(), keep, strict=True):
            chance[share] = own
        classes = len(learner.data.labels)
        self.labels = noisy_labels(self._labels, chance, classes, self._luck.key("labels"))
        learner.data = replace(learner.data, y_train=learner.send(self.labels))

    def steps(self, sizes: Floats, own: Floats) -> Floats:
        """Local steps per communication round: the devices' `own`, or where NaN the scenario's."""
        usual = self.settings.local_steps
        usual = np.ceil(sizes / self.settings.batch_size) if usual == "epoch" else usual
        return np.where(np.isnan(own), usual, own)

    def rounds_for(self, sizes: Floats, steps: Floats) -> int:
        """The communication rounds that let every device pass over its samples `epochs` times."""
        batches = np.ceil(np.ceil(sizes / self.settings.batch_size) * self.settings.epochs)
        needed = (batches[steps > 0] / steps[steps > 0]).max(initial=0)
        return max(self.settings.communication_rounds, math.ceil(needed - 1e-9))

    def validate(self, weights: Weights, update: Tensor | float = 0.0) -> float:
        """The validation accuracy of some weights, with an update added."""
        changed = Weights(weights.values + update, weights.counters)
        return self.learner.accuracy(changed, *self._validation_set)

    @cached_property
    def _validation_set(self) -> tuple[Tensor, Tensor]:
        rows = self.learner.send(self.validation)
        return self.learner.data.x_train[rows], self.learner.data.y_train[rows]

    def federation(self, assignment: Assignment, rounds: int, seed: int) -> Federation:
        """A federation that starts from the run's initial weights."""
        return Federation(self.learner, assignment, rounds, seed)


def _load(dataset: Any) -> Data:
    if isinstance(dataset, str):
        return _load_once(dataset, data_folder())
    if isinstance(dataset, Path) and dataset.is_file():
        return _load_once(dataset, dataset.stat().st_mtime_ns)
    make: Callable[[], Any] | None = dataset if callable(dataset) else None
    return load_data(make() if make else dataset)


@lru_cache(maxsize=1)
def _load_once(dataset: str | Path, version: object) -> Data:
    """The runs of a sweep mostly share their data, which nothing ever changes."""
    return load_data(dataset)
