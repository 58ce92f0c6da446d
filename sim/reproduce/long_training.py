"""Trainings of many epochs, saved now and then, so that they can be stopped and taken up again."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ...analysis.store.files import whole_file
from ...federated.assignment import Assignment
from ...federated.engines.learner import Learner
from ...federated.federation import Federation
from ...federated.global_model import GlobalModel
from ...federated.weights import Weights

MOST_BYTES_LEFT = 2**26
"""A finished training that is larger leaves only its accuracies. More epochs then start anew."""
BYTES_PER_SECOND = 2**22
"""The most that a training writes, on average. One of 1.5 GB is saved every six minutes."""


class LongTraining:
    """`file` holds what is done. It may be from a run of fewer epochs, or of more."""

    def __init__(self, learner: Learner, assignment: Assignment, seed: int, file: Path) -> None:
        self._federation, self._file = Federation(learner, assignment, 0, seed), file
        self._rows = np.arange(len(assignment.device))
        copies = 1 + len(self._rows) * learner.recipe.optimizer.slots
        self._bytes = copies * learner.initial.values.nbytes
        self.accuracy: list[float] = []
        """On the test set, after each epoch of the largest device."""
        if file.exists():
            with np.load(file, allow_pickle=False) as saved:
                self.accuracy = saved["accuracy"].tolist()

    def until(self, epochs: int) -> Iterator[int]:
        """Train, and yield the number of each epoch as it ends."""
        if len(self.accuracy) >= epochs:
            return
        self._restore()
        saved_at = time.monotonic()
        while len(self.accuracy) < epochs:
            self._train_one_epoch()
            if len(self.accuracy) == epochs:
                self._save(with_state=self._bytes <= MOST_BYTES_LEFT)
            elif time.monotonic() - saved_at >= self._bytes / BYTES_PER_SECOND:
                self._save(with_state=True)
                saved_at = time.monotonic()
            yield len(self.accuracy)

    def _train_one_epoch(self) -> None:
        federation, epoch = self._federation, len(self.accuracy) + 1
        learner, assignment = federation.learner, federation.assignment
        batches = math.ceil(assignment.weight.max() / learner.recipe.batch_size)
        federation.rounds = math.ceil(epoch * batches / assignment.steps.max())
        weights = federation.finish()
        if not weights.values.isfinite().all():
            raise ValueError(f"training diverged in epoch {epoch} of {self._file.stem}")
        self.accuracy.append(learner.accuracy(weights))

    def _save(self, with_state: bool) -> None:
        federation, tensors = self._federation, {}
        if with_state:
            tensors = vars(federation.weights) | {
                f"state_{row}_{place}": each[row]
                for place, each in enumerate(federation.states.of(self._rows))
                for row in self._rows
            }
        arrays: dict[str, Any] = {name: each.cpu().numpy() for name, each in tensors.items()}
        with whole_file(self._file) as target:
            np.savez(target, accuracy=self.accuracy, round=federation.round, **arrays)

    def _restore(self) -> None:
        federation, send = self._federation, self._federation.learner.send
        if not self.accuracy:
            return
        with np.load(self._file, allow_pickle=False) as saved:
            if "values" not in saved:
                self.accuracy = []
                return
            weights = Weights(send(saved["values"]), send(saved["counters"]))
            federation.model = GlobalModel.untrained(weights)  # no forger here asks about its past
            federation.round = int(saved["round"])
            federation.states.make_room(self._rows)
            for row in self._rows:
                names = [name for name in saved.files if name.startswith(f"state_{row}_")]
                federation.states.keep(np.array([row]), [send(saved[name][None]) for name in names])
