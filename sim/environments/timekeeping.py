"""Who is asked in each communication round of a real training, and how long that takes."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.devices.participation import Participation, Timesheet
from ...agents.random_streams import RandomStreams
from ...federated.assignment import Assignment, ClientSampling


class Timekeeper:
    """Times one federation, whose devices are at `rows` of the participation. None is late."""

    def __init__(
        self, participation: Participation, rows: Integers, streams: RandomStreams
    ) -> None:
        self._participation, self._rows = participation, rows
        self._asked = lru_cache(maxsize=1)(partial(participation.asked, streams))
        self._duration = 0.0
        self._uploads, self._dropped = np.zeros((2, len(participation.device)))

    @property
    def sheet(self) -> Timesheet:
        """The timesheet of the communication rounds so far."""
        return Timesheet(duration=self._duration, uploads=self._uploads, dropped=self._dropped)

    def scheduled(self, assignment: Assignment) -> Assignment:
        """The assignment with client sampling, unless all its devices always take part."""
        chance, cohort = self._participation.chance, self._participation.clock.cohort
        if (chance[self._rows] == 1).all() and np.count_nonzero(chance) <= (cohort or np.inf):
            return assignment
        return replace(
            assignment,
            sampling=ClientSampling(self._present, self._participation.clock.unbiased_weights),
        )

    def note(self, communication_round: int, uploaded: Integers) -> None:
        """Enter one, in which these rows of the assignment uploaded."""
        participation, asked = self._participation, self._asked(communication_round)[0]
        in_time, late = self._rows[uploaded], asked[participation.is_late[asked]]
        self._duration += float(participation.wait[np.append(in_time, late)].max(initial=0))
        self._uploads[in_time] += 1
        self._dropped[late] += 1

    def _present(self, communication_round: int) -> tuple[Integers, Floats]:
        asked, chance = self._asked(communication_round)
        in_time = ~self._participation.is_late[asked]
        return self._rows.searchsorted(asked[in_time]), chance[in_time]
