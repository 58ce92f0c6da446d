"""Imitation within a population: whom each device looks at, and which strategies it can take."""

import numpy as np

from ....agents.base import Floats, Integers
from ....agents.dynamics.networks import Network, anyone_else, neighbour
from ....agents.luck import Luck
from ....agents.strategies.rational import Outside
from ...scenario.scenario import Scenario
from .population import Population


def spread_strategies(
    people: Population, surplus: Floats, settings: Scenario, nodes: int, luck: Luck
) -> None:
    """Let devices copy each other. A network, if there is one, has so many `nodes`."""
    imitation = settings.imitation
    assert imitation
    peer = _peers(people, imitation.network, nodes, luck)
    is_outside = np.array([isinstance(each, Outside) for each in people.kinds["strategy"]])
    peer = np.where(is_outside[people["strategy"][peer]], np.arange(len(people)), peer)
    spread = imitation.spread(
        people["strategy"], surplus, peer, mutants(people, settings), people["device"], luck
    )
    people.change(np.arange(len(people)), {"strategy": spread})


def mutants(people: Population, settings: Scenario) -> list[int]:
    """The strategies that a mutation can lead to: those that the groups list."""
    listed = [each for group in settings.devices.values() for each in group.members("strategy")]
    return sorted({people.kinds.place_of("strategy", each) for each in listed})


def _peers(people: Population, network: Network | None, nodes: int, luck: Luck) -> Integers:
    draw = luck.uniform("imitation/peer", people["device"])
    if not network:
        return anyone_else(draw)
    run_luck = Luck(luck.seed)
    vacant = np.setdiff1d(np.arange(nodes), people["node"])
    people.place_in_network(vacant[np.argsort(run_luck.uniform("node", vacant))])
    return neighbour(network, nodes, run_luck.key("network") % 2**32, people["node"], draw)
