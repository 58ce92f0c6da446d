"""Trainings of many epochs, saved after each, so that they can be stopped and taken up again."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ...analysis.store.files import whole_file
from ...federated.assignment import Assignment
from ...federated.engines.learner import Learner
from ...federated.federation import Federation
from ...federated.global_model import GlobalModel
from ...federated.weights import Weights


def train_until(
    learner: Learner, assignment: Assignment, seed: int, epochs: int, file: Path
) -> list[float]:
    """The test accuracy after each epoch of the largest device. `file` holds what is done."""
    accuracy = _accuracy_so_far(file)
    if len(accuracy) >= epochs:
        return accuracy[:epochs]
    federation = Federation(learner, assignment, 0, seed)
    if accuracy:
        _restore(federation, file)
    batches = math.ceil(assignment.weight.max() / learner.recipe.batch_size)
    while len(accuracy) < epochs:
        federation.rounds = math.ceil((len(accuracy) + 1) * batches / assignment.steps.max())
        weights = federation.finish()
        if not weights.values.isfinite().all():
            raise ValueError(f"training diverged in epoch {len(accuracy) + 1} of {file.stem}")
        accuracy.append(learner.accuracy(weights))
        _save(federation, accuracy, file)
    return accuracy


def _accuracy_so_far(file: Path) -> list[float]:
    if not file.exists():
        return []
    with np.load(file, allow_pickle=False) as saved:
        return saved["accuracy"].tolist()


def _save(federation: Federation, accuracy: list[float], file: Path) -> None:
    tensors = vars(federation.weights) | {
        f"state_{row}_{place}": each
        for row, state in federation.states.items()
        for place, each in enumerate(state)
    }
    arrays: dict[str, Any] = {name: each.cpu().numpy() for name, each in tensors.items()}
    with whole_file(file) as target:
        np.savez(target, accuracy=accuracy, round=federation.round, **arrays)


def _restore(federation: Federation, file: Path) -> None:
    send = federation.learner.send
    with np.load(file, allow_pickle=False) as saved:
        weights = Weights(send(saved["values"]), send(saved["counters"]))
        federation.model = GlobalModel.untrained(weights)  # no forger here asks about its past
        federation.round = int(saved["round"])
        for name in (name for name in saved.files if name.startswith("state_")):
            federation.states.setdefault(int(name.split("_")[1]), []).append(send(saved[name]))
