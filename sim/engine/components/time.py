"""Time: how long rounds take, and what is expected of devices that can be late or absent."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ....agents.beliefs.expectation import as_expectation
from ....agents.beliefs.with_time import WithTime
from ....agents.game.mechanism import DEADLINE, Mechanism
from ....agents.game.outcome import Outcome
from ...environments.absences import Absences
from ...scenario.idle_time import NO_TIME_TAKEN, takes_time
from ...scenario.scenario import Scenario
from ..columns import NUMBER, Row, Tables
from ..record import ByDevice, Record
from ..state import Component, State

_IN_ROUNDS = ("duration", "cost_of_time", "dropped_uploads")
_IN_AGENTS = ("upload_time", "uploads", "dropped_uploads")


class Time(Component):
    """On while the settings have a key of time."""

    def __init__(self, state: State) -> None:
        training, source, self._most_tries = state.scenario.training, state.source, 1
        if training:
            is_long = training.continues
            self._most_tries = training.long_training if is_long else training.communication_rounds
        calibration = source.calibration if source.is_calibrated else None
        self.absences = Absences(calibration, self._most_tries) if calibration else None

    def is_on(self, state: State) -> bool:
        return state.now.keeps_time

    def stacks(self, state: State) -> bool:
        return True

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        tables = {"rounds": _IN_ROUNDS, "agents": _IN_AGENTS} if settings.keeps_time else {}
        return {table: dict.fromkeys(names, NUMBER) for table, names in tables.items()}

    def check(self, state: State) -> None:
        taken = set(_IN_ROUNDS).intersection(state.mechanism.columns)
        taken |= set(_IN_AGENTS).intersection(state.mechanism.first_memory())
        if taken and state.scenario.ever_keeps_time:
            raise ValueError(f"mechanism: cannot log {min(taken)}, which is a column of time")

    def before_round(self, state: State) -> None:
        tries = self._most_tries
        if self.absences:
            punctual = as_expectation(state.source.belief(state.truth))
            tries = self.absences.tries(state.population.client_data(), state.truth, punctual)
        state.belief = WithTime(as_expectation(state.belief), state.now.server.cohort, tries)

    def inform(self, state: State) -> dict[str, Any]:
        return {"time_cost": state.now.server.time_cost}

    def by_device(self, state: State, outcome: Outcome) -> ByDevice:
        sheet, seconds = outcome.measurement.timesheet, outcome.game.truth.upload_time
        return {
            "upload_time": seconds(outcome.effort.claimed),
            "uploads": sheet.uploads,
            "dropped_uploads": sheet.dropped,
        }

    def figures(self, state: State, record: Record) -> Row:
        sheet = record.outcome.measurement.timesheet
        return {
            "duration": sheet.duration,
            "dropped_uploads": float(np.sum(sheet.dropped)),
            "cost_of_time": record.outcome.cost_of_time,
        }

    def cautions(self, state: State, outcome: Outcome) -> Iterator[str]:
        if outcome.game.terms.get(DEADLINE) is None:
            return
        if not takes_time(state.now):
            yield f"the mechanism's deadline has no effect: {NO_TIME_TAKEN}"
        elif state.now.server.deadline:
            yield "server.deadline has no effect in rounds in which the mechanism posts its own"

    def saved(self) -> dict[str, Any]:
        return dict(self.absences.known) if self.absences else {}

    def restore(self, saved: dict[str, Any]) -> None:
        assert self.absences
        self.absences.known = dict(saved)
