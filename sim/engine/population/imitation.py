"""Imitation within a population: whom each device looks at, and which strategies it can take."""

import numpy as np

from ....agents.base import Integers
from ....agents.dynamics.networks import Network, anyone_else, neighbour
from ....agents.random_streams import RandomStreams
from ....agents.strategies.rational import Outside
from ...scenario.scenario import Scenario
from .table import Population

SURPLUS = "surplus"
"""The record of what each device gained in the last round, over training alone."""


def spread_strategies(
    population: Population, settings: Scenario, nodes: int, streams: RandomStreams
) -> None:
    """Let devices copy each other. A network, if there is one, has so many `nodes`."""
    surplus = population.records[SURPLUS]
    imitation = settings.imitation
    assert imitation
    peer = _peers(population, imitation.network, nodes, streams)
    is_outside = np.array([isinstance(each, Outside) for each in population.kinds["strategy"]])
    peer = np.where(is_outside[population["strategy"][peer]], np.arange(len(population)), peer)
    spread = imitation.spread(
        population["strategy"],
        surplus,
        peer,
        mutants(population, settings),
        population["device"],
        streams,
    )
    population.change(np.arange(len(population)), {"strategy": spread})


def mutants(population: Population, settings: Scenario) -> list[int]:
    """The strategies that a mutation can lead to: those that the groups list."""
    listed = [each for group in settings.devices.values() for each in group.members("strategy")]
    return sorted({population.kinds.place_of("strategy", each) for each in listed})


def _peers(
    population: Population, network: Network | None, nodes: int, streams: RandomStreams
) -> Integers:
    draw = streams.uniform("imitation/peer", population["device"])
    if not network:
        return anyone_else(draw)
    run_streams = RandomStreams(streams.seed)
    vacant = np.setdiff1d(np.arange(nodes), population["node"])
    population.place_in_network(vacant[np.argsort(run_streams.uniform("node", vacant))])
    return neighbour(network, nodes, run_streams.key("network") % 2**32, population["node"], draw)
