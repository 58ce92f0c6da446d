"""Noise in a device's last upload, which it takes out of its own copy of the model.

This is the attack of Dorner et al. (2023). Noise in an earlier upload would change where all go on
from, which no sender could undo.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .assignment import Assignment
from .device_states import DeviceStates
from .engines import Updates
from .engines.batches import mix
from .hardware import generator
from .local_training import Task
from .weights import Weights

_STREAM = 7


@dataclass(frozen=True)
class Saboteurs:
    """The rows of an assignment that upload with noise in one communication round."""

    assignment: Assignment
    rows: np.ndarray
    seed: int
    trainable: int

    def tasks(self, tasks: list[Task]) -> list[Task]:
        """Some tasks, with the noise in their updates."""
        return [
            (rows, partial(self._noised, rows, train) if np.isin(rows, self.rows).any() else train)
            for rows, train in tasks
        ]

    def copies(self, weights: Weights, factors: np.ndarray) -> DeviceStates:
        """Each one's copy of the weights, without its noise, which entered them by a factor."""
        rows = self.rows[np.argsort(self.assignment.device[self.rows])]
        own = weights.values.repeat(len(rows), 1)
        for copy, row in zip(own, rows.tolist(), strict=True):
            copy[: self.trainable] -= float(factors[row]) * self._noise(row, copy)
        return DeviceStates(self.assignment.device[rows], own, weights.values)

    def _noised(self, rows: np.ndarray, train: Callable[[], Updates]) -> Updates:
        made = train()
        updates = made.each().clone()
        for place in np.flatnonzero(np.isin(rows, self.rows)).tolist():
            updates[place, : self.trainable] += self._noise(int(rows[place]), updates)
        return Updates([updates], made.counters, made.states)

    def _noise(self, row: int, like: Tensor) -> Tensor:
        assert self.assignment.sabotage is not None
        seed = int(mix(self.seed, 0, self.assignment.device[[row]], _STREAM)[0] >> 1)
        noise = torch.empty(self.trainable, dtype=like.dtype, device=like.device)
        deviation = float(self.assignment.sabotage[row]) ** 0.5
        return noise.normal_(0, deviation, generator=generator(like.device, seed))
