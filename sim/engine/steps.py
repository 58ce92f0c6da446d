"""The steps of a round that has been calibrated. None but `learn` changes what it is given."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.devices.profiles import REPORTED, Profiles
from ...agents.dynamics.turns import Turn
from ...agents.game.actions import Action, Actions
from ...agents.game.game import Game
from ...agents.game.last_terms import LastTerms, kept
from ...agents.game.mechanism import Context
from ...agents.game.outcome import Outcome
from ...agents.solvers.best_responses import BestResponses
from ...agents.solvers.stackelberg import post
from .assessment import assess, cautions, figures
from .columns import in_full
from .population.imitation import SURPLUS
from .population.table import under
from .record import Record
from .state import PLANNED, State


class Poster(Protocol):
    """Whoever posts the terms in the place of the scenario's server."""

    value: Any
    """φ_C, a function of the accuracy."""

    def post(self, context: Context, truth: Profiles, reports: Profiles) -> Game:
        """The round's game."""
        ...


def open_round(state: State, server: Poster | None = None) -> Game:
    """The game that the server posts for a calibrated state's reports. Nothing is trained."""
    context = context_of(state, server)
    if server:
        return server.post(context, state.truth, state.reports)
    return post(state.mechanism, context, state.truth, state.reports)


def context_of(state: State, server: Poster | None = None) -> Context:
    """What the server of a calibrated state knows when it posts."""
    told = {key: it for each in state.active() for key, it in each.inform(state).items()}
    last_choices = state.population["choice"].view()
    last_choices.setflags(write=False)
    return Context(
        expected_accuracy=state.belief,
        server_value=(server or state.now.server).value,
        history=list(state.history),
        last_terms=LastTerms(state.last_terms),
        last_choices=last_choices,
        devices=state.truth.device,
        streams=state.streams,
        **told,
    )


def reporting(state: State, lies: Floats) -> State:
    """The state in which the devices report these factors on their costs."""
    state = state.copy()
    state.population.take_lies(lies)
    state.update_reports()
    return state


def acting(state: State, rows: Integers, action: Action) -> State:
    """The state in which some devices have settled on an action, whose arrays go with `rows`."""
    state, acts = state.copy(), ~np.isnan(action.amount + np.zeros(rows.shape))
    population = state.population

    def written(before: Floats, values: Any) -> Floats:
        after = before.copy()
        after[rows[acts]] = np.broadcast_to(values, rows.shape)[acts]
        return after

    blank = {"amount": np.full(len(population), np.nan), "mode": np.zeros(len(population))}
    planned = under(PLANNED, population.records) or blank
    population.take_records(PLANNED, {it: written(planned[it], vars(action)[it]) for it in blank})
    for key in REPORTED:
        population.take_lies(written(population.lies(key), action.reports.get(key, np.nan)), key)
    if np.any(returning := acts & action.newcomer):
        population.forget_reputation(rows[returning])
    state.update_reports()
    return state


def choose(
    state: State,
    game: Game,
    turns: Mapping[int, Turn] | None = None,
    known: BestResponses | None = None,
) -> tuple[State, Actions]:
    """The actions that the strategies take, and the state with whatever they noted in choosing.

    `turns` and `known` are as in `Play.choose`.
    """
    state = state.copy()
    return state, state.play().choose(game, turns, known)


def advance(state: State, outcome: Outcome, record: Record | None = None) -> State:
    """The state after a round: strategies, beliefs and the server have learned from it.

    `record` is what `assess` makes of the outcome, if the caller has it already.
    """
    record = record or assess(state, outcome)
    state = state.copy()
    row = figures(state, record)
    for message in cautions(state, outcome, row):
        state.warn(message)
    learn(state, outcome)
    state.history += (in_full(row, state.columns),)
    state.last_terms = kept(outcome.game.terms)
    return state


def learn(state: State, outcome: Outcome) -> None:
    """Let strategies and components take in a round, and count it. This changes the state."""
    game, settled = outcome.game, outcome.settlement
    state.play().learn(game, outcome.choice, settled.utility, outcome.measurement.flagged)
    state.population.take_choices(outcome.choice)
    state.population.take_records(PLANNED, {})
    if state.now.imitation:
        surplus = settled.utility - game.truth.real.utility_alone
        state.population.take_records(SURPLUS, {"": surplus})
    for component in state.active():
        component.after_round(state, outcome)
    state.round += 1
