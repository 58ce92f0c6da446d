"""The privacy that devices spend, and the ledger of what their data has spent so far."""

from typing import Any

import numpy as np

from ....agents.base import Floats
from ....agents.devices.privacy import epsilon_of
from ....agents.game.mechanism import Mechanism
from ....agents.game.outcome import Outcome
from ...scenario.scenario import Scenario
from ..columns import NUMBER, Tables
from ..record import ByDevice
from ..state import Component, State

_RECORD = "privacy/"


class Privacy(Component):
    """On in a run in which any mode has a `rho`. A round before that added no noise.

    With training the ledger goes by sample, so that an owner that comes back, or a newcomer that
    is dealt a leaver's samples, goes on from what they have spent. On a curve it goes by device.
    """

    def __init__(self, state: State) -> None:
        self._by_sample: Floats = np.zeros(0)
        """ρ for each training sample, or empty before the first entry."""

    def is_on(self, state: State) -> bool:
        return state.scenario.has_privacy

    def stacks(self, state: State) -> bool:
        return True

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        return {"agents": {"rho": NUMBER, "epsilon": NUMBER}} if settings.has_privacy else {}

    def by_device(self, state: State, outcome: Outcome) -> ByDevice:
        spent = self._after(state, outcome)
        if state.source.calibration:
            spent = np.array([spent[share].max(initial=0) for share in _shares(state)])
        return {"rho": _spent(outcome), "epsilon": epsilon_of(spent)}

    def after_round(self, state: State, outcome: Outcome) -> None:
        if state.truth.market is not None:  # only the log reads the ledger, and a stack has none
            return
        if state.source.calibration:
            self._by_sample = self._after(state, outcome)
        else:
            state.population.take_records(_RECORD, {"": self._after(state, outcome)})

    def saved(self) -> dict[str, Any]:
        return {"spent": self._by_sample} if len(self._by_sample) else {}

    def restore(self, saved: dict[str, Any]) -> None:
        self._by_sample = saved["spent"]

    def _after(self, state: State, outcome: Outcome) -> Floats:
        """The ledger with this round in it."""
        rho, collected, devices = _spent(outcome), outcome.effort.trained_on, state.truth.device
        if not state.source.calibration:
            uncounted = np.where(devices < state.first_newcomer, np.inf, 0.0)
            before = state.population.records.get(_RECORD, uncounted)
            if names := state.truth.names:  # each copy gives the same samples away again
                rho = np.where(names.copies, state.truth.members.sum(rho), rho)
            return np.where(np.isnan(before), 0.0, before) + rho
        trainer, spent = state.source.calibration.trainer, self._by_sample.copy()
        if not len(spent):
            spent = np.full(len(trainer.labels), np.inf if state.round else 0.0)
        for share, count, own in zip(_shares(state), collected, rho, strict=True):
            spent[share[: int(count)]] += own
        return spent


def _shares(state: State) -> list[np.ndarray]:
    """Each device's samples."""
    assert state.source.calibration
    held, truth = state.source.calibration.trainer.shares, state.truth
    held = truth.names.shares(truth.device, held) if truth.names else held
    return [held[each] for each in truth.device.tolist()]


def _spent(outcome: Outcome) -> Floats:
    return np.where(outcome.effort.trained_on > 0, outcome.game.truth.rho, 0.0)
