"""Making a state: at a scenario's start, or from what a checkpoint has saved of one."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..environments.fingerprints import fingerprints_in, require_same_fingerprints
from ..environments.source import NO_ACCURACY, AccuracySource
from ..errors import Warn, blame
from ..scenario.coherence import at_server
from ..scenario.idle import idle_keys, rounding_warnings
from ..scenario.idle_competition import reopened_without
from ..scenario.scenario import Scenario
from .aliases import has_names, with_aliases
from .checks import ask_mechanism
from .columns import Row, in_full
from .components import COMPONENTS, scenario_columns
from .events import apply_event, refresh
from .population.membership import apply_stage
from .population.table import Population
from .population.true_types import true_types
from .state import Component, Desk, State, Warnings

_SLOW_QUEUE, _SLOW_AMONG_SERVERS = 20_000, 2_000


def started(scenario: Scenario, warn: Warn | None = None, cache: Path | None = None) -> State:
    """The state before round 1. Events are rehearsed, so that a bad one fails now and not midway.

    `warn` hears of warnings as they come. States with the same `cache` folder share calibration.
    """
    warnings = Warnings(warn)
    state = blank(scenario, _source_of_accuracy(scenario, warnings, cache), warnings)
    apply_event(state, scenario.stages[0])
    slow = _SLOW_AMONG_SERVERS if scenario.servers else _SLOW_QUEUE
    if scenario.size > slow and scenario.dynamics.order != "simultaneous":
        state.warn(
            f"{scenario.size:,} devices that choose one at a time are slow; "
            "dynamics.order = 'simultaneous' is at least ten times as fast"
        )
    if scenario.curve and not state.source.curve:
        state.warn("[curve] is not used: it is for samples, and this mechanism buys updates")
    for message in (
        *idle_keys(scenario),
        *rounding_warnings(scenario),
        *reopened_without(scenario),
    ):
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
    owners = state.desks.values() or [state]
    if replacements := [each.replacement for each in owners if each.replacement is not None]:
        objects["mechanism"] = replacements
    desks = {
        name: {
            "opened": desk.opened,
            "is_replaced": desk.replacement is not None,
            "last_terms": desk.last_terms,
            "components": _saved_parts(desk.components.values()),
        }
        for name, desk in state.desks.items()
    }
    return {
        "round": state.round,
        "last_terms": state.last_terms,
        "population": state.population.saved(),
        "source": state.source.saved(),
        "components": _saved_parts(state.components),
        "objects": objects,
    } | ({"servers": desks} if desks else {})


def _saved_parts(components: Iterable[Component]) -> dict[str, Any]:
    return {type(each).__name__: own for each in components if (own := each.saved())}


def _restore_parts(components: Iterable[Component], kept: dict[str, Any]) -> None:
    for component in components:
        if own := kept.get(type(component).__name__):
            component.restore(own)


def restored(
    scenario: Scenario,
    kept: dict[str, Any],
    history: Sequence[Row] = (),
    cache: Path | None = None,
    server_rows: Sequence[Row] = (),
) -> State:
    """The state that was `saved`. It refuses another data set or network than that one had.

    `history` and `server_rows` are the rows of `rounds` and of `servers`.
    """
    warnings = Warnings()
    with blame(scenario.origin):
        state = blank(scenario, _source_of_accuracy(scenario, warnings, cache), warnings)
    require_same_fingerprints(fingerprints_in(kept), state.source.fingerprints)
    restore_devices(state, kept)
    state.round, state.last_terms, state.history = kept["round"], kept["last_terms"], tuple(history)
    state.source.restore(kept["source"])
    _restore_parts(state.components, kept["components"])
    for name, desk in state.desks.items():
        _restore_parts(desk.components.values(), kept["servers"][name]["components"])
    earlier = state.population.copy()
    if has_names(earlier):
        state.population.keep(earlier["alias"] == 0)
    with blame(scenario.origin):
        refresh(state)
        state.add_columns(scenario_columns(scenario, state.population))
    give_histories(state, server_rows)
    return with_aliases(state, earlier)


def give_histories(state: State, rows: Sequence[Row]) -> None:
    """Give each named server its rows of `servers`, since it opened and up to the state's round."""
    for name, desk in state.desks.items():
        own = (
            it for it in rows if it["server"] == name and desk.opened <= it["round"] <= state.round
        )
        known = ({key: it for key, it in row.items() if it is not None and it == it} for row in own)
        desk.history = tuple(in_full(row, state.columns, "servers") for row in known)


def restore_devices(state: State, kept: dict[str, Any]) -> None:
    """Give a `blank` state the settings, the mechanism and the population that were `saved`."""
    state.now = state.scenario.at(kept["round"])
    replacements = iter(kept["objects"].get("mechanism", ()))
    for name in state.now.servers or ():
        own = kept["servers"][name]
        state.desks[name] = desk = Desk(state.components, own["opened"])
        desk.last_terms = own["last_terms"]
        desk.replacement = next(replacements) if own["is_replaced"] else None
    state.replacement = next(replacements, None)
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
        for name, own in stage.settings.by_server.items():
            with at_server(name):
                ask_mechanism(own.mechanism, truth.with_cost(population.reported_cost()))
        first = first or population.saved()
    assert first
    population.restore(first)
    return population, source


def _source_of_accuracy(scenario: Scenario, warn: Warn, cache: Path | None) -> AccuracySource:
    if not scenario.training:
        return AccuracySource(scenario)
    from ..environments.training_source import TrainingSource  # which loads torch

    return TrainingSource(scenario, warn, cache)
