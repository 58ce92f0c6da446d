"""Who takes part in each communication round, and how long the server waits for them."""

from dataclasses import dataclass, replace

import numpy as np

from ..base import Booleans, Floats, Integers, Numbers
from ..random_streams import RandomStreams
from .client_sampling import asked_part, none_asked
from .profiles import Profiles
from .timing import Clock

_DRAWS, _MOST_DRAWN = 400, 4_000_000
"""How many communication rounds are drawn for a mean, and how many devices in all of them."""


@dataclass(frozen=True, kw_only=True)
class Timesheet:
    """What became of one round's communication rounds. Arrays have one entry per device."""

    duration: Numbers = 0.0
    """In simulated seconds."""
    uploads: Numbers = 0.0
    """How many of each device's uploads arrived in time."""
    dropped: Numbers = 0.0
    """How many of each device's uploads came too late."""


@dataclass(frozen=True, kw_only=True)
class Participation:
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
    def of(cls, devices: Profiles, claimed: Floats) -> "Participation":
        """The participation of devices, in their modes, that claim so much."""
        return cls(
            device=devices.device,
            chance=presence(devices) * (claimed > 0),
            wait=np.minimum(devices.upload_time(claimed), devices.deadline),
            is_late=devices.received(claimed) < claimed,
            clock=devices.timing.clock,
        )

    def only(self, is_called: Booleans) -> "Participation":
        """The participation where the server turns only to the devices in a mask."""
        return replace(self, chance=self.chance * is_called)

    def asked(self, streams: RandomStreams, communication_round: int) -> tuple[Integers, Floats]:
        """The rows that are asked, and the chance that each had, given how many were present.

        A draw is addressed by the device's number, and dividing by that chance is unbiased.
        """
        draw = streams.uniform(f"attendance/{communication_round}", self.device)
        rows, cohort = np.flatnonzero(draw < self.chance), self.clock.cohort
        if cohort is None or len(rows) <= cohort:
            return rows, self.chance[rows]
        ticket = draw[rows] / self.chance[rows]  # uniform again, among those who are present
        drawn = np.sort(rows[np.argpartition(ticket, cohort)[:cohort]])
        return drawn, self.chance[drawn] * cohort / len(rows)

    def asked_part(self) -> Numbers:
        """The part of those who are present that the cohort has room for, on average."""
        sums = (each.sum(-1, keepdims=True) for each in (self.chance, self.chance**2))
        return asked_part(self.clock.cohort, *sums)

    def asked_chance(self) -> Floats:
        """The chance of being asked, if a cohort lowers everyone's alike."""
        return self.chance * self.asked_part()

    def expected_wait(self) -> Floats:
        """The mean length of a communication round.

        From the slowest device down, each sets the length if it is asked and no slower one is.
        """
        waited_for = np.where(self.chance > 0, self.wait, -1)
        most = int(np.count_nonzero(self.chance, axis=-1).max())
        order = np.argsort(-waited_for, axis=-1, kind="stable")[..., :most]
        wait, chance = (np.take_along_axis(each, order, -1) for each in (self.wait, self.chance))
        none_yet = none_asked(self.clock.cohort, chance)
        return (wait * np.diff(1 - none_yet, axis=-1, prepend=0)).sum(axis=-1)

    def mean(self, streams: RandomStreams) -> Timesheet:
        """The mean timesheet of a communication round. Where no formula is exact, it is drawn."""
        asked, duration = self.asked_chance(), float(self.expected_wait())
        is_sampled = np.count_nonzero(self.chance) > (self.clock.cohort or np.inf)
        if is_sampled and (self.chance % 1).any():
            count = int(np.clip(_MOST_DRAWN // len(asked), 1, _DRAWS))
            draws = [self.asked(streams, number)[0] for number in range(count)]
            asked = np.bincount(np.concatenate(draws), minlength=len(asked)) / count
            duration = float(np.mean([self.wait[rows].max(initial=0) for rows in draws]))
        return Timesheet(
            duration=duration, uploads=asked * ~self.is_late, dropped=asked * self.is_late
        )


def presence(devices: Profiles) -> Floats:
    """The chance that a device can be reached in a communication round, and wants to be."""
    return devices.availability * devices.chance


def expected_duration(devices: Profiles, choice: Floats) -> Numbers:
    """The mean length of a round in which honest devices make the choices [..., devices]."""
    participation, rounds = _expected(devices, choice)
    return devices.for_devices(participation.expected_wait() * rounds)


def expected_timesheet(devices: Profiles, choice: Floats) -> Timesheet:
    """The mean timesheet of a round in which honest devices make these choices."""
    if devices.timing.is_neutral:
        return Timesheet()
    participation, rounds = _expected(devices, choice)
    asked = participation.asked_chance().ravel() * devices.for_devices(rounds)
    is_late = participation.is_late.ravel()
    duration = devices.for_devices(participation.expected_wait() * rounds)
    return Timesheet(duration=duration, uploads=asked * ~is_late, dropped=asked * is_late)


def _expected(devices: Profiles, choice: Floats) -> tuple[Participation, Floats]:
    """Who takes part, and in how many communication rounds. A stack's markets come first."""
    claimed, by_market = np.maximum(choice, 0), devices.by_market
    flat = Participation.of(devices, claimed)
    trained = by_market(devices.received(claimed) * (flat.chance > 0))
    rounds = flat.clock.rounds_for(trained, by_market(devices.local_steps))
    arrays = {name: by_market(getattr(flat, name)) for name in ("chance", "wait", "is_late")}
    return replace(flat, **arrays), rounds + np.zeros(trained.shape[:-1])
