"""What changes a market before a round: imitation, events, Python and turnover.

Each function changes the state that it is given.
"""

from collections.abc import Sequence

import numpy as np

from ...agents.base import Integers
from ...agents.devices.curves import Curve
from ...agents.devices.profiles import Profiles
from ...agents.random_streams import RandomStreams
from ..errors import blame
from ..scenario.scenario import Stage
from .checks import check_market, possible_strategies
from .population.changes import Changes
from .population.imitation import spread_strategies
from .population.membership import (
    apply_stage,
    apply_to_single_devices,
    renumbered_modes,
    turn_over,
)
from .population.servers import send_away
from .population.true_types import allowing_targets, fit_costs, true_types
from .state import Desk, State


def imitate(state: State) -> None:
    """Let devices copy each other's strategies, by how they did in the last round."""
    if state.now.imitation and state.round:
        so_far = (stage for stage in state.scenario.stages if stage.round <= state.round)
        nodes = max(stage.settings.size for stage in so_far)
        streams = RandomStreams(state.scenario.seed, state.round)
        spread_strategies(state.population, state.now, nodes, streams)
        state.update_reports()


def apply_event(state: State, stage: Stage) -> None:
    """Bring the settings and the devices into line with a stage of the scenario."""
    _enter(state, stage)
    _open_and_close(state, stage)
    for own in state.at_each_server():
        if stage.sets_mechanism(own.server) and own.replacement is not None:
            state.warn(
                f"the event at round {stage.round} replaces the mechanism that was set from "
                "Python, with all its parameters"
            )
            own.replacement = None
    check_market(state)


def apply_changes(state: State, changes: Changes) -> None:
    """Treat changes from Python like an event of the coming round."""
    population = state.population
    for name, mechanism in changes.mechanisms.items():
        if name in state.now.by_server:
            state.desks.get(name, state).replacement = mechanism
        else:
            state.warn(f"the mechanism that was set for {name} has no effect: that server closed")
    with blame("after the changes made from Python"):
        if changes.settings or changes.leaving:
            changes.apply(population)
            population.forget_choices(state.first_newcomer)
            refresh(state, exact_optima=changes.rows(population, "local_optimum"))
        if changes:
            check_market(state)


def apply_turnover(state: State, stages: Sequence[Stage]) -> None:
    """Let devices leave and enter, from round 2 on.

    Those that enter get what the round's `stages` set for their numbers.
    """
    population, numbers = state.population, state.population["device"]
    awaited = {it for each in stages for it in each.changed_devices if it not in numbers}
    if state.round and turn_over(population, state.now, state.streams):
        if not (admitted := state.source.admits(population.client_data())).all():
            state.warn("some newcomers were turned away, because the data set had run out")
            population.keep(admitted)
        for stage in stages:
            apply_to_single_devices(population, stage, among=awaited)
        refresh(state)
        check_market(state)
    for number in sorted(awaited):
        if number not in population["device"]:
            state.warn(f"device.{number} has no effect in round {state.round + 1}: it is not there")


def refresh(state: State, exact_optima: Integers | None = None) -> None:
    """Work out all that follows from the population's columns.

    The rows in `exact_optima` must have the local optimum that they state, even in a group that
    would draw an impossible one again.
    """
    population = state.population
    if not len(population):
        raise ValueError("devices: none is left in the market")
    population.take_sizes(state.source.deal(population.client_data()))
    has_fakers = any(each.forges() for each in possible_strategies(state))
    alone = _standing_alone(state, exact_optima)
    state.truth = state.source.calibrated(population.client_data(), alone, has_fakers)
    for component in state.active():
        component.after_refresh(state)
    for desk in state.desks.values():
        desk.modes = None
    state.update_reports()
    from_optimum = state.now.dynamics.start == "local_optimum"
    population.start_choices(state.truth.local_optimum * from_optimum)


def _enter(state: State, stage: Stage) -> None:
    before, state.now = state.now, stage.settings
    resets_clock = "server" in stage.changes and (before.keeps_time or state.now.keeps_time)
    if stage.round > 1 and not stage.changes.keys() & {"devices", "device"} and not resets_clock:
        if "imitation" in stage.changes:  # a mutation may now bring fakers
            refresh(state)
        return
    apply_stage(state.population, stage)
    _set_single_devices(state, stage)
    for name in renumbered_modes(before, stage):
        state.population.forget_modes(state.population.rows_of(name))
    if stage.round == 1:  # nothing has been played, so the start follows the event
        state.population.forget_choices()
    refresh(state)


def _open_and_close(state: State, stage: Stage) -> None:
    """A server that opens, even again, has no past and no members."""
    named, were = state.now.servers or {}, state.desks
    for name in were.keys() - named.keys():
        send_away(state.population, state.scenario, name)
    state.desks = {name: were.get(name) or Desk(state.components, stage.round) for name in named}


def _set_single_devices(state: State, stage: Stage) -> None:
    """Turnover decides who is there only in play, so a rehearsal cannot tell."""
    so_far = (it for it in state.scenario.stages if it.round <= stage.round)
    has_turnover = stage.round > 1 and any(it.settings.turnover for it in so_far)
    absent = apply_to_single_devices(state.population, stage, among=stage.changed_devices)
    if absent and not has_turnover:
        raise ValueError(f"device.{absent[0]}: the market has no real member of that number")


def _standing_alone(state: State, exact_optima: Integers | None) -> Profiles:
    """The devices by themselves. A cost that is derived follows the curve as it ends up."""
    population = state.population
    unpriced = np.flatnonzero(np.isnan(population["cost"]))

    def solved(curve: Curve) -> Profiles:
        for component in state.active():
            curve = component.local_curve(state, curve)
        curve = allowing_targets(population, curve)
        if len(unpriced):
            population.change(unpriced, {"cost": np.full(len(unpriced), np.nan)})
        if exact_optima is not None and len(exact_optima):
            fit_costs(population, curve, exact_optima)
        return true_types(population, curve, state.now)

    return state.source.standing_alone(population.client_data(), solved)
