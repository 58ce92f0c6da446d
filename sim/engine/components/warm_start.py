"""The one model of a run whose training continues, and how fast it is expected to move."""

from typing import Any

import numpy as np

from ....agents.base import Floats, Totals
from ....agents.beliefs.convergence import ConvergenceRate
from ....agents.beliefs.expectation import Expectation
from ....agents.beliefs.warm_start import WarmStart
from ....agents.devices.curves import Curve, WarmStartCurve
from ....federated.global_model import GlobalModel
from ...environments.calibration import Calibration
from ...environments.round_training import as_tested
from ...environments.source import ClientData, Measurement
from ...environments.trainer import Trainer, rows_right
from ...errors import Warn
from ...scenario.sections import Training

_WATCHED_ROUNDS, _REMEMBERED_ROUNDS = 5, 20
_STILL_CLIMBING = 0.03
_AT_ONCE = ConvergenceRate(1.0, 1.0)


def watched_stops(settings: Training) -> list[int]:
    """The communication rounds at which a model's first few rounds begin and end."""
    stops = range(0, settings.long_training + 1, settings.communication_rounds)
    return list(stops[: _WATCHED_ROUNDS + 1])


class LastingModel:
    """Models are held as `Measurement.model`, and {} stands for the untrained one."""

    def __init__(self, trainer: Trainer, calibration: Calibration, warn: Warn) -> None:
        self._trainer, self._calibration, self._warn = trainer, calibration, warn
        self._now: dict[str, Any] = {}
        self._before: dict[str, Any] = {}
        """What the last round began with, which an audit trains from."""
        self._pace: ConvergenceRate | None = None
        self._rounds = np.empty((0, 2))
        """Each recent round's gap to its plateau, times its climb, and the step that it took."""

    def start(self) -> GlobalModel:
        """What the next round goes on from."""
        learner = self._trainer.learner
        if not self._now:
            return GlobalModel.untrained(learner.initial)
        return GlobalModel.from_arrays(self._now, learner.send)

    def calibrate(self, clients: ClientData) -> None:
        """Find the pace from a climb on little data, a climb on all, and a fall back to little."""
        if self._pace or not clients.capacity.any():
            return
        settings = self._trainer.settings
        long = settings.long_training
        watched, earlier = watched_stops(settings), 2 * long // 3
        stops = sorted({*watched, earlier, long})
        even = self._calibration.even_sizes(clients.capacity)
        little, everything = even[len(even) // 3], even[-1]

        low = self._course(clients, [little], [stops])
        high, fall = np.split(
            self._course(clients, [everything, little], [stops, watched]), [len(stops)]
        )
        in_rounds = np.isin(stops, watched)
        paths = (low[in_rounds], low[-1]), (high[in_rounds], high[-1]), (fall, low[-1])
        gaps = np.concatenate([plateau - path[:-1] for path, plateau in paths])
        steps = np.concatenate([np.diff(path) for path, _ in paths])
        self._pace = ConvergenceRate(0.0, 0.0).calibrated(gaps, steps)
        if high[-1] - high[stops.index(earlier)] > _STILL_CLIMBING:
            self._warn(
                f"the model is still improving after {long} communication rounds, so devices "
                "expect too little of it; raise training.plateau_rounds"
            )

    @property
    def pace(self) -> ConvergenceRate:
        """As calibrated on ordinary samples."""
        return self._pace or _AT_ONCE

    def alone(self, plateau: Curve, clients: ClientData) -> WarmStartCurve:
        """For devices that have only the untrained model, which everyone can have."""
        return WarmStartCurve(plateau, self._for_each({}, clients), self.pace.up)

    def expectation(self, plateau: Expectation, clients: ClientData) -> WarmStart:
        """With no calibration, a round is expected to reach what `plateau` says."""
        pace = self._pace.following(*self._rounds.T) if self._pace else _AT_ONCE
        start = self._trainer.accuracy(self._right(self._now))
        return WarmStart(plateau, pace, start, clients.device, self._for_each(self._now, clients))

    def advance(self, measured: Measurement, totals: Totals, expected: WarmStart) -> None:
        """Keep a round's model. After one that diverged, go on from the last sound one."""
        self._before = self._now
        if measured.diverged:
            return
        assert measured.model
        self._now = measured.model
        if expected.as_plain(totals)["contribution"] > 0:
            gap = (expected.plateau.accuracy(totals) - expected.start) * expected.climb(totals)
            latest = [gap, measured.accuracy - expected.start]
            self._rounds = np.vstack([self._rounds, latest])[-_REMEMBERED_ROUNDS:]

    def before_last_round(self) -> "LastingModel":
        """For playing that round again."""
        other = LastingModel(self._trainer, self._calibration, self._warn)
        other.restore(self.state() | {"now": self._before})
        return other

    def state(self) -> dict[str, Any]:
        """What a checkpoint needs."""
        pace = dict(vars(self._pace)) if self._pace else {}
        return {"now": self._now, "before": self._before, "pace": pace, "rounds": self._rounds}

    def restore(self, state: dict[str, Any]) -> None:
        """Go back to a checkpoint."""
        self._now, self._before, self._rounds = state["now"], state["before"], state["rounds"]
        self._pace = ConvergenceRate(**state["pace"]) if state["pace"] else None

    def _course(self, clients: ClientData, sizes: list[Floats], stops: list[list[int]]) -> Floats:
        tests = self._calibration.course(
            clients.device, np.array(sizes), clients.local_steps, stops
        )
        return np.array([self._trainer.accuracy(each) for each in tests])

    def _right(self, model: dict[str, Any]) -> np.ndarray:
        learner = self._trainer.learner
        return model["is_right"] if model else rows_right(learner, learner.initial)

    def _for_each(self, model: dict[str, Any], clients: ClientData) -> Floats:
        is_right = self._right(model)
        tested = as_tested(self._trainer, clients, is_right)
        return np.full(len(clients), self._trainer.accuracy(is_right)) if tested is None else tested
