"""What a mechanism can buy, and how an amount of it becomes training and time."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from ..base import Floats, Numbers


class Resource(ABC):
    """Arrays have one entry per device. Wherever steps are NaN, it passes once over its samples."""

    is_data: ClassVar[bool]
    """Whether a contribution is whole samples, of which a device could make a model alone."""
    share_key: ClassVar[str]
    """The key of a group that says how much of the data set each device holds."""

    @abstractmethod
    def weights(self, claimed: Floats, held: Floats) -> Floats:
        """The usual weights in the average, for devices that hold so many samples."""

    @abstractmethod
    def training(self, claimed: Floats, collected: Floats, steps: Floats) -> tuple[Floats, Floats]:
        """The most samples that each device trains on, and its steps, given the usual ones."""

    @abstractmethod
    def batch(self, batch_size: float, held: Floats) -> Floats:
        """The most samples that one step reads. `batch_size` is NaN where nothing trains."""

    @abstractmethod
    def samples_read(self, amount: Numbers, steps: Floats, batch: Floats) -> Floats:
        """How many samples a communication round reads for a contribution."""

    @abstractmethod
    def most_within(self, readable: Floats, steps: Floats, batch: Floats) -> Floats:
        """The largest contribution, perhaps infinite, that reads no more than so many samples."""


class DataSamples(Resource):
    """A device collects so many samples, and trains on them with its usual steps."""

    is_data, share_key = True, "capacity"

    def weights(self, claimed: Floats, held: Floats) -> Floats:
        return claimed

    def training(self, claimed: Floats, collected: Floats, steps: Floats) -> tuple[Floats, Floats]:
        return collected, steps

    def batch(self, batch_size: float, held: Floats) -> Floats:
        return np.full(len(held), batch_size)

    def samples_read(self, amount: Numbers, steps: Floats, batch: Floats) -> Floats:
        in_steps = steps * np.minimum(amount, batch)
        return np.where(np.isnan(in_steps), amount, in_steps)

    def most_within(self, readable: Floats, steps: Floats, batch: Floats) -> Floats:
        in_steps = np.where(steps * batch <= readable, np.inf, readable / steps)
        return np.where(np.isnan(steps * batch), readable, in_steps)


class LocalUpdates(Resource):
    """A device takes so many local steps, on all the samples that it holds."""

    is_data, share_key = False, "samples"

    def weights(self, claimed: Floats, held: Floats) -> Floats:
        return np.where(claimed > 0, held, 0.0)

    def training(self, claimed: Floats, collected: Floats, steps: Floats) -> tuple[Floats, Floats]:
        return np.full(len(claimed), np.inf), claimed

    def batch(self, batch_size: float, held: Floats) -> Floats:
        """With no training, an update counts as one sample."""
        return np.ones(len(held)) if np.isnan(batch_size) else np.minimum(batch_size, held)

    def samples_read(self, amount: Numbers, steps: Floats, batch: Floats) -> Floats:
        return amount * batch

    def most_within(self, readable: Floats, steps: Floats, batch: Floats) -> Floats:
        return readable / batch


RESOURCES: dict[str, Resource] = {"samples": DataSamples(), "updates": LocalUpdates()}
"""By a mechanism's `buys`."""
