"""Modes: the table that devices choose from, and what each is believed to do to accuracy."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ....agents.beliefs.expectation import as_expectation
from ....agents.beliefs.with_modes import WithModes
from ....agents.game.mechanism import Mechanism
from ....agents.game.outcome import Outcome
from ...environments.mode_effects import ModeEffects, Setting
from ...scenario.scenario import Scenario
from ..columns import TEXT, Tables
from ..population.modes import modes_of
from ..record import ByDevice
from ..state import Component, State
from .calibration_trials import named_forgeries
from .warm_start import WarmStarting

_RESERVED = {"mode", "rho", "epsilon", "flag_chance"}


class DeviceModes(Component):
    """On in a run that ever has modes, foreseen flags or own models.

    The table holds the flags' chances too, and the forgeries on which an own model depends.
    """

    def __init__(self, state: State) -> None:
        calibration = state.source.calibration if state.source.is_calibrated else None
        self.effects = ModeEffects(calibration) if calibration else None
        fines = (each.fine for each in state.scenario.every_server)
        self._is_on = bool(state.scenario.all_modes) or any(each is not None for each in fines)
        self._is_on |= state.scenario.has_own_models

    def is_on(self, state: State) -> bool:
        return self._is_on

    def stacks(self, state: State) -> bool:
        return True

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        return {"agents": {"mode": TEXT}} if settings.has_modes else {}

    def check(self, state: State) -> None:
        taken = _RESERVED.intersection(state.mechanism.first_memory())
        if taken and self.is_on(state):
            raise ValueError(
                f"mechanism: cannot remember {min(taken)}, which is a column of the modes"
            )

    def before_round(self, state: State) -> None:
        names, forgeries = named_forgeries(state)
        modes = modes_of(state.population, state.now, names)
        state.truth = truth = replace(state.truth, modes=modes)
        if modes.is_neutral:  # until an event brings some
            return
        plain, guessing = as_expectation(state.belief), state.source.guessing
        state.belief = WithModes(
            plain, guessing, state.scenario.continues, worth_only=not (self.effects or guessing)
        )
        if self.effects:
            rate = state.component(WarmStarting).rate.up if state.scenario.continues else None
            clients = state.population.client_data()
            setting = Setting(clients, truth, WithModes(plain, guessing), forgeries, rate)
            state.truth = replace(truth, modes=replace(modes, table=self.effects.table(setting)))

    def by_device(self, state: State, outcome: Outcome) -> ByDevice:
        if not state.scenario.all_modes:
            return {}
        modes = outcome.game.truth.modes
        names, place = np.unique(np.append("", modes.table.name), return_inverse=True)
        own = np.where(outcome.choice >= 0, place[1 + modes.places], 0)
        return {"mode": pa.DictionaryArray.from_arrays(own, names.tolist())}

    def after_round(self, state: State, outcome: Outcome) -> None:
        game, measured = outcome.game, outcome.measurement
        state.population.take_modes(game.mode)
        if self.effects and measured.training and not measured.diverged:
            self.effects.learn(game.context.belief, game.truth, outcome.counted, measured.accuracy)

    def saved(self) -> dict[str, Any]:
        return self.effects.saved() if self.effects else {}

    def restore(self, saved: dict[str, Any]) -> None:
        assert self.effects
        self.effects.restore(saved)
