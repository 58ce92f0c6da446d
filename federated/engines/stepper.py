"""The recipe's optimiser for many devices at once, and its state between communication rounds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .base import Job
from .learner import Learner


class Stepper:
    """The recipe's optimiser and proximal term, for parameters [devices, ...]."""

    def __init__(self, learner: Learner, job: Job, parameters: Sequence[Tensor]) -> None:
        self._recipe, starts = learner.recipe, learner.layout.split(job.anchor or job.start)[0]
        anchors = [start.expand_as(each) for each, start in zip(parameters, starts, strict=False)]
        self._state = list(job.states) or fresh_state(learner, len(job.chunk.rows))
        (count, *moments), slots = self._state, self._recipe.optimizer.slots
        self._count = count
        self._each = [
            [weight, anchors[place], *moments[place * slots : (place + 1) * slots]]
            for place, weight in enumerate(parameters)
        ]

    def keep_first(self, devices: int) -> None:
        """Go on with only the first so many devices. The others have taken all their steps."""
        self._count = self._count[:devices]
        self._each = [[each[:devices] for each in tensors] for tensors in self._each]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        """One step for every device that has not finished."""
        recipe, pull = self._recipe, self._recipe.algorithm.pull
        self._count += 1
        for (weight, anchor, *state), gradient in zip(self._each, gradients, strict=True):
            if pull:
                gradient = gradient.add(weight - anchor, alpha=pull)
            recipe.optimizer.step(weight, gradient, state, self._count, recipe.learning_rate)

    def states(self) -> list[Tensor]:
        """The optimiser's state, if the recipe keeps it."""
        return self._state if self._recipe.keep_optimizer_state else []


def fresh_state(learner: Learner, devices: int) -> list[Tensor]:
    """Each device's count of steps, then the slots of one parameter after the other."""
    like, slots = learner.initial.values, range(learner.recipe.optimizer.slots)
    shapes = learner.layout.parameter_shapes
    moments = [like.new_zeros(devices, *shape) for shape in shapes for _ in slots]
    return [like.new_zeros(devices, dtype=torch.float64), *moments]


class KeptStates:
    """A federation's optimiser states, by row. Each kind of engine has its own form of them."""

    def make_room(self, rows: np.ndarray) -> None:
        """Give a state to each of the devices that are about to train."""

    def of(self, rows: np.ndarray) -> Sequence[Any]:
        """What a job is given: nothing, where no state is kept."""
        return ()

    def keep(self, rows: np.ndarray, states: Sequence[Any]) -> None:
        """Take what a job gave back."""


class TextbookStates(KeptStates):
    """The `state_dict` of each device's own torch optimiser."""

    def __init__(self) -> None:
        self._states: dict[int, Any] = {}

    def of(self, rows: np.ndarray) -> Sequence[Any]:
        return [self._states[row] for row in rows.tolist() if row in self._states]

    def keep(self, rows: np.ndarray, states: Sequence[Any]) -> None:
        self._states.update(zip(rows.tolist(), states, strict=True))


class StackedStates(KeptStates):
    """The optimiser's states, with a place only for the devices that have taken part."""

    def __init__(self, learner: Learner, devices: int) -> None:
        self._learner, self._place = learner, np.full(devices, -1)
        self._tensors = fresh_state(learner, 0)

    def make_room(self, rows: np.ndarray) -> None:
        learner, new, room = self._learner, rows[self._place[rows] < 0], len(self._tensors[0])
        self._place[new] = self._place.max(initial=-1) + 1 + np.arange(len(new))
        if (needed := int(self._place.max(initial=-1)) + 1) <= room:
            return
        size = min(max(needed, room + room // 2), len(self._place))
        numbers = size * learner.layout.trainable * learner.recipe.optimizer.slots
        learner.budget.require_room(numbers, "the devices' kept optimiser state")
        old, self._tensors = self._tensors, fresh_state(learner, size)
        for target, source in zip(self._tensors, old, strict=True):
            target[:room] = source

    def of(self, rows: np.ndarray) -> Sequence[Tensor]:
        places = self._learner.send(self._place[rows])
        return [each.index_select(0, places) for each in self._tensors]

    def keep(self, rows: np.ndarray, states: Sequence[Tensor]) -> None:
        places = self._learner.send(self._place[rows])
        for target, source in zip(self._tensors, states, strict=True):
            target.index_copy_(0, places, source)
