"""Warm start: one model that is trained on from round to round, and the models devices keep."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ....agents.base import Floats
from ....agents.beliefs.convergence import ConvergenceRate
from ....agents.beliefs.expectation import as_expectation
from ....agents.beliefs.warm_start import WarmStart
from ....agents.devices.curves import Curve, WarmStartCurve
from ....agents.game.environment import Models
from ....agents.game.outcome import Outcome
from ..population.table import KNOWN
from ..state import Component, State

if TYPE_CHECKING:
    from ...environments.calibration import Calibration

_REMEMBERED_ROUNDS = 20
_STILL_CLIMBING = 0.03
_AT_ONCE = ConvergenceRate(1.0, 1.0)
_KEPT = "model/accuracy"
"""The record of the best model that each device has had."""


class WarmStarting(Component):
    """On where `training.continues`. Models are held as arrays, and {} is the untrained one."""

    is_by_server = True

    def __init__(self, state: State) -> None:
        self.model: Models = {}
        self.last_start: Models = {}
        """The model that the last round began with, which an audit trains from."""
        self._rate: ConvergenceRate | None = None
        self._rounds = np.empty((0, 2))
        """Each recent round's gap to its plateau, times its climb, and the step that it took."""
        self._believed: Outcome | None = None
        """The last round, if it was only imagined. Its accuracies then stand for the model's."""

    @property
    def rate(self) -> ConvergenceRate:
        """The rate on ordinary samples. With no calibration, one round reaches the plateau."""
        return self._rate or _AT_ONCE

    def is_on(self, state: State) -> bool:
        return state.scenario.continues

    def local_curve(self, state: State, curve: Curve) -> Curve:
        """The curve of devices that have only the untrained model, which everyone can have."""
        if state.source.is_calibrated and not self._rate and state.population["capacity"].any():
            self._rate = _calibrated(state)
        return WarmStartCurve(curve, _accuracies(state, {})[1], self.rate.up)

    def after_refresh(self, state: State) -> None:
        """The devices stand alone with the best models that they have had."""
        curve, best = state.truth.curve, state.population.records.get(_KEPT)
        if best is not None and isinstance(curve, WarmStartCurve):
            curve = replace(curve, kept=np.fmax(curve.kept, best))
            state.truth = replace(state.truth, curve=curve).solved()

    def before_round(self, state: State) -> None:
        rate = self._rate.following(*self._rounds.T) if self._rate else _AT_ONCE
        devices, (start, for_each) = state.truth.device, _accuracies(state, self.model)
        state.belief = WarmStart(as_expectation(state.belief), rate, start, devices, for_each)
        self.before_imagined_round(state)

    def before_imagined_round(self, state: State) -> None:
        assert isinstance(state.belief, WarmStart)
        if last := self._believed:
            start, was = last.measurement.accuracy, last.game.truth.device
            own = np.broadcast_to(last.measurement.model_accuracy, len(was))
            for_each = np.interp(state.belief.devices, was, own, right=start)
            state.belief = replace(state.belief, start=start, start_as_tested=for_each)

    def equip(self, state: State) -> dict[str, Any]:
        return {"start": _as_remembered(self.model, state)}

    def after_round(self, state: State, outcome: Outcome) -> None:
        """Keep the round's model. After one that diverged, go on from the last sound one."""
        self.last_start, report = _as_remembered(self.model, state), outcome.measurement.training
        self._believed = None if report else outcome
        if report and not report.diverged:
            self.model = report.model
            self._note_step(outcome)
            if "of_devices" in self.model:
                state.population.take_records(KNOWN, {"": np.ones(len(state.population))})
        curve = state.truth.curve
        assert isinstance(curve, WarmStartCurve)
        best = np.maximum(curve.kept, outcome.settlement.accuracy)
        state.population.take_records(_KEPT, {"": best})
        self.after_refresh(state)
        state.update_reports()

    def saved(self) -> dict[str, Any]:
        if not (self.model or self._rate):
            return {}
        rate = dict(vars(self._rate)) if self._rate else {}
        return {"now": self.model, "before": self.last_start, "rate": rate, "rounds": self._rounds}

    def restore(self, saved: dict[str, Any]) -> None:
        self.model, self.last_start, self._rounds = saved["now"], saved["before"], saved["rounds"]
        self._rate = ConvergenceRate(**saved["rate"]) if saved["rate"] else None

    def _note_step(self, outcome: Outcome) -> None:
        expected = outcome.game.context.belief
        assert isinstance(expected, WarmStart)
        totals = outcome.believed_totals
        if expected.as_plain(totals)["contribution"] > 0:
            gap = (expected.plateau.accuracy(totals) - expected.start) * expected.climb(totals)
            latest = [gap, outcome.measurement.accuracy - expected.start]
            self._rounds = np.vstack([self._rounds, latest])[-_REMEMBERED_ROUNDS:]


def _as_remembered(model: Models, state: State) -> Models:
    """The model, whose algorithm knows nothing of the devices that came back as newcomers."""
    is_known = state.population.records.get(KNOWN)
    if is_known is None or not model or not np.isnan(is_known).any():
        return model
    known = state.population["device"][is_known == 1]
    return {**model, **_calibration(state).trainer.global_model(model).knowing(known).as_arrays()}


def _calibration(state: State) -> "Calibration":
    assert state.source.calibration
    return state.source.calibration


def _accuracies(state: State, model: Models) -> tuple[float, Floats]:
    """A model's accuracy on the common test, and that of each device's on its own."""
    trainer, clients = _calibration(state).trainer, state.population.client_data()
    return trainer.accuracy(trainer.marks_by(model)), trainer.accuracy_by(model, clients)


def _calibrated(state: State) -> ConvergenceRate:
    """The rate of a climb on little data, a climb on all, and a fall back to little."""
    calibration, clients = _calibration(state), state.population.client_data()
    long = calibration.trainer.settings.long_training
    watched, earlier = calibration.watched_stops, 2 * long // 3
    stops = sorted({*watched, earlier, long})
    even = calibration.even_sizes(clients.capacity)
    little, everything = even[len(even) // 3], even[-1]

    def course(sizes: list[Floats], stops: list[list[int]]) -> Floats:
        tests = calibration.course(clients.device, np.array(sizes), clients.local_steps, stops)
        return np.array([calibration.trainer.accuracy(each) for each in tests])

    low = course([little], [stops])
    high, fall = np.split(course([everything, little], [stops, watched]), [len(stops)])
    scale = calibration.trainer.test.metric.scale_at(high[-1])
    if high[-1] - high[stops.index(earlier)] > _STILL_CLIMBING * scale:
        state.warn(
            f"the model is still improving after {long} communication rounds, so devices expect "
            "too little of it; raise training.plateau_rounds"
        )
    in_rounds = np.isin(stops, watched)
    paths = (low[in_rounds], low[-1]), (high[in_rounds], high[-1]), (fall, low[-1])
    gaps = np.concatenate([plateau - path[:-1] for path, plateau in paths])
    steps = np.concatenate([np.diff(path) for path, _ in paths])
    return ConvergenceRate(0.0, 0.0).calibrated(gaps, steps)
