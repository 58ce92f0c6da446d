"""What the learning side is asked to do: a recipe for the run, and a work order per round."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from .algorithms import FedAvg
from .optimizers import SGD, Optimizer


@dataclass(frozen=True)
class Recipe:
    """How every device trains."""

    learning_rate: float = 0.1
    batch_size: int = 16
    optimizer: Optimizer = field(default_factory=SGD)
    keep_optimizer_state: bool = False
    """Whether momentum and Adam's moments survive from one communication round to the next."""
    algorithm: FedAvg = field(default_factory=FedAvg)
    engine: Literal["fast", "reference"] = "fast"


@dataclass(frozen=True)
class Order:
    """One federation. Every field has one entry per device."""

    device: np.ndarray
    """The device's number, which addresses its randomness."""
    samples: Sequence[np.ndarray]
    """What it trains on, as indices into the training set."""
    steps: np.ndarray
    """Its local steps per communication round. A fraction is carried to the next one."""
    weight: np.ndarray
    """Its weight in the average."""
    forgery: Sequence[str] = ()
    """What it uploads in place of training, or "". Empty when all are honest."""

    @classmethod
    def of(cls, samples: Sequence[np.ndarray], steps: float | np.ndarray) -> "Order":
        """Honest devices numbered from 0, weighted by their samples."""
        sizes = np.array([len(own) for own in samples])
        return cls(np.arange(len(samples)), samples, steps + np.zeros(len(samples)), sizes)

    def steps_before(self, communication_round: int) -> np.ndarray:
        """How many steps each device has taken when this round, counted from 0, begins."""
        return np.floor(self.steps * communication_round + 1e-9).astype(np.int64)
