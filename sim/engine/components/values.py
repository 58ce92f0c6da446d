"""Values: measuring what uploads are worth, and how devices foresee that."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ....agents.base import Booleans, Floats
from ....agents.beliefs.expectation import Expectation, as_expectation
from ....agents.beliefs.value_record import (
    ValueRecord,
    ValueRecords,
    ValueScale,
    believed_values,
    surprises,
)
from ....agents.beliefs.values import ValueForecast
from ....agents.devices.mode_table import TrainingVariant
from ....agents.devices.profiles import Profiles
from ....agents.devices.timing import NEUTRAL_TIMING
from ....agents.game.mechanism import Mechanism
from ....agents.game.options import STAY_OUT
from ....agents.game.outcome import Outcome
from ....agents.random_streams import RandomStreams
from ...scenario.coherence import check_valuation
from ...scenario.scenario import Scenario
from ..columns import VALUES, Tables
from ..population.table import PRIOR_VALUE, VALUE_RECORD, Population, under
from ..record import ByDevice
from ..state import Component, State
from .calibration_trials import is_variant, placed, some_in_variant, trial_effort, trial_environment

_TRIALS = (0.5, 1.0)
"""The part of its capacity that every device claims in each."""
_DATA = ("capacity", "quality", "right_labels", "local_steps")
"""All are measured again when one of these changes for any device."""


class Values(Component):
    """On while the scenario has a valuation, or the mechanism needs values."""

    is_by_server = True

    def __init__(self, state: State) -> None:
        self.scale = ValueScale()
        self.forecast: ValueForecast | None = None
        """What devices expect in the coming round."""

    def is_on(self, state: State) -> bool:
        return state.now.has_values(state.mechanism)

    def stacks(self, state: State) -> bool:
        return True

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        return {"agents": VALUES} if settings.has_values(mechanism) else {}

    def check(self, state: State) -> None:
        check_valuation(state.now, state.mechanism)

    def before_round(self, state: State) -> None:
        population, truth, belief = state.population, state.truth, as_expectation(state.belief)
        if state.valuation != state.last_valuation:  # whose numbers say little of this one's
            self.scale = ValueScale()
            for prefix in VALUE_RECORD, PRIOR_VALUE:
                population.take_records(prefix, {})
        if state.valuation and state.source.resource.is_data and truth.capacity.any():
            self.scale = _calibrate(state, belief, self.scale)
        records = _records(population, truth.modes.table.variants())
        last = truth.in_modes(population.last_modes())
        self.forecast = records.forecast(self.scale, belief, last, population["choice"])

    def before_imagined_round(self, state: State) -> None:
        assert self.forecast
        last, choice = (
            state.truth.in_modes(state.population.last_modes()),
            state.population["choice"],
        )
        self.forecast = self.forecast.counted(as_expectation(state.belief), last, choice)

    def after_naming(self, state: State) -> None:
        assert self.forecast and state.truth.names
        rows = self.forecast.devices.searchsorted(state.truth.names.member)
        own = {
            "correction": self.forecast.correction[:, rows],
            "counts": self.forecast.counts[rows],
        }
        self.forecast = replace(self.forecast, devices=state.truth.device, **own)

    def inform(self, state: State) -> dict[str, Any]:
        return {"values": self.forecast}

    def equip(self, state: State) -> dict[str, Any]:
        return {"has_values": True, "valuation": state.valuation}

    def by_device(self, state: State, outcome: Outcome) -> ByDevice:
        return {
            "value": outcome.measurement.value,
            "value_error": outcome.measurement.value_error,
            "expected_value": outcome.game.expected_values(outcome.choice),
        }

    def after_round(self, state: State, outcome: Outcome) -> None:
        """Take in the round's values. Those of the flagged were cut short, and so tell nothing."""
        measured, truth = outcome.measurement, outcome.game.truth
        if measured.value is None or not measured.training or measured.diverged:
            return
        counted = truth.received(outcome.counted)
        believed = believed_values(outcome.game.context.belief, truth, counted)
        values = np.where(counted > 0, measured.value, 0.0)
        if (counted > 0).any():
            self.scale = self.scale.after(believed, values)
        records = _records(state.population, truth.modes.table.variants())
        by_share = not (state.now.training and state.now.training.has_own_step)
        _keep(
            state.population, records.after(believed, values, counted.clip(min=0), truth, by_share)
        )

    def saved(self) -> dict[str, Any]:
        return dict(vars(self.scale))

    def restore(self, saved: dict[str, Any]) -> None:
        self.scale = ValueScale(**saved)


