"""Who is asked in each communication round of a real training, and how long that takes."""

from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.game.attendance import Attendance, Timesheet
from ...agents.luck import Luck
from ...federated.assignment import Assignment, Rota


class Timekeeper:
    """For one federation, whose devices are at `rows` of the attendance. The late are not in it."""

    def __init__(self, attendance: Attendance, rows: Integers, luck: Luck) -> None:
        self._attendance, self._rows = attendance, rows
        self._asked = lru_cache(maxsize=1)(partial(attendance.asked, luck))
        self._duration = 0.0
        self._uploads, self._dropped = np.zeros((2, len(attendance.device)))

    @property
    def sheet(self) -> Timesheet:
        """Of the communication rounds so far."""
        return Timesheet(duration=self._duration, uploads=self._uploads, dropped=self._dropped)

    def scheduled(self, assignment: Assignment) -> Assignment:
        """With a rota, unless all its devices always take part."""
        chance, cohort = self._attendance.chance, self._attendance.clock.cohort
        if (chance[self._rows] == 1).all() and np.count_nonzero(chance) <= (cohort or np.inf):
            return assignment
        return replace(
            assignment, rota=Rota(self._present, self._attendance.clock.unbiased_weights)
        )

    def note(self, communication_round: int, uploaded: Integers) -> None:
        """Enter one, in which these rows of the assignment uploaded."""
        attendance, asked = self._attendance, self._asked(communication_round)[0]
        in_time, late = self._rows[uploaded], asked[attendance.is_late[asked]]
        self._duration += float(attendance.wait[np.append(in_time, late)].max(initial=0))
        self._uploads[in_time] += 1
        self._dropped[late] += 1

    def _present(self, communication_round: int) -> tuple[Integers, Floats]:
        asked, chance = self._asked(communication_round)
        in_time = ~self._attendance.is_late[asked]
        return self._rows.searchsorted(asked[in_time]), chance[in_time]
