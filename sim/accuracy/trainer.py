"""A scenario's training set-up: the data, who holds which samples, and how long to train."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ...agents.base import Floats, Numbers
from ...agents.luck import Luck
from ...federated.assignment import Assignment
from ...federated.data.arrays import Data, fingerprint_of
from ...federated.data.datasets import data_folder, load_data
from ...federated.engines.learner import Learner, choose_hardware
from ...federated.federation import Federation
from ...federated.partitions import noisy_labels, redeal, wrong_labels
from ...federated.recipe import Recipe
from ...federated.weights import Weights
from ..errors import blame
from ..limits import MOST_COMMUNICATION_ROUNDS
from ..scenario.sections import Training

_MOST_VALIDATION = 5000


@dataclass(frozen=True)
class Labelling:
    """How good some devices' labels are."""

    kept: Numbers
    """From `quality`: the chance that a label is not drawn afresh from all the classes."""
    right: Numbers
    """From `right_labels`: the chance that it is not replaced by a wrong one."""


class Trainer:
    """Turns "these devices give so many samples" into a federation."""

    def __init__(self, settings: Training, seed: int) -> None:
        self.settings, self._luck = settings, Luck(seed)
        with blame("training.hardware"):
            hardware = choose_hardware(settings.hardware)
        with blame("training.dataset"):
            data = load_dataset(settings.dataset)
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
        shapes = [list(each.shape) for each in self.learner.network.state_dict().values()]
        layers = [type(each).__name__ for each in self.learner.network.modules()]
        self.fingerprints = {
            "dataset": data.fingerprint,
            "model": fingerprint_of(np.array(f"{layers} {shapes}")),
        }

    def deal(self, sizes: dict[int, int], labelling: Labelling) -> None:
        """Give each device a share of its size, with labels as good as its entry says."""
        partition, seed = self.settings.partition, self._luck.key("partition")
        self.shares = redeal(self.shares, sizes, self.pool, self._labels, partition, seed)
        kept, right = np.ones((2, len(self._labels)))
        for place, share in enumerate(self.shares.values()):
            kept[share], right[share] = labelling.kept[place], labelling.right[place]
        self._use_labels(self._spoilt(Labelling(kept, right)))

    @contextmanager
    def all_labelled(self, labelling: Labelling) -> Iterator[None]:
        """Within this, every sample is labelled as by one and the same device."""
        before = self.labels
        self._use_labels(self._spoilt(labelling))
        try:
            yield
        finally:
            self._use_labels(before)

    def _spoilt(self, labelling: Labelling) -> np.ndarray:
        classes, key = len(self.learner.data.labels), self._luck.key
        labels = noisy_labels(self._labels, labelling.kept, classes, key("labels"))
        return wrong_labels(labels, labelling.right, classes, key("wrong labels"))

    def _use_labels(self, labels: np.ndarray) -> None:
        self.labels = labels
        self.learner.data = replace(self.learner.data, y_train=self.learner.send(labels))

    def steps(self, sizes: Floats, own: Floats) -> Floats:
        """Local steps per communication round: the devices' `own`, or where NaN the scenario's."""
        usual = self.settings.local_steps
        usual = np.ceil(sizes / self.settings.batch_size) if usual == "epoch" else usual
        return np.where(np.isnan(own), usual, own)

    def rounds_for(self, sizes: Floats, steps: Floats) -> int:
        """The communication rounds that let every device pass over its samples `epochs` times."""
        return int(self.rounds_needed(sizes, steps).max(initial=self.settings.communication_rounds))

    def rounds_needed(self, sizes: Floats, steps: Floats) -> Floats:
        """The same for each device that takes steps, by itself."""
        batches = np.ceil(np.ceil(sizes / self.settings.batch_size) * self.settings.epochs)
        needed = np.ceil(batches[steps > 0] / steps[steps > 0] - 1e-9)
        if needed.max(initial=0) > MOST_COMMUNICATION_ROUNDS:
            raise ValueError(
                f"local_steps: a device with {steps[steps > 0][needed.argmax()]:g} needs "
                f"{needed.max():,.0f} communication rounds for its samples, and the limit is "
                f"{MOST_COMMUNICATION_ROUNDS:,}"
            )
        return np.maximum(needed, self.settings.communication_rounds)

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


def load_dataset(dataset: Any) -> Data:
    """The data that `training.dataset` stands for."""
    if isinstance(dataset, str):
        return _load_once(dataset, data_folder())
    if isinstance(dataset, Path) and dataset.is_file():
        status = dataset.stat()  # a copy can keep the time of its contents, but not of its entry
        return _load_once(dataset, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    make: Callable[[], Any] | None = dataset if callable(dataset) else None
    return load_data(make() if make else dataset)


@lru_cache(maxsize=1)
def _load_once(dataset: str | Path, version: object) -> Data:
    """The runs of a sweep mostly share their data, which nothing ever changes."""
    return load_data(dataset)
