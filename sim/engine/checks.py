"""Whether the mechanism in force can serve the devices that are present."""

import numpy as np

from ...agents.base import rows_by_kind
from ...agents.devices.profiles import Profiles
from ...agents.game.mechanism import Mechanism, defines_hook
from ...agents.strategies.base import Strategy
from ...agents.strategies.script import Script
from ..errors import blame
from ..scenario.coherence import at_server, check_pairs
from ..scenario.hooks import misspelt_hooks
from .aliases import with_aliases
from .population.imitation import mutants
from .state import State

_SLOW_SCAN = 20_000_000


def check_market(state: State) -> None:
    """Refuse a mechanism that cannot serve these devices, or that a strategy objects to."""
    for name, own in state.by_server().items():
        with at_server(name):
            _check_server(own)
    _check_scripts(state)


def _check_server(state: State) -> None:
    population = state.population
    check_pairs("strategy", possible_strategies(state), state.mechanism)
    for component in state.components:
        component.check(state)
    ask_mechanism(state.mechanism, state.reports)
    if defines_hook(type(state.mechanism), "weigh") and not state.now.training:
        state.warn("the mechanism's weigh has no effect: it needs [training]")
    if state.mechanism.exhaustive and state.truth.capacity.sum() > _SLOW_SCAN:
        state.warn(
            "an exhaustive mechanism tries every whole number up to each device's capacity, "
            "which is slow here; state a smaller one"
        )
    members = (
        state.mechanism,
        state.now.detector,
        state.now.valuation,
        *population.kinds["strategy"],
        *population.kinds["payoff"],
    )
    of_training = vars(state.now.training).values() if state.now.training else ()
    for kind in dict.fromkeys(map(type, (*members, *of_training))):
        for message in misspelt_hooks(kind):
            state.warn(message)


def _check_scripts(state: State) -> None:
    """A script's modes, and its lists, must suit each device that follows it."""
    if not any(isinstance(each, Script) for each in state.population.kinds["strategy"]):
        return
    named = with_aliases(state)
    for number, rows in rows_by_kind(named.population["strategy"]):
        if isinstance(script := named.population.kinds["strategy"][number], Script):
            with blame("strategy"):
                script.check(named.truth.take(rows), state.scenario.server_names)


def possible_strategies(state: State) -> list[Strategy]:
    """The strategies that devices have now, or may take by mutation."""
    population = state.population
    places = np.flatnonzero(np.bincount(population["strategy"])).tolist()
    if state.now.imitation:
        places += mutants(population, state.now)
    return [population.kinds["strategy"][at] for at in places]


def ask_mechanism(mechanism: Mechanism, reports: Profiles) -> None:
    """Run the mechanism's own `check`."""
    with blame("mechanism"):
        if isinstance(objection := mechanism.check(reports), str):  # as a strategy would object
            raise ValueError(objection)
