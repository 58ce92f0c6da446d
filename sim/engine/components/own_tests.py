"""Devices that judge a model by their own data."""

import numpy as np

from ....agents.game.outcome import Outcome
from ...scenario.coherence import check_own_tests
from ..columns import OWN_TESTS, Row
from ..record import ByDevice, Record
from ..state import Component, State


class OwnTesting(Component):
    """Logs each device's own accuracy, from the first round in which any tests on its own data."""

    def is_on(self, state: State) -> bool:
        return bool(state.now.training and state.population["tests_on"].any())

    def stacks(self, state: State) -> bool:
        return True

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
        return {"own_belief_error": float(np.abs(misses)[state.population["tests_on"]].mean())}
