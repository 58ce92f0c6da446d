"""What the server saw of each device in the last round, and what its mechanism remembers."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ....agents.base import Floats
from ....agents.devices.profiles import Profiles
from ....agents.game.game import Game
from ....agents.game.mechanism import Mechanism, defines_hook
from ....agents.game.observed import Observed
from ....agents.game.outcome import Outcome
from ....agents.game.stack import OfEachMarket, alike
from ...scenario.scenario import Scenario
from ..columns import EVERY_AGENTS_COLUMN, NUMBER, VALUES, Tables
from ..population.membership import SETTINGS
from ..population.table import OF_THE_SERVER, under
from ..record import ByDevice
from ..state import Component, State

_SERVER, _LAST = OF_THE_SERVER


class ServerMemory(Component):
    """A mechanism takes over what an earlier one kept by the same name."""

    def stacks(self, state: State) -> bool:
        return True

    @staticmethod
    def columns(settings: Scenario, mechanism: Mechanism) -> Tables:
        memory = mechanism.first_memory()
        if not isinstance(memory, Mapping) or not all(
            isinstance(name, str) and isinstance(first, Real) and math.isfinite(first)
            for name, first in memory.items()
        ):
            raise ValueError("mechanism: first_memory must return a dictionary of numbers by name")
        if taken := memory.keys() & {*EVERY_AGENTS_COLUMN, *VALUES, *SETTINGS, "name"}:
            raise ValueError(
                f"mechanism: cannot remember {min(taken)}, which every device has already"
            )
        return {"agents": dict.fromkeys(memory, NUMBER)}

    def before_round(self, state: State) -> None:
        for name in sorted(state.mechanism.first_memory().keys() & state.population.blanks.keys()):
            state.warn(
                f"the mechanism keeps a {name} of its own for each device, which does not start "
                "from the devices' attribute of that name"
            )

    def inform(self, state: State) -> dict[str, Any]:
        records, count = state.population.records, len(state.population)
        kept, memory = under(_SERVER, records), {}
        for name, first in state.mechanism.first_memory().items():
            memory[name] = np.nan_to_num(kept.get(name, np.full(count, np.nan)), nan=first)
            memory[name].setflags(write=False)
        seen = {name: np.nan_to_num(each) for name, each in under(_LAST, records).items()}
        flags = {name: seen[name] > 0 for name in seen.keys() & {"joined", "flagged"}}
        return {"memory": memory, "last_outcome": replace(Observed.nothing(count), **seen | flags)}

    def by_device(self, state: State, outcome: Outcome) -> ByDevice:
        return dict(outcome.game.context.memory)

    def after_round(self, state: State, outcome: Outcome) -> None:
        population, measured, settled = state.population, outcome.measurement, outcome.settlement
        seen = Observed(
            joined=outcome.choice >= 0,
            contribution=outcome.effort.received,
            accuracy=settled.delivered,
            payment=settled.payment,
            value=np.zeros(len(population)) if measured.value is None else measured.value,
            score=measured.score,
            flagged=measured.flagged,
        )
        population.take_records(_LAST, {name: it for name, it in vars(seen).items() if it.any()})
        population.take_records(_SERVER, _remembered(outcome.game, seen))


def _remembered(game: Game, seen: Observed) -> dict[str, Floats]:
    """The memory, as the mechanism brings it up to date."""
    memory, count = dict(game.context.memory), game.truth.market_size
    if not defines_hook(type(game.mechanism), "remember"):
        return memory
    if game.truth.market is None:
        return _after(game, memory, game.shown, seen)
    # Each market's server remembers by itself, and those that saw the same remember the same.
    shown, modes = game.shown, game.mode
    which = alike(game.truth, [*memory.values(), *vars(seen).values(), shown.cost, modes])
    reports, found = OfEachMarket(shown, modes), []
    for market in np.unique(which, return_index=True)[1].tolist():
        rows = slice(market * count, (market + 1) * count)
        own = {name: each[rows] for name, each in memory.items()}
        found.append(_after(game, own, reports[market], seen.take(rows)))
    return {name: np.array([each[name] for each in found])[which].ravel() for name in memory}


def _after(
    game: Game, memory: dict[str, Floats], own: Profiles, seen: Observed
) -> dict[str, Floats]:
    """One market's memory after a round, with what the mechanism returned checked."""
    changed, count = game.mechanism.remember(dict(memory), own, seen), len(own)
    if not isinstance(changed, Mapping) or changed.keys() - memory.keys():
        raise game.broken("must return a dictionary from remember, with names from first_memory")
    for name, given in changed.items():
        values = np.asarray(given, dtype=np.float64)
        if values.shape not in ((), (count,)) or not np.isfinite(values).all():
            raise game.broken(f"must remember one finite number for each device as {name!r}")
        memory[name] = values + np.zeros(count)
    return memory
