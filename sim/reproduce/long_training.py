"""Trainings of many epochs, saved now and then, so that they can be stopped and taken up again."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...analysis.store.files import whole_file
from ...federated.assignment import Assignment
from ...federated.engines.learner import Learner
from ...federated.engines.threads import one_thread_each, spread
from ...federated.federation import Federation
from ...federated.global_model import GlobalModel
from ...federated.standalone import finish_lone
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
        self._saved_at = time.monotonic()
        self.accuracy: list[float] = []
        """On the test set, after each epoch of the largest device."""
        if file.exists():
            with np.load(file, allow_pickle=False) as saved:
                self.accuracy = saved["accuracy"].tolist()

    def aim_at(self, epoch: int) -> Federation:
        """The training's federation, with the communication rounds that end this epoch."""
        federation = self._federation
        batches = math.ceil(
            federation.assignment.weight.max() / federation.learner.recipe.batch_size
        )
        federation.rounds = math.ceil(epoch * batches / federation.assignment.steps.max())
        return federation

    def end_epoch(self, is_last: bool) -> None:
        """Train what is left of the next epoch, test, and save if that is due."""
        federation = self.aim_at(epoch := len(self.accuracy) + 1)
        weights = federation.finish()
        if not weights.values.isfinite().all():
            raise ValueError(f"training diverged in epoch {epoch} of {self._file.stem}")
        self.accuracy.append(federation.learner.accuracy(weights))
        if is_last or time.monotonic() - self._saved_at >= self._bytes / BYTES_PER_SECOND:
            self._save(with_state=not is_last or self._bytes <= MOST_BYTES_LEFT)
            self._saved_at = time.monotonic()

    def _save(self, with_state: bool) -> None:
        federation, tensors = self._federation, {}
        if with_state:
            tensors = vars(federation.weights) | {
                f"state_{row}_{place}": each[row]
                for place, each in enumerate(federation.local.states.of(self._rows))
                for row in self._rows
            }
        arrays: dict[str, Any] = {name: each.cpu().numpy() for name, each in tensors.items()}
        with whole_file(self._file) as target:
            np.savez(target, accuracy=self.accuracy, round=federation.round, **arrays)

    def restore(self) -> None:
        """Take up the state in the file. If it has none, start anew."""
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
            federation.local.states.make_room(self._rows)
            for row in self._rows:
                names = [name for name in saved.files if name.startswith(f"state_{row}_")]
                federation.local.states.keep(
                    np.array([row]), [send(saved[name][None]) for name in names]
                )


def train_until(epochs: int, trainings: Sequence[LongTraining]) -> Iterator[int]:
    """Train one federation, or several of one device each. Yields each epoch's number at its end.

    They keep in step, so that a stop need not wait long.
    """
    left = [each for each in trainings if len(each.accuracy) < epochs]
    for each in left:
        each.restore()
    for epoch in range(1, epochs + 1):
        if due := [each for each in left if len(each.accuracy) < epoch]:
            federations = [each.aim_at(epoch) for each in due]
            end = partial(LongTraining.end_epoch, is_last=epoch == epochs)
            with one_thread_each():
                finish_lone(federations if len(trainings) > 1 else [])
                list(spread(end, due, federations[0].learner.parallel))
            yield epoch
