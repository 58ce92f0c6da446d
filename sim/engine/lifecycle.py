"""Making a state: at a scenario's start, or from what a checkpoint has saved of one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..environments.fingerprints import fingerprints_in, require_same_fingerprints
from ..environments.source import NO_ACCURACY, AccuracySource
from ..errors import Warn, blame
from ..scenario.idle import idle_keys, rounding_warnings
from ..scenario.scenario import Scenario
from .aliases import has_names, with_aliases
from .checks import ask_mechanism
from .columns import Row
from .components import COMPONENTS, scenario_columns
from .events import apply_event, refresh
from .population.membership import apply_stage
from .population.table import Population
from .population.true_types import true_types
from .state import State, Warnings

_SLOW_QUEUE = 20_000


def started(scenario: Scenario, warn: Warn | None = None, cache: Path | None = None) -> State:
    """The state before round 1. Events are rehearsed, so that a bad one fails now and not midway.

    `warn` hears of warnings as they come. States with the same `cache` folder share calibration.
    """
    warnings = Warnings(warn)
    state = blank(scenario, _source_of_accuracy(scenario, warnings, cache), warnings)
    apply_event(state, scenario.stages[0])
    if scenario.size > _SLOW_QUEUE and scenario.dynamics.order != "simultaneous":
        state.warn(
            f"{scenario.size:,} devices that choose one at a time are slow; "
            "dynamics.order = 'simultaneous' is at least ten times as fast"
        )
    if scenario.curve and not state.source.curve:
        state.warn("[curve] is not used: it is for samples, and this mechanism buys updates")
    for message in (*idle_keys(scenario), *rounding_warnings(scenario)):
        state.warn(message)
    rehearsal = state.copy()
    for stage in scenario.stages[1:]:
        if stage.round > scenario.rounds:
            state.warn(too_late(stage.round))
        with blame(f"the event at round {stage.round}"):
            apply_event(rehearsal, stage)
        for message in rehearsal.warn.given:
            state.warn(message)
    state.add_columns(scenario_columns(scenario, state.population))
    return state


def blank(scenario: Scenario, source: AccuracySource, warnings: Warnings) -> State:
    """A state with all its components, and no devices."""
    state = State(scenario, source, warnings)
    state.components = tuple(kind(state) for kind in COMPONENTS)
    return state


def saved(state: State) -> dict[str, Any]:
    """A state between two rounds, without its history. All but `objects` is plain data."""
    objects = state.population.kinds.saved()
    if state.replacement is not None:
        objects["mechanism"] = [state.replacement]
    components = {type(each).__name__: each.saved() for each in state.components}
    return {
        "round": state.round,
        "last_terms": state.last_terms,
        "population": state.population.saved(),
        "source": state.source.saved(),
        "components": {name: each for name, each in components.items() if each},
        "objects": objects,
    }


def restored(
    scenario: Scenario,
    kept: dict[str, Any],
    history: Sequence[Row] = (),
    cache: Path | None = None,
) -> State:
    """The state that was `saved`. It refuses another data set or network than that one had."""
    warnings = Warnings()
    with blame(scenario.origin):
        state = blank(scenario, _source_of_accuracy(scenario, warnings, cache), warnings)
    require_same_fingerprints(fingerprints_in(kept), state.source.fingerprints)
    restore_devices(state, kept)
    state.round, state.last_terms, state.history = kept["round"], kept["last_terms"], tuple(history)
    state.source.restore(kept["source"])
    for component in state.components:
        if own := kept["components"].get(type(component).__name__):
            component.restore(own)
    earlier = state.population.copy()
    if has_names(earlier):
        state.population.keep(earlier["alias"] == 0)
    with blame(scenario.origin):
        refresh(state)
        state.add_columns(scenario_columns(scenario, state.population))
    return with_aliases(state, earlier)


def restore_devices(state: State, kept: dict[str, Any]) -> None:
    """Give a `blank` state the settings, the mechanism and the population that were `saved`."""
    state.now = state.scenario.at(kept["round"])
    state.replacement = kept["objects"].get("mechanism", [None])[0]
    state.population.restore(kept["population"])
    state.population.kinds.restore(kept["objects"])


def too_late(round_number: int) -> str:
    """The warning of an event that is never reached. Extending the run may withdraw it."""
    return f"the event at round {round_number} comes after the last round"


def check_start(scenario: Scenario) -> tuple[Population, AccuracySource]:
    """Find what would stop a scenario or its events, short of calibrating.

    Returns the devices at its start, and their data. Costs that only calibration could tell are
    stand-ins.
    """
    population, first = Population(scenario), None
    source = _source_of_accuracy(scenario, lambda message: None, None)
    for stage in scenario.stages:
        apply_stage(population, stage)
        population.take_sizes(source.deal(population.client_data()))
        if not source.curve:
            unknown = np.flatnonzero(np.isnan(population["cost"]))
            population.change(unknown, {"cost": np.ones(len(unknown))})
        truth = true_types(population, source.curve or NO_ACCURACY, stage.settings)
        ask_mechanism(stage.settings.mechanism, truth.with_cost(population.reported_cost()))
        first = first or population.saved()
    assert first
    population.restore(first)
    return population, source


def _source_of_accuracy(scenario: Scenario, warn: Warn, cache: Path | None) -> AccuracySource:
    if not scenario.training:
        return AccuracySource(scenario)
    from ..environments.training_source import TrainingSource  # which loads torch

    return TrainingSource(scenario, warn, cache)
