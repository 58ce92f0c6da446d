"""What every way of training a chunk of devices takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..weights import Weights
from .learner import Learner
from .privacy import Privacy


@dataclass
class Chunk:
    """Devices that train together. Those with the most steps come first."""

    rows: np.ndarray
    """The devices' places in the assignment."""
    samples: np.ndarray
    """[devices, most samples] indices into the training set, padded with 0."""
    steps: np.ndarray
    engine: "Engine"
    kept: Any = None
    """What the engine works out once and reuses in later communication rounds."""

    @classmethod
    def of(
        cls, rows: np.ndarray, samples: Sequence[np.ndarray], steps: np.ndarray, engine: "Engine"
    ) -> "Chunk":
        """Some rows of an assignment's samples and steps."""
        held = [samples[row] for row in rows.tolist()]
        sizes = np.fromiter(map(len, held), dtype=np.int64)
        padded = np.zeros((len(rows), sizes.max()), dtype=np.int64)
        padded[np.arange(sizes.max()) < sizes[:, None]] = np.concatenate(held)
        return cls(rows, padded, steps[rows], engine)


@dataclass(frozen=True)
class Job:
    """One chunk's communication round."""

    chunk: Chunk
    start: Weights
    """The weights that all start from. `Dense` and `Mapped` also take a row for each device."""
    positions: np.ndarray
    """[steps, devices, batch] columns of `chunk.samples`, padded with −1, as are the steps after
    a device's last."""
    seeds: Sequence[int]
    states: Sequence[Any]
    """The optimiser's, as the engine last gave them back. Empty for a fresh one."""
    privacy: Privacy | None = None
    """Where the chunk trains by DP-SGD."""
    anchor: Weights | None = None
    """What a proximal term pulls toward, if not `start`. It too may have a row for each device."""

    def indices(self) -> np.ndarray:
        """`positions` as indices into the training set. Padding points at a harmless sample."""
        devices = np.arange(len(self.chunk.rows))[:, None]
        return self.chunk.samples[devices, np.maximum(self.positions, 0)]

    def lengths(self) -> np.ndarray:
        """[steps, devices] sizes of the batches."""
        return (self.positions >= 0).sum(axis=2)

    @cached_property
    def _is_active(self) -> np.ndarray:
        return np.arange(len(self.positions))[:, None] < self.chunk.steps

    @cached_property
    def _active_by_step(self) -> list[int]:
        return self._is_active.sum(axis=1).tolist()

    def taken(self, each: np.ndarray) -> np.ndarray:
        """From [steps, devices, batch] to [batches, batch]: those that are taken, step by step."""
        is_even = self.chunk.steps[0] == self.chunk.steps[-1]
        return each.reshape(-1, each.shape[2]) if is_even else each[self._is_active]

    def by_step(self, taken: Tensor) -> Sequence[Tensor]:
        """For each step, the batches of the devices that have not finished."""
        return taken.split(self._active_by_step)

    def parts(self) -> np.ndarray:
        """Each taken sample's part in its batch's loss: 0 for padding. DP scales it later."""
        counts = self.taken(self.positions) >= 0
        parts = counts if self.privacy else counts / counts.sum(axis=1, keepdims=True)
        return parts.astype(np.float32)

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

    def of(self, devices: slice) -> "Updates":
        """The results of some of the devices, without the optimiser's states."""
        blocks = [
            Product(b.left[devices], b.right[devices]) if isinstance(b, Product) else b[devices]
            for b in self.blocks
        ]
        return Updates(blocks, self.counters)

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
    even_steps: ClassVar[bool] = False
    """Whether a chunk's devices must all take the same number of steps."""
    draws_apart: ClassVar[bool] = False
    """Whether its dropout matches the reference engine's in distribution only."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    @staticmethod
    def suits(learner: Learner) -> bool:
        """Whether it is worth trying. A user's model must then pass `agreement.agrees` too."""
        return True

    def chunk_size(self, samples: int) -> int:
        """How many devices with up to so many samples to train together."""
        return 1

    @abstractmethod
    def train(self, job: Job) -> Updates:
        """Take the job's steps."""
