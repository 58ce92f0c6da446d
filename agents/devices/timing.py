"""How long devices take over a communication round, and how often they can be reached."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..base import Floats, Integers, Numbers
from .resources import RESOURCES, Resource

UNTIMED = {"speed": np.inf, "latency": 0.0, "availability": 1.0}
"""A device that takes no time, and is always there."""
_ROUNDING = 1 + 1e-12
"""An upload that takes 0.1 + 0.2 seconds meets a deadline of 0.3."""


@dataclass(frozen=True, kw_only=True)
class Clock:
    """What holds for all the devices. The defaults are those of a market with no training."""

    deadline: float = np.inf
    """The server's own deadline."""
    cohort: int | None = None
    unbiased_weights: bool = False
    resource: Resource = RESOURCES["samples"]
    batch_size: float = np.nan
    communication_rounds: int = 1
    epochs: float = 0.0
    """Training runs longer if a device needs that to pass over its samples so many times."""

    def rounds_for(self, sizes: Floats, steps: Floats) -> Numbers:
        """The communication rounds for sizes [..., devices]. NaN steps make one pass in each."""
        if not self.epochs:
            return self.communication_rounds
        steps = np.where(np.isnan(steps), np.ceil(np.maximum(sizes, 1) / self.batch_size), steps)
        needed = rounds_to_pass(sizes, steps, self.batch_size, self.epochs)
        return needed.max(axis=-1, initial=self.communication_rounds)


@dataclass(frozen=True, kw_only=True)
class Timing:
    """Every array has one entry per device. Wherever steps are NaN, it passes once over its data.

    An upload takes latency + (samples read) / speed. A step reads a whole batch, or all the
    samples if they are fewer. So a larger contribution never takes less time.
    """

    is_neutral: ClassVar[bool] = False

    speed: Floats
    latency: Floats
    availability: Floats
    batch: Floats
    """The most samples that one of its steps reads. NaN for samples that nothing trains on."""
    clock: Clock
    posted: float | None = None
    """The mechanism's deadline, which takes the place of the server's."""

    def __post_init__(self) -> None:
        for values in (self.speed, self.latency, self.availability):
            values.setflags(write=False)

    @property
    def deadline(self) -> float:
        """The deadline in force."""
        return self.clock.deadline if self.posted is None else self.posted

    def take(self, rows: Integers | slice) -> "Timing":
        """The timing of some of the devices."""
        return replace(self, **{name: getattr(self, name)[rows] for name in (*UNTIMED, "batch")})

    def under(self, deadline: float | None) -> "Timing":
        """The timing under a mechanism's deadline, or with None under the server's."""
        return self if self.posted == deadline else replace(self, posted=deadline)

    def seconds(self, amount: Numbers, steps: Floats) -> Floats:
        """From the start of a communication round to the upload. With nothing to upload, 0."""
        read = self.clock.resource.samples_read(amount, steps, self.batch)
        return np.where(np.greater(amount, 0), self.latency + read / self.speed, 0.0)

    def late_beyond(self, steps: Floats) -> Floats:
        """The largest amount whose upload comes by the deadline. It may be infinite."""
        spare = self.deadline * _ROUNDING - self.latency
        readable = np.maximum(spare, 0) * np.where(spare > 0, self.speed, 0)
        readable = np.where((spare == 0) & np.isinf(self.speed), np.inf, readable)
        return self.clock.resource.most_within(readable, steps, self.batch)


class _NeutralTiming(Timing):
    """Any number of devices that take no time. Its arrays have one entry, which broadcasts."""

    is_neutral: ClassVar[bool] = True

    def take(self, rows: Integers | slice) -> Timing:
        return self

    def under(self, deadline: float | None) -> Timing:
        return self


NEUTRAL_TIMING = _NeutralTiming(
    speed=np.full(1, np.inf),
    latency=np.zeros(1),
    availability=np.ones(1),
    batch=np.full(1, np.nan),
    clock=Clock(),
)
"""The timing of devices in a market that keeps no time."""


def rounds_to_pass(sizes: Floats, steps: Floats, batch_size: float, epochs: float) -> Floats:
    """The communication rounds in which each device passes over its samples `epochs` times."""
    return np.ceil(np.ceil(np.ceil(sizes / batch_size) * epochs) / steps - 1e-9)
