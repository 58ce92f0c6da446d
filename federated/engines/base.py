"""What every way of training a chunk of devices takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..weights import Weights
from .learner import Learner
from .privacy import Privacy


@dataclass
class Chunk:
    """Devices that take the same number of steps, and train together."""

    rows: np.ndarray
    """Their places in the assignment."""
    samples: np.ndarray
    """[devices, most samples] indices into the training set, padded with 0."""
    steps: int
    engine: "Engine"
    kept: Any = None
    """What the engine works out once and reuses in later communication rounds."""


@dataclass(frozen=True)
class Job:
    """One chunk's communication round."""

    chunk: Chunk
    start: Weights
    positions: np.ndarray
    """[steps, devices, batch] columns of `chunk.samples`, padded with −1."""
    seeds: Sequence[int]
    states: Sequence[Any]
    """Each device's optimiser state, or None. An engine must not change them."""
    privacy: Privacy | None = None
    """Where the chunk trains by DP-SGD."""

    def indices(self) -> np.ndarray:
        """`positions` as indices into the training set. Padding points at a harmless sample."""
        devices = np.arange(len(self.chunk.rows))[:, None]
        return self.chunk.samples[devices, np.maximum(self.positions, 0)]

    def lengths(self) -> np.ndarray:
        """[steps, devices] sizes of the batches."""
        return (self.positions >= 0).sum(axis=2)

    def change_to(self, trained: Weights, trainable: int) -> tuple[Tensor, Tensor]:
        """One device's update [1, values] and counters. Buffers get no noise, so DP drops them."""
        update = trained.values - self.start.values
        if self.privacy:
            update[trainable:] = 0
        return update[None], self.start.counters if self.privacy else trained.counters


@dataclass(frozen=True)
class Product:
    """An update kept as leftᵀ·right, with both factors [devices, samples, ...]."""

    left: Tensor
    right: Tensor


@dataclass(frozen=True)
class Updates:
    """A chunk's changes to the global weights."""

    blocks: Sequence[Tensor | Product]
    """[devices, ...] pieces that make up `Weights.values`, in order."""
    counters: Tensor
    states: Sequence[Any] = field(default_factory=list)

    def each(self) -> Tensor:
        """[devices, values]."""
        whole = [b.left.mT @ b.right if isinstance(b, Product) else b for b in self.blocks]
        if len(whole) == 1:
            return whole[0].flatten(1)
        return torch.cat([block.reshape(len(block), -1) for block in whole], dim=1)

    def total(self, factors: Tensor) -> Tensor:
        """The sum of the updates, each times its factor."""
        sums = [
            (block.left * factors[:, None, None]).flatten(0, 1).T @ block.right.flatten(0, 1)
            if isinstance(block, Product)
            else factors @ block.reshape(len(block), -1)
            for block in self.blocks
        ]
        return torch.cat([part.reshape(-1) for part in sums])


class Engine(ABC):
    """A way to run local training."""

    threads: ClassVar[bool] = True
    """Whether several chunks may train at the same time."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    def chunk_size(self, samples: int) -> int:
        """How many devices with up to so many samples to train together."""
        return 1

    @abstractmethod
    def train(self, job: Job) -> Updates:
        """Take the job's steps."""


class Stepper:
    """The recipe's optimiser and proximal term, for parameters [devices, ...]."""

    def __init__(self, learner: Learner, job: Job, parameters: Sequence[Tensor]) -> None:
        self._recipe, self._parameters = learner.recipe, parameters
        self._anchors = learner.layout.split(job.start)[0]
        slots = range(self._recipe.optimizer.slots)
        self._state = [[torch.zeros_like(each) for _ in slots] for each in parameters]
        self._count = parameters[0].new_zeros(len(job.states), dtype=torch.float64)
        for device, saved in enumerate(job.states):
            if saved is not None:
                for target, source in zip(self._tensors(), saved, strict=True):
                    target[device] = source

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor]) -> None:
        """One step for every device."""
        recipe, pull = self._recipe, self._recipe.algorithm.pull
        self._count += 1
        for weight, gradient, anchor, state in zip(
            self._parameters, gradients, self._anchors, self._state, strict=False
        ):
            if pull:
                gradient = gradient.add(weight - anchor, alpha=pull)
            recipe.optimizer.step(weight, gradient, state, self._count, recipe.learning_rate)

    def states(self) -> list[Any]:
        """Each device's optimiser state, if the recipe keeps it."""
        if not self._recipe.keep_optimizer_state:
            return []
        return list(zip(*self._tensors(), strict=True))

    def _tensors(self) -> list[Tensor]:
        return [self._count, *(slot for slots in self._state for slot in slots)]
