"""Detectors: who is flagged, and what devices have learned of the chance of a flag."""

import json
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from ....agents.base import Booleans, Floats
from ....agents.beliefs.detection import FlagRecord
from ....agents.devices.mode_table import TrainingVariant
from ....agents.devices.modes import Modes
from ....agents.devices.participation import Participation
from ....agents.devices.profiles import Profiles
from ....agents.game.mechanism import Mechanism
from ....agents.game.outcome import Outcome
from ....agents.random_streams import RandomStreams
from ...scenario.documents import as_written
from ...scenario.families import DETECTOR, SANCTIONS
from ...scenario.scenario import Scenario
from ..columns import DETECTION, NUMBER, Tables
from ..record import ByDevice
from ..state import Component, State
from .calibration_trials import is_variant, placed, some_in_variant, trial_effort, trial_environment

_TRIALS = (1.0, 1.0, 0.5, 1.0, 0.5, 1.0, 0.5, 1.0)
"""The part of its capacity that every device claims in each."""
_ENOUGH_UPLOADS = 32


class Detection(Component):
    """Where flags are foreseen, a variant of training is calibrated when it is first on offer."""

    is_by_server = True

    def __init__(self, state: State) -> None:
        self.records: dict[str, FlagRecord] = {}
        """By detector and variant of training."""

    def is_on(self, state: State) -> bool:
        return state.now.detector is not None

    def stacks(self, state: State) -> bool:
        """With a cohort, the foreseen chance of a flag goes by who took part in the last round."""
        now = state.now
        return now.fine is None or not (now.screening and now.server.cohort)

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        foreseen = {} if settings.fine is None else {"flag_chance": NUMBER}
        return {"agents": DETECTION | foreseen} if settings.detector else {}

    def before_round(self, state: State) -> None:
        if state.now.fine is None:
            return
        modes = state.truth.modes
        modes = replace(modes, table=replace(modes.table, flag_chance=self._chances(state)))
        state.truth = replace(state.truth, modes=_with_absences(state, modes))

    def inform(self, state: State) -> dict[str, Any]:
        return {"fine": state.now.fine}

    def equip(self, state: State) -> dict[str, Any]:
        if state.now.screening:
            return {"detector": state.now.screening}
        return {"spot_check": state.now.detector.chance}

    def by_device(self, state: State, outcome: Outcome) -> ByDevice:
        if state.now.fine is None:
            return {}
        return {"flag_chance": outcome.game.truth.flag_chance * (outcome.effort.received > 0)}

    def after_round(self, state: State, outcome: Outcome) -> None:
        """Add the round's verdicts to the records. Those of all the variants on offer fade."""
        modes, measured = outcome.game.truth.modes, outcome.measurement
        if not (state.now.screening and state.now.fine is not None and measured.training):
            return
        screened = (outcome.effort.received > 0) & measured.screened
        for variant in dict.fromkeys(modes.table.variants()):
            seen = screened & is_variant(modes, variant)[modes.places]
            if record := self.records.get(key := _key(state, variant)):
                self.records[key] = record.after(int(measured.flagged[seen].sum()), int(seen.sum()))

    def saved(self) -> dict[str, Any]:
        return {key: list(astuple(each)) for key, each in self.records.items()}

    def restore(self, saved: dict[str, Any]) -> None:
        self.records = {key: FlagRecord(*each) for key, each in saved.items()}

    def _chances(self, state: State) -> Floats:
        """The chance of a flag for each mode in the table."""
        table = state.truth.modes.table
        if not state.truth.capacity.any():
            return np.zeros(len(table.name))
        if not state.now.screening:
            return np.where(table.forges, state.now.detector.chance, 0.0)
        keys = {variant: _key(state, variant) for variant in table.variants()}
        for variant, key in keys.items():
            if key not in self.records:
                self.records[key] = FlagRecord(_flag_rate(state, variant))
        return np.array([self.records[keys[variant]].chance for variant in table.variants()])


def _with_absences(state: State, modes: Modes) -> Modes:
    """A detector cannot flag a device that is away. A cohort is taken to be drawn as last time."""
    now, population = state.now, state.population
    if not (now.screening and now.training):
        return modes
    as_before = replace(state.truth, modes=modes).in_modes(population.last_modes())
    part = np.max(Participation.of(as_before, np.maximum(population["choice"], 0)).asked_part())
    watched = min(now.screening.rounds, now.training.communication_rounds)
    return replace(modes, watched=watched, asked_part=float(part))


def _flag_rate(state: State, variant: TrainingVariant) -> float:
    """How often the detector flags a few devices that train this way, among honest ones."""
    modes, flagged, seen = state.truth.modes, 0, 0
    watching = {"detector": state.now.screening, "until_verdict": True}
    for number, part in enumerate(_TRIALS):
        streams = RandomStreams(state.streams.key(f"trial {number} of the detector"))
        places = some_in_variant(state.truth, modes, variant, streams)
        tried = (state.truth.capacity > 0) & is_variant(modes, variant)[places]
        devices = _always_there(placed(state.truth, modes, places), tried, variant)
        environment = trial_environment(state, streams, start=state.environment().start, **watching)
        measured = environment.measure(trial_effort(state, devices, part))
        watched = tried & measured.screened
        flagged, seen = flagged + measured.flagged[watched].sum(), seen + watched.sum()
        if seen >= _ENOUGH_UPLOADS and number >= 2:
            break
    return float(flagged / max(seen, 1))


def _always_there(devices: Profiles, tried: Booleans, variant: TrainingVariant) -> Profiles:
    """A trial learns nothing from devices that are late, or from the absence of the `tried`."""
    modes = devices.modes
    table = replace(
        modes.table, chance=np.where(is_variant(modes, variant), 1.0, modes.table.chance)
    )
    timing = replace(devices.timing, availability=np.where(tried, 1.0, devices.availability))
    return replace(devices, modes=replace(modes, table=table), timing=timing.under(np.inf))


def _key(state: State, variant: TrainingVariant) -> str:
    """Another detector has records of its own. Another fine does not."""
    table = as_written(DETECTOR.table(state.now.detector))
    return json.dumps(
        [variant.key, {key: table[key] for key in sorted(table.keys() - set(SANCTIONS))}]
    )
