"""What one federation is asked to do: who trains on which samples, and for how long."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .forgeries import Forgery


@dataclass(frozen=True)
class ClientSampling:
    """Who takes part in each communication round, where not all do."""

    present: Callable[[int], tuple[np.ndarray, np.ndarray]]
    """From a round, counted from 0, to rows in rising order, and the chance that each had."""
    unbiased: bool = False
    """Whether an update counts as its share among all devices over that chance (Luo et al., 2023).
    Else the shares are among those who are present."""


@dataclass(frozen=True)
class Assignment:
    """One federation. Every field has one entry per device."""

    device: np.ndarray
    """The device's number, which addresses its randomness."""
    samples: Sequence[np.ndarray]
    """What it trains on, as indices into the training set."""
    steps: np.ndarray
    """Each device's local steps per communication round. A fraction is carried to the next."""
    weight: np.ndarray
    """Each device's weight in the average."""
    forgery: Sequence[str | Forgery] = ()
    """What it uploads in place of training, or "". Empty when all are honest."""
    earlier_rounds: int = 0
    """The communication rounds that the model has behind it, which carry fractions of a step."""
    rho: np.ndarray | None = None
    """The privacy that it spends on the whole federation. Infinity, or None for all, is no DP."""
    clip: np.ndarray | None = None
    """With a finite `rho`: the length to which each sample's gradient is cut."""
    sampling: ClientSampling | None = None
    """A device that is absent skips its steps, and later goes on with the batch where it was."""
    sabotage: np.ndarray | None = None
    """The variance of the noise that it adds to each parameter of its last upload."""
    at_home: bool = False
    """Whether a device trains by itself, so that no part of the algorithm acts on it."""

    @classmethod
    def of(cls, samples: Sequence[np.ndarray], steps: float | np.ndarray) -> "Assignment":
        """Honest devices numbered from 0, weighted by their samples."""
        sizes = np.array([len(own) for own in samples])
        return cls(np.arange(len(samples)), samples, steps + np.zeros(len(samples)), sizes)

    @cached_property
    def sizes(self) -> np.ndarray:
        """How many samples each device trains on."""
        return np.fromiter(map(len, self.samples), dtype=np.int64)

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
        batches = np.ceil(self.sizes / batch_size)
        return np.ceil(self._steps_taken(rounds) / np.maximum(batches, 1))

    def steps_in(self, communication_round: int) -> np.ndarray:
        """How many steps each device takes in this round, counted from 0, if it is present."""
        if self.has_whole_steps:
            return self.steps.astype(np.int64)
        return self.steps_before(communication_round + 1) - self.steps_before(communication_round)

    @cached_property
    def has_whole_steps(self) -> bool:
        """Whether each device has the same number in every communication round."""
        return bool((self.steps == np.floor(self.steps)).all())

    def _steps_taken(self, rounds: int) -> np.ndarray:
        if not self.sampling:
            return self.steps_before(rounds)
        taken = np.zeros(len(self.device), dtype=np.int64)
        for number in range(rounds):
            rows = self.sampling.present(number)[0]
            taken[rows] += self.steps_in(number)[rows]
        return taken

    def steps_before(self, communication_round: int) -> np.ndarray:
        """How many steps each device has taken when this round begins, if it missed none."""
        carried = (self.steps * self.earlier_rounds + 1e-9) % 1
        return np.floor(self.steps * communication_round + carried).astype(np.int64)
