"""The steps of a round that has been calibrated. None but `learn` changes what it is given."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from ...agents.base import Floats, Integers
from ...agents.competition.competition import Competition
from ...agents.competition.either import AnyGame, AnyOutcome
from ...agents.competition.outcome import CompetitionOutcome
from ...agents.competition.play import CompetingPlay
from ...agents.competition.posting import post_all
from ...agents.devices.profiles import REPORTED, Profiles
from ...agents.dynamics.turns import Turn
from ...agents.game.actions import Action, Actions, server_names
from ...agents.game.game import Game
from ...agents.game.last_terms import LastTerms, kept
from ...agents.game.mechanism import Context
from ...agents.solvers.best_responses import BestResponses
from ...agents.solvers.stackelberg import post
from .assessment import assess, cautions, figures
from .columns import Row, in_full
from .competition import assess_competition, rows_of
from .population.imitation import SURPLUS
from .population.servers import take_places
from .population.table import under
from .record import AnyRecord
from .state import PLANNED, State


class Poster(Protocol):
    """Whoever posts the terms in the place of the scenario's server."""

    value: Any
    """φ_C, a function of the accuracy."""

    def post(self, context: Context, truth: Profiles, reports: Profiles) -> Game:
        """The round's game."""
        ...


Posters = Mapping[str, Poster]
"""By server."""


def open_round(state: State, posters: Posters | None = None) -> AnyGame:
    """The game that the servers post for a calibrated state's reports. Nothing is trained."""
    posters = posters or {}
    if state.scenario.is_competition:
        drafts = {
            name: Game(
                own.mechanism, context_of(own, posters.get(name)), {}, own.truth, own.reports
            )
            for name, own in state.by_server().items()
        }
        return post_all(drafts, state.now.by_consent, {it: posters[it].post for it in posters})
    context = context_of(state, server := posters.get(""))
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
        streams=state.streams.at(state.server),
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

    servers, zeros = state.scenario.server_names, np.zeros(len(population))
    named = server_names(action.server, servers, rows.shape)[..., None] == np.array(["", *servers])
    new = {"amount": action.amount, "mode": action.mode, "server": named.argmax(axis=-1)}
    planned = under(PLANNED, population.records) or dict.fromkeys(new, zeros) | {
        "amount": zeros + np.nan
    }
    population.take_records(PLANNED, {it: written(planned[it], new[it]) for it in new})
    for key in REPORTED:
        population.take_lies(written(population.lies(key), action.reports.get(key, np.nan)), key)
    if np.any(returning := acts & action.newcomer):
        population.forget_reputation(rows[returning])
    state.update_reports()
    return state


def choose(
    state: State,
    game: AnyGame,
    turns: Mapping[int, Turn] | None = None,
    known: BestResponses | None = None,
) -> tuple[State, Actions]:
    """The actions that the strategies take, and the state with whatever they noted in choosing.

    `turns` and `known` are as in `Play.choose`.
    """
    state = state.copy()
    if isinstance(game, Competition):
        return state, CompetingPlay(state.play(), game).choose(turns or {})
    return state, state.play().choose(game, turns, known)


def advance(state: State, outcome: AnyOutcome, record: AnyRecord | None = None) -> State:
    """The state after a round: strategies, beliefs and the servers have learned from it.

    `record` is what is assessed of the outcome, if the caller has it already.
    """
    return advanced(state, outcome, record)[0]


def advanced(
    state: State, outcome: AnyOutcome, record: AnyRecord | None = None
) -> tuple[State, list[Row]]:
    """`advance`, and the round's rows of `servers`."""
    if isinstance(outcome, CompetitionOutcome):
        record = record or assess_competition(state, outcome, {})
        state, outcome = state.copy(), record.outcome
        row, rows = rows_of(state, record)
    else:
        record = record or assess(state, outcome)
        state = state.copy()
        rows = {"": (row := figures(state, record.by_server[""]))}
    for name, own in state.by_server().items():
        for message in cautions(own, outcome.by_server[name], rows[name]):
            state.warn(message)
    learn(state, outcome)
    for own in state.at_each_server():
        own.history += (in_full(rows[own.server], own.columns, own.table),)
        own.last_terms = kept(outcome.by_server[own.server].game.terms)
    if state.desks:
        state.history += (in_full(row, state.columns),)
    return state, [rows[name] for name in state.desks]


def learn(state: State, outcome: AnyOutcome) -> None:
    """Let strategies and components take in a round, and count it. This changes the state."""
    population, utility = state.population, outcome.settlement.utility
    if isinstance(outcome, CompetitionOutcome):
        CompetingPlay(state.play(), outcome.game).learn(outcome)
        if state.desks:
            take_places(population, state.scenario, state.now, outcome.moves.server)
    else:
        state.play().learn(outcome.game, outcome.choice, utility, outcome.measurement.flagged)
    population.take_choices(outcome.choice)
    population.take_records(PLANNED, {})
    if state.now.imitation:
        population.take_records(SURPLUS, {"": utility - outcome.utility_alone})
    for own in state.at_each_server():
        for component in own.active():
            component.after_round(own, outcome.by_server[own.server])
    state.round += 1
