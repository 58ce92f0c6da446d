"""Devices whose accuracies differ: each tests on its own data, or has its own model."""

import numpy as np

from ....agents.game.mechanism import Mechanism
from ....agents.game.outcome import Outcome
from ...scenario.coherence import check_own_tests
from ...scenario.scenario import Scenario
from ..columns import OWN_TESTS, Row, Tables
from ..record import ByDevice, Record
from ..state import Component, State


class OwnTesting(Component):
    """Logs each device's own accuracy, from the first round in which those can differ."""

    def is_on(self, state: State) -> bool:
        on_own = bool(state.now.training and state.population["tests_on"].any())
        return on_own or _have_own_models(state)

    def stacks(self, state: State) -> bool:
        return True

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        return OWN_TESTS if settings.has_own_models else {}

    def check(self, state: State) -> None:
        check_own_tests("tests_on", bool(state.population["tests_on"].any()), state.mechanism)

    def before_round(self, state: State) -> None:
        state.add_columns(OWN_TESTS)

    def by_device(self, state: State, outcome: Outcome) -> ByDevice:
        zeros = np.zeros(len(outcome.choice))
        return {
            "model_accuracy": outcome.model_accuracy + zeros,
            "expected_model_accuracy": outcome.expected[1] + zeros,
        }

    def figures(self, state: State, record: Record) -> Row:
        if not (state.source.resource.is_data and (record.outcome.choice > 0).any()):
            return {}
        misses = record.agents["expected_model_accuracy"] - record.agents["model_accuracy"]
        joined, on_own = record.outcome.choice >= 0, state.population["tests_on"]
        among = joined if _have_own_models(state) else on_own
        return {"own_belief_error": float(np.abs(misses)[among].mean())}


def _have_own_models(state: State) -> bool:
    return state.scenario.has_own_models or state.scenario.has_sabotage
