"""What one federation is asked to do: who trains on which samples, and for how long."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .forgeries import Forgery


@dataclass(frozen=True)
class Assignment:
    """One federation. Every field has one entry per device."""

    device: np.ndarray
    """The device's number, which addresses its randomness."""
    samples: Sequence[np.ndarray]
    """What it trains on, as indices into the training set."""
    steps: np.ndarray
    """Its local steps per communication round. A fraction is carried to the next one."""
    weight: np.ndarray
    """Its weight in the average."""
    forgery: Sequence[str | Forgery] = ()
    """What it uploads in place of training, or "". Empty when all are honest."""
    earlier_rounds: int = 0
    """The communication rounds that the model has behind it, which carry fractions of a step."""
    rho: np.ndarray | None = None
    """The privacy that it spends on the whole federation. Infinity, or None for all, is no DP."""
    clip: np.ndarray | None = None
    """With a finite `rho`: the length to which each sample's gradient is cut."""

    @classmethod
    def of(cls, samples: Sequence[np.ndarray], steps: float | np.ndarray) -> "Assignment":
        """Honest devices numbered from 0, weighted by their samples."""
        sizes = np.array([len(own) for own in samples])
        return cls(np.arange(len(samples)), samples, steps + np.zeros(len(samples)), sizes)

    def forgers(self) -> np.ndarray:
        """Which devices upload a forgery."""
        if not len(self.forgery):
            return np.zeros(len(self.device), dtype=bool)
        return np.array([bool(each) for each in self.forgery])

    def private(self) -> np.ndarray:
        """Which devices train by DP-SGD, if they train."""
        return np.zeros(len(self.device), dtype=bool) if self.rho is None else np.isfinite(self.rho)

    def passes(self, rounds: int, batch_size: int) -> np.ndarray:
        """How many passes over its samples each device begins in so many communication rounds."""
        batches = np.ceil(np.array([len(own) for own in self.samples]) / batch_size)
        return np.ceil(self.steps_before(rounds) / np.maximum(batches, 1))

    def steps_before(self, communication_round: int) -> np.ndarray:
        """How many steps each device has taken when this round, counted from 0, begins."""
        carried = (self.steps * self.earlier_rounds + 1e-9) % 1
        return np.floor(self.steps * communication_round + carried).astype(np.int64)
