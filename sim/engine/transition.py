"""One round, as pure functions over a `State`.

A round is `open_round`, then `agents.game.outcome.resolve`, then `advance`. Before it, `begin` lets
the market change and `calibrate` trains whatever beliefs need. `play_round` shows them in order.
"""

import numpy as np

from ...agents.competition.either import AnyOutcome, beliefs_in, play_out
from .aliases import calibrated_with_aliases, with_aliases, without_aliases
from .components import columns_under
from .events import apply_changes, apply_event, apply_turnover, imitate
from .planning import with_plans
from .population.changes import Changes
from .state import State
from .steps import advance, choose


def play_round(state: State, on_beliefs: bool = False) -> tuple[State, AnyOutcome]:
    """Play the next round, in the scenario's environment or as the devices believe it would go.

    >>> from fedmarket.sim import load_scenario
    >>> from fedmarket.sim.engine.lifecycle import started
    >>> state = started(load_scenario("three_devices"))
    >>> later, outcome = play_round(state)
    >>> state.round, later.round, round(outcome.accuracy, 2)
    (0, 1, 0.85)
    """
    state, game = with_plans(calibrate(begin(state)))
    state, actions = choose(state, game)
    environments = beliefs_in(game) if on_beliefs else state.environments()
    outcome = play_out(game, actions, environments, state.play().forgeries())
    return advance(state, outcome), outcome


def begin(state: State, changes: Changes | None = None) -> State:
    """Bring on the next round: imitation, its events, changes from Python, and then turnover."""
    before, changes = state, changes or Changes()
    state = _to_change(state, changes)
    number = state.round + 1
    imitate(state)
    for own in state.at_each_server():
        own.last_valuation = own.valuation
    state.first_newcomer = int(state.population.next_numbers(1)[0]) if state.round else 0
    for stage in (stages := [it for it in state.scenario.stages if it.round == number]):
        apply_event(state, stage)
        if any(map(stage.sets_mechanism, changes.mechanisms)):
            state.warn(
                f"the mechanism that was set from Python overrides the event at round {number}"
            )
    apply_changes(state, changes)
    apply_turnover(state, stages)
    return with_aliases(_under_its_mechanisms(state, before), before.population)


def amend(state: State, changes: Changes) -> State:
    """Make more changes from Python to a round that has begun, as newcomers' agents may."""
    before, state = state, _to_change(state, changes)
    apply_changes(state, changes)
    return with_aliases(_under_its_mechanisms(state, before), before.population)


def calibrate(state: State) -> State:
    """Set the beliefs for a round that has begun. What is new in it may need real training."""
    before, state = state, without_aliases(state).copy()
    for own in state.at_each_server():
        own.belief = own.source.belief(own.truth)
        for component in own.active():
            component.before_round(own)
    if state.truth is not before.truth:
        state.update_reports()
    return calibrated_with_aliases(state, before.population)


def _to_change(state: State, changes: Changes) -> State:
    """A copy that has only the real members."""
    members = without_aliases(state).copy()
    named = np.array([*changes.leaving, *(it for each in changes.settings.values() for it in each)])
    if state.truth.names and (state.population.has(named) > members.population.has(named)).any():
        members.warn("a false name follows its real member, so a change to it has no effect")
    return members


def _under_its_mechanisms(state: State, before: State) -> State:
    """A server with another mechanism has no terms to look back on, and may log other columns."""
    last = {name: own.mechanism for name, own in before.by_server().items()}
    for own in state.at_each_server():
        if own.mechanism != last.get(own.server):
            own.last_terms = {}
            own.add_columns(columns_under(own.now, own.mechanism, own.server))
    return state