def _records(population: Population, variants: Iterable[TrainingVariant]) -> ValueRecords:
    """How each device's values have differed from the believed ones, by variant of training."""

    def column(name: str) -> Floats:
        return np.nan_to_num(population.records.get(name, np.zeros(len(population))))

    return ValueRecords(
        {
            variant.key: ValueRecord(
                prior=column(PRIOR_VALUE + variant.key),
                surprise=column(f"{VALUE_RECORD}surprise/{variant.key}"),
                seen=column(f"{VALUE_RECORD}seen/{variant.key}"),
            )
            for variant in variants
        }
    )


def _keep(population: Population, records: ValueRecords) -> None:
    """Store the records. A variant takes no room until it has been measured in a round."""
    used = {key: each for key, each in records.by_variant.items() if each.seen.any()}
    kept = {f"surprise/{key}": each.surprise for key, each in used.items()}
    population.take_records(
        VALUE_RECORD, kept | {f"seen/{key}": it.seen for key, it in used.items()}
    )


def _calibrate(state: State, belief: Expectation, scale: ValueScale) -> ValueScale:
    """Give each device its prior in each variant: its own surprise, and the variant's beside it.

    Its own is reckoned anew in each round, so that a refitted belief does not move its value.
    Returns the scale, which the trials set if nothing has been measured yet.
    """
    population, truth = state.population, state.truth
    kept, unknown = under(PRIOR_VALUE, population.records), np.full(len(population), np.nan)
    data = {key: np.nan_to_num(population[key], nan=-1) for key in _DATA}
    is_new = any((kept.get(key, unknown) != each).any() for key, each in data.items())
    honest = placed(truth, truth.modes, truth.modes.twin[truth.modes.entry[0]])
    has_scale, found = bool(scale.believed), []
    for number, part in enumerate(_TRIALS):
        believed, claimed = _believed(belief, honest, part)
        name = f"trial {number}"
        data[name] = _measured(state, honest, number) if is_new else kept[name]
        found.append(surprises(believed, data[name], claimed))
        if not has_scale:
            scale = scale.after(believed, data[name])
    for variant in dict.fromkeys(truth.modes.table.variants()):
        inherited, name = (
            np.mean(found, axis=0) * (0 if variant.forgery else variant.care),
            f"of {variant.key}",
        )
        known = kept.get(name, unknown)[np.isfinite(kept.get(name, unknown))]
        extra = known[0] if len(known) else _of_variant(state, belief, variant, inherited)
        data |= {name: np.full(len(population), extra), variant.key: inherited + extra}
    population.take_records(PRIOR_VALUE, data)
    return scale


def _of_variant(
    state: State, belief: Expectation, variant: TrainingVariant, inherited: Floats
) -> float:
    """The mean surprise of a few devices that train this way, beyond what they have `inherited`."""
    truth, modes, found = state.truth, state.truth.modes, []
    if is_variant(modes, variant)[modes.twin[modes.entry[0]]].all():
        return 0.0
    for number, part in enumerate(_TRIALS):
        places = some_in_variant(truth, modes, variant, _streams_of(state, number))
        devices = placed(truth, modes, places)
        believed, claimed = _believed(belief, devices, part)
        tried: Booleans = is_variant(modes, variant)[places] & (claimed > 0)
        others = ~tried if believed[~tried].any() else True
        measured = _measured(state, devices, number)
        found += (surprises(believed, measured, claimed, others) - inherited)[tried].tolist()
    return float(np.mean(found))


def _believed(belief: Expectation, devices: Profiles, part: float) -> tuple[Floats, Floats]:
    """The believed values and the claims of a trial, in which none is late."""
    claimed = np.ceil(part * devices.capacity)
    choice = np.where(claimed > 0, claimed, STAY_OUT)
    return believed_values(belief, devices.with_deadline(np.inf), choice), claimed


def _measured(state: State, devices: Profiles, number: int) -> Floats:
    """The values in a trial that starts from the initial weights, and in which all are there."""
    fields = {"has_values": True, "valuation": state.valuation}
    start = {} if state.scenario.continues else None
    environment = trial_environment(state, _streams_of(state, number), start=start, **fields)
    table = replace(devices.modes.table, chance=np.ones(len(devices.modes.twin)))
    punctual = replace(devices, modes=replace(devices.modes, table=table), timing=NEUTRAL_TIMING)
    assert state.source.calibration
    return state.source.calibration.values(
        environment, trial_effort(state, punctual, _TRIALS[number])
    )


def _streams_of(state: State, number: int) -> RandomStreams:
    return RandomStreams(state.streams.key(f"trial {number} of values"))
