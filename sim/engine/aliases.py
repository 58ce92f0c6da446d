"""False names in a state. They are taken out while the market changes and beliefs are calibrated.

So events, turnover, the dealing of data and calibration know only of real members.
"""

from dataclasses import replace

import numpy as np

from ...agents.beliefs.expectation import Expectation
from ...agents.devices.names import OF_THE_MEMBER, Names
from ...agents.devices.profiles import Profiles
from .population.table import Population
from .state import State


def without_aliases(state: State) -> State:
    """The state of the real members, each with all its data."""
    if state.truth.names is None:
        return state
    state, real = state.copy(), np.flatnonzero(state.truth.names.place == 0)
    state.population.keep(real)
    truth = state.truth.real.take(real, names=None, row=np.arange(len(real)))
    # The figures that names keep of their members are from before the models of the last round.
    is_stale = (state.population["names"] > 1) | state.scenario.continues
    state.truth = truth.solved(np.flatnonzero(is_stale))
    state.update_reports()
    return state


def with_aliases(state: State, earlier: Population | None = None) -> State:
    """The real members' state with their false names, which go on from an `earlier` population."""
    if not has_names(state.population):
        return state
    state = state.copy()
    rows = state.population.add_aliases(earlier if earlier and earlier.behind else None)
    members = state.truth.take(rows, row=np.arange(len(rows)))
    state.truth = under_names(members, state.population)
    state.update_reports()
    return state


def calibrated_with_aliases(state: State, earlier: Population | None = None) -> State:
    """`with_aliases` for a calibrated state. What is believed of a member holds for its names."""
    if (named := with_aliases(state, earlier)) is not state:
        if isinstance(named.belief, Expectation):
            named.belief = named.belief.under_names(named.truth)
        for component in named.active():
            component.after_naming(named)
    return named


def has_names(population: Population) -> bool:
    """Whether any member has more than one."""
    return bool(population.behind) and bool((population["names"] > 1).any())


def under_names(members: Profiles, population: Population) -> Profiles:
    """A population's devices as its names, from profiles in which each has its member's type."""
    names = Names(
        member=np.where(population["alias"] > 0, population["alias_of"], population["device"]),
        place=population["alias"],
        count=population["names"],
        copies=population["copies"],
        **{key: getattr(members, key) for key in OF_THE_MEMBER},
    )
    named = replace(members, device=population["device"], names=names)
    return named.reporting("capacity", names.capacity_of_each)
