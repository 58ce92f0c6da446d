"""Sabotage: how devices come to foresee what noise in some uploads does to the model."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from ....agents.base import Floats, Numbers, Totals
from ....agents.beliefs.expectation import as_expectation
from ....agents.beliefs.with_sabotage import Damage, WithSabotage, exposure, sabotage_parts
from ....agents.devices.mode_table import Mode, ModeTable
from ....agents.devices.profiles import Profiles
from ....agents.devices.timing import NEUTRAL_TIMING
from ....agents.game.mechanism import Mechanism
from ....agents.game.outcome import Outcome
from ....agents.progress import tell
from ....agents.random_streams import RandomStreams
from ...scenario.scenario import Scenario
from ..columns import OWN_TESTS, Tables
from ..state import Component, State
from .calibration_trials import placed, trial_effort, trial_environment

_SHARES = (0.0, 0.25, 0.5, 1.0)
"""The part of the devices that sabotage in a trial, and at least one."""
_DRAWS, _REMEMBERED_ROUNDS = 3, 40


class Sabotage(Component):
    """On in a run in which any mode has it. Each variance is tried when it is first on offer."""

    def __init__(self, state: State) -> None:
        self._tried: Floats = np.zeros(1)
        self._trials: Floats = np.empty((0, 4))
        self._rounds: Floats = np.empty((0, 4))
        """Both hold rows as `Damage.fitted` takes them."""

    def is_on(self, state: State) -> bool:
        return state.scenario.has_sabotage

    def stacks(self, state: State) -> bool:
        return True

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        modes = (it for group in settings.devices.values() for it in group.offered_modes.values())
        return OWN_TESTS if any(mode.sabotage for mode in modes) else {}

    def before_round(self, state: State) -> None:
        if state.truth.modes.is_neutral:  # until an event brings some
            return
        training, damage = state.now.training, None
        if state.source.is_calibrated and state.truth.capacity.any():
            for variance in np.setdiff1d(state.truth.modes.table.sabotage, self._tried).tolist():
                self._trials = np.vstack([self._trials, *_trials(state, variance)])
                self._tried = np.append(self._tried, variance)
            damage = Damage(state.source.guessing)
            if len(self._trials):
                damage = damage.fitted(np.vstack([self._trials, self._rounds]))
        can_clean = not (training and training.has_own_step)
        state.belief = WithSabotage(as_expectation(state.belief), damage, can_clean)

    def after_round(self, state: State, outcome: Outcome) -> None:
        belief, measured = outcome.game.context.belief, outcome.measurement
        if not (isinstance(belief, WithSabotage) and measured.training) or measured.diverged:
            return
        totals = belief.totals_of(outcome.game.truth, outcome.counted)
        if (row := _row(totals, belief.clean.accuracy(totals), measured.accuracy))[0] > 0:
            self._rounds = np.vstack([self._rounds, row])[-_REMEMBERED_ROUNDS:]

    def saved(self) -> dict[str, Any]:
        kept = {"tried": self._tried, "trials": self._trials, "rounds": self._rounds}
        return kept if len(self._trials) else {}

    def restore(self, saved: dict[str, Any]) -> None:
        self._tried, self._trials, self._rounds = saved["tried"], saved["trials"], saved["rounds"]


def _trials(state: State, variance: float) -> Iterator[Floats]:
    """All give their capacity, with and without some saboteurs, on the same luck."""
    truth, able = state.truth, np.flatnonzero(state.truth.capacity > 0)
    table = ModeTable.as_stated([("", Mode()), ("", Mode(sabotage=variance))])
    modes, plain = replace(truth.modes, table=table, twin=np.zeros(2, dtype=np.int64)), {}

    def trained(devices: Profiles, streams: RandomStreams) -> float:
        effort = trial_effort(state, replace(devices, timing=NEUTRAL_TIMING), 1.0)
        return float(trial_environment(state, streams).measure(effort).accuracy)

    for draw, share in product(range(_DRAWS), _SHARES):
        tell(f"a trial of sabotage with the variance {variance:g}")
        streams = RandomStreams(state.streams.key(f"trial {draw} of sabotage"))
        places, order = 0 * truth.row, np.argsort(streams.uniform("who", truth.device[able]))
        if draw not in plain:
            plain[draw] = trained(placed(truth, modes, places.copy()), streams)
        places[able[order[: max(round(share * len(able)), 1)]]] = 1
        devices = placed(truth.with_deadline(np.inf), modes, places)
        totals = {name: it.sum() for name, it in sabotage_parts(devices, truth.capacity).items()}
        yield _row(totals, plain[draw], trained(devices, streams))


def _row(totals: Totals, plain: Numbers, measured: Numbers) -> Floats:
    return np.array([*exposure(totals), plain, measured], dtype=np.float64)
