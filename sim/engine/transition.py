"""One round, as pure functions over a `State`. None but `learn` changes what it is given.

A round is `open_round`, then `agents.game.outcome.resolve`, then `advance`. Before it, `begin` lets
the market change and `calibrate` trains whatever beliefs need. `play_round` shows them in order.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from ...agents.base import Floats
from ...agents.devices.profiles import Profiles
from ...agents.dynamics.play import Turn
from ...agents.game.actions import Actions
from ...agents.game.environment import Beliefs
from ...agents.game.game import Game
from ...agents.game.last_terms import LastTerms, kept
from ...agents.game.mechanism import Context, Mechanism
from ...agents.game.outcome import Outcome, resolve
from ...agents.solvers.best_responses import BestResponses
from ...agents.solvers.stackelberg import post
from .assessment import assess, cautions, figures
from .columns import in_full
from .components import columns_under
from .events import apply_changes, apply_event, apply_turnover, imitate
from .population.changes import Changes
from .population.imitation import SURPLUS
from .record import Record
from .script import Script
from .state import State


class Poster(Protocol):
    """Whoever posts the terms in the place of the scenario's server."""

    value: Any
    """φ_C, a function of the accuracy."""

    def post(self, context: Context, truth: Profiles, reports: Profiles) -> Game:
        """The round's game."""
        ...


def play_round(
    state: State, on_beliefs: bool = False, script: Script | None = None
) -> tuple[State, Outcome]:
    """Play the next round, in the scenario's environment or as the devices believe it would go.

    >>> from fedmarket.sim import load_scenario
    >>> from fedmarket.sim.engine.lifecycle import started
    >>> state = started(load_scenario("three_devices"))
    >>> later, outcome = play_round(state)
    >>> state.round, later.round, round(outcome.accuracy, 2)
    (0, 1, 0.85)
    """
    state, game = with_lies(calibrate(begin(state)), script=script)
    state, actions = choose(state, game, script and script.turns(state.population))
    environment = Beliefs(game) if on_beliefs else state.environment()
    outcome = resolve(game, actions, environment, state.play().forgeries())
    return advance(state, outcome), outcome


def begin(state: State, changes: Changes | None = None) -> State:
    """Bring on the next round: imitation, its events, changes from Python, and then turnover."""
    before, state, changes = state, state.copy(), changes or Changes()
    number = state.round + 1
    imitate(state)
    state.last_valuation = before.valuation
    state.first_newcomer = int(state.population.next_numbers(1)[0]) if state.round else 0
    for stage in (stage for stage in state.scenario.stages if stage.round == number):
        apply_event(state, stage)
        if "mechanism" in stage.changes and changes.mechanism is not None:
            state.warn(
                f"the mechanism that was set from Python overrides the event at round {number}"
            )
    apply_changes(state, changes)
    apply_turnover(state)
    return _under_its_mechanism(state, before.mechanism)


def amend(state: State, changes: Changes) -> State:
    """Make more changes from Python to a round that has begun, as newcomers' agents may."""
    before, state = state, state.copy()
    apply_changes(state, changes)
    return _under_its_mechanism(state, before.mechanism)


def calibrate(state: State) -> State:
    """Set the beliefs for a round that has begun. What is new in it may need real training."""
    before, state = state, state.copy()
    state.belief = state.source.belief(state.truth)
    for component in state.active():
        component.before_round(state)
    if state.truth is not before.truth:
        state.update_reports()
    return state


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


def with_lies(
    state: State, server: Poster | None = None, script: Script | None = None
) -> tuple[State, Game]:
    """`open_round`. If strategies or a script then pick reports, the server posts again."""
    game = open_round(state, server)
    lies = state.play().report(game, state.population["lie"])
    if (lies := script.lies(state.population, lies) if script else lies) is None:
        return state, game
    state = reporting(state, lies)
    return state, open_round(state, server)


def reporting(state: State, lies: Floats) -> State:
    """The state in which the devices report these factors on their costs."""
    state = state.copy()
    state.population.take_lies(lies)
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
    if state.now.imitation:
        state.population.take_records(SURPLUS, {"": settled.utility - game.truth.utility_alone})
    for component in state.active():
        component.after_round(state, outcome)
    state.round += 1


def _under_its_mechanism(state: State, last: Mechanism) -> State:
    """Another mechanism than the `last` has no terms to look back on, and may log other columns."""
    if state.mechanism != last:
        state.last_terms = {}
        state.add_columns(columns_under(state.now, state.mechanism))
    return state
