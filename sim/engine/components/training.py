"""Real training: what the beliefs learn from it, how far they missed, and how noisy it is."""

import math
from collections.abc import Iterator

import numpy as np

from ....agents.game.mechanism import Mechanism
from ....agents.game.outcome import Outcome
from ....agents.payoffs import Linear
from ....analysis.metrics.measures import DATA_ERRORS
from ...environments.source import AccuracySource
from ...scenario.scenario import Scenario
from ..columns import FAIRNESS, NUMBER, TEXT, TRAINING, WHOLE, Row, Tables
from ..record import ByDevice, Record
from ..state import Component, State


class RealTraining(Component):
    """On where the scenario has `[training]`."""

    def is_on(self, state: State) -> bool:
        return bool(state.now.training)

    def stacks(self, state: State) -> bool:
        return True

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        if not settings.training:
            return {}
        numbers = (*settings.training.recipe().task.figures, *DATA_ERRORS.values())
        rounds = {"communication_rounds": WHOLE, **dict.fromkeys(numbers, NUMBER)}
        if mechanism.buys == "samples":
            rounds |= {"beliefs": TEXT, "belief_error": NUMBER}
        return {
            "rounds": rounds,
            "agents": FAIRNESS if mechanism.buys == "samples" else {},
            "training": TRAINING if settings.training.log_accuracy else {},
        }

    def by_device(self, state: State, outcome: Outcome) -> ByDevice:
        if not state.source.resource.is_data:
            return {}
        alone = outcome.game.truth.real.accuracy_alone
        return {"accuracy_alone": alone, "received_accuracy": outcome.received_accuracy}

    def figures(self, state: State, record: Record) -> Row:
        outcome, source = record.outcome, state.source
        if not (report := outcome.measurement.training):
            return {}
        assert source.calibration
        row = {"communication_rounds": report.communication_rounds}
        taken = outcome.game.mechanism.columns  # a mechanism may log a loss of its own
        row |= {name: each for name, each in report.figures.items() if name not in taken}
        test = source.calibration.trainer.test
        row |= _data_errors(record, (report.test_rows or test.rows) * test.over_seeds)
        if not source.resource.is_data:
            return row
        if (outcome.choice > 0).any():
            row |= {"belief_error": abs(outcome.expected[0] - outcome.accuracy)}
        return row | {"beliefs": source.belief_name}

    def cautions(self, state: State, outcome: Outcome) -> Iterator[str]:
        if _one_test_row_matters(outcome, state.source):
            is_linear = type(state.now.server.payoff) is Linear
            yield (
                "one test row, more or less, moves the server's payoff by over 5%, so its utility "
                "and welfare are noisy; use more test data"
                + ("" if is_linear else ", or server.payoff = 'linear'")
            )

    def after_round(self, state: State, outcome: Outcome) -> None:
        state.source.learn(outcome, state.round + 1)


def _data_errors(record: Record, rows: float) -> Row:
    """The standard errors that no number of seeds removes, since all share one data set."""
    slopes, outcome = record.slopes, record.outcome
    assert slopes
    paid = float(slopes.payment.sum())
    devices = float(slopes.payoff[outcome.settlement.accuracy > 0].sum())
    error = math.sqrt(outcome.accuracy * (1 - outcome.accuracy) / rows)
    each = 1, slopes.server_payoff - paid, devices + paid, slopes.server_payoff + devices
    return {name: error * abs(it) for name, it in zip(DATA_ERRORS.values(), each, strict=True)}


def _one_test_row_matters(outcome: Outcome, source: AccuracySource) -> bool:
    """Any step is large beside the payoff of a poor model, so that counts as a middling one."""
    if not source.test_rows or outcome.accuracy == 0:
        return False
    nearby = max(outcome.accuracy, 0.5) + np.array([-1, 0, 1]) * source.test_row_step
    worth = outcome.game.context.server_value(np.clip(nearby, 0, 1 - 0.5 / source.test_rows))
    return bool(np.abs(np.diff(worth)).max() > 0.05 * abs(worth[1]))
