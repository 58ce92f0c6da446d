"""Who takes part in each communication round, and how long the server waits for them."""

from dataclasses import dataclass, replace

import numpy as np

from ..base import Booleans, Floats, Integers, Numbers
from ..devices.profiles import Profiles
from ..devices.timing import Clock
from ..luck import Luck

_DRAWS, _MOST_DRAWN = 400, 4_000_000
"""How many communication rounds are drawn for a mean, and how many devices in all of them."""


@dataclass(frozen=True, kw_only=True)
class Timesheet:
    """What became of one round's communication rounds. Arrays have one entry per device."""

    duration: float
    """In simulated seconds."""
    uploads: Floats
    """How many of its uploads arrived in time."""
    dropped: Floats
    """How many came too late."""


@dataclass(frozen=True, kw_only=True)
class Attendance:
    """Arrays have one entry per device. For expected figures, they may have more axes before it.

    In each communication round, a device is present with its `chance`. The server asks all who
    are, or a `cohort` of them drawn evenly. It waits for the slowest, or until the deadline.
    """

    device: Integers
    chance: Floats
    """0 for a device with nothing to upload."""
    wait: Floats
    """The seconds until its upload, or until the deadline if it is late."""
    is_late: Booleans
    clock: Clock

    @classmethod
    def of(cls, devices: Profiles, claimed: Floats) -> "Attendance":
        """For devices that keep time, in their modes."""
        assert devices.timing
        return cls(
            device=devices.device,
            chance=presence(devices) * (claimed > 0),
            wait=np.minimum(devices.upload_time(claimed), devices.deadline),
            is_late=devices.received(claimed) < claimed,
            clock=devices.timing.clock,
        )

    def only(self, is_called: Booleans) -> "Attendance":
        """The same, where the server never turns to the others."""
        return replace(self, chance=self.chance * is_called)

    def asked(self, luck: Luck, communication_round: int) -> tuple[Integers, Floats]:
        """The rows that are asked, and the chance that each had, given how many were present.

        The luck is addressed by the device's number, and dividing by that chance is unbiased.
        """
        draw = luck.uniform(f"attendance/{communication_round}", self.device)
        rows, cohort = np.flatnonzero(draw < self.chance), self.clock.cohort
        if cohort is None or len(rows) <= cohort:
            return rows, self.chance[rows]
        ticket = draw[rows] / self.chance[rows]  # uniform again, among those who are present
        drawn = np.sort(rows[np.argpartition(ticket, cohort)[:cohort]])
        return drawn, self.chance[drawn] * cohort / len(rows)

    def asked_chance(self) -> Floats:
        """The chance of being asked, if as many are present as can be expected."""
        return self.chance * sampled_part(self.clock.cohort, self.chance.sum(-1, keepdims=True))

    def expected_wait(self) -> Floats:
        """The mean length of a communication round.

        From the slowest device down, each sets the length if it is asked and no slower one is.
        That is exact, unless a cohort is drawn from devices that may be absent. It can then be a
        tenth too low where the cohort is about as large as the number who are present.
        """
        order = np.argsort(-self.wait, axis=-1, kind="stable")
        wait, chance = (np.take_along_axis(each, order, -1) for each in (self.wait, self.chance))
        faster = chance.sum(axis=-1, keepdims=True) - chance.cumsum(axis=-1)
        is_asked = chance * sampled_part(self.clock.cohort, 1 + faster)
        ends_by_then = 1 - np.cumprod(1 - is_asked, axis=-1)
        return (wait * np.diff(ends_by_then, axis=-1, prepend=0)).sum(axis=-1)

    def mean(self, luck: Luck) -> Timesheet:
        """Of one communication round. Where the formulas are not exact, it is a mean of draws."""
        asked, duration = self.asked_chance(), float(self.expected_wait())
        is_sampled = np.count_nonzero(self.chance) > (self.clock.cohort or np.inf)
        if is_sampled and (self.chance % 1).any():
            count = int(np.clip(_MOST_DRAWN // len(asked), 1, _DRAWS))
            draws = [self.asked(luck, number)[0] for number in range(count)]
            asked = np.bincount(np.concatenate(draws), minlength=len(asked)) / count
            duration = float(np.mean([self.wait[rows].max(initial=0) for rows in draws]))
        return Timesheet(
            duration=duration, uploads=asked * ~self.is_late, dropped=asked * self.is_late
        )


def presence(devices: Profiles) -> Floats:
    """The chance that a device can be reached in a communication round, and wants to be."""
    return devices.availability * devices.chance


def sampled_part(cohort: int | None, present: Numbers) -> Numbers:
    """The part of so many devices that the server asks."""
    return 1.0 if cohort is None else cohort / np.maximum(present, cohort)


def expected_duration(devices: Profiles, choice: Floats) -> Numbers:
    """The mean length of a round in which honest devices make the choices [..., devices]."""
    if not devices.timing:
        return 0.0
    claimed = np.maximum(choice, 0)
    attendance = Attendance.of(devices, claimed)
    trained = devices.received(claimed) * (attendance.chance > 0)
    return attendance.expected_wait() * attendance.clock.rounds_for(trained, devices.local_steps)
