"""The scenarios in which a tournament's entrants play."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.base import Floats
from ...agents.payoffs import Linear
from ...analysis.store.leagues import ALL_WORLDS
from ..engine.lifecycle import check_start
from ..engine.population.table import Population
from ..environments.fingerprints import Fingerprints
from ..errors import ScenarioError, blame, warn
from ..presets import headline, presets
from ..scenario.loading import load_scenario
from ..scenario.merging import as_table
from ..scenario.scenario import Scenario
from ..sweeps.cells import checkable
from .entrants import Named

STANDARD = (
    "honest",
    "skewed",
    "noisy",
    "misreporters",
    "cheats",
    "imitation",
    "planners",
    "collusion",
)
"""Each is the preset `world_NAME`."""
_PLACE_HOLDER = "equal_share"


@dataclass(frozen=True)
class World:
    """A scenario whose mechanism is left to the entrants."""

    name: str
    about: str
    scenario: Scenario

    @property
    def scales(self) -> tuple[float, float]:
        """The `worth` and the `samples` of `Mechanism.parameter_ranges`."""
        worth, (population, _) = float(self.scenario.server.value(1.0)), self._start
        has_costs = self.scenario.curve or np.isnan(population["local_optimum"]).all()
        cost = (
            population["cost"] if has_costs else np.zeros(len(population))
        )  # until they are calibrated
        return worth, max(_affordable(worth, cost, population["capacity"]), 1.0)

    @property
    def fingerprints(self) -> Fingerprints:
        """Digests of the world's data set and network, which a folder keeps no copy of."""
        return self._start[1]

    @cached_property
    def _start(self) -> tuple[Population, Fingerprints]:
        with blame(f"the world {self.name}"):
            population, source = check_start(checkable(self.scenario, here=False))
        return population, source.fingerprints


def worlds_of(given: Iterable[Named], seed: int) -> list[World]:
    """From standard worlds' names, and from anything that `load_scenario` takes."""
    worlds: dict[str, World] = {}
    for place, (name, source) in enumerate(given, 1):
        is_path = isinstance(source, str | os.PathLike)
        name = name or (Path(source).stem if is_path else f"world {place}")
        if name in worlds or name == ALL_WORLDS:
            raise ScenarioError(f"there is a world called {name} already; rename yours")
        with blame(f"the world {name}"):
            worlds[name] = _world(name, source, seed)
    return list(worlds.values())


def is_standard(source: Any) -> bool:
    """Whether this names a standard world."""
    return isinstance(source, str) and source in STANDARD


def _affordable(worth: float, cost: Floats, capacity: Floats) -> float:
    """The most samples that `worth` buys at one price, which must cover each seller's cost.

    Capacities alone would not do: where they are vast, every price that was tried would be tiny.
    """
    order = np.argsort(cost)
    with np.errstate(divide="ignore"):
        return float(np.minimum(np.cumsum(capacity[order]), worth / cost[order]).max())


def _world(name: str, source: Any, seed: int) -> World:
    file = presets()[f"world_{source}"] if is_standard(source) else None
    scenario = load_scenario(
        file or source, {"mechanism": _PLACE_HOLDER, "stackelberg": "none", "sweep": "none"}
    )
    if scenario.servers:
        raise ValueError("a tournament gives each entrant the one server; take out [servers]")
    for event in scenario.events:
        changed = {*event, *(f"server.{key}" for key in as_table(event.get("server"), "") or ())}
        if taken := changed & {"mechanism", "stackelberg", "server.payoff"}:
            raise ValueError(
                f"an event at round {event['round']} changes {min(taken)}, which a tournament "
                "sets; take that out"
            )
    if not scenario.server.payoff_scale:
        raise ValueError("server.payoff_scale must be above 0, since it sets the sums of money")
    if type(scenario.server.payoff) is not Linear:
        warn(f"the world {name} is played with server.payoff = 'linear', as all worlds are")
    if scenario.seed not in (0, seed):
        warn(f"the world {name} is played from the tournament's seed, {seed}, and not its own")
    scenario = load_scenario(scenario, {"server.payoff": "linear", "seed": seed})
    kind = headline(file).partition(": ")[2] if file else ""
    how = "with real training" if scenario.training else "on a curve"
    size = f"{scenario.size:,} devices play {scenario.rounds:,} rounds {how}."
    return World(name, f"{kind[:1].upper()}{kind[1:]} {size}".strip(), scenario)
