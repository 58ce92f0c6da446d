"""Who can see whom, when devices imitate."""

from abc import abstractmethod
from functools import lru_cache
from typing import Any

import numpy as np
from pydantic import Field

from ..base import Floats, Integers, Settings


class Network(Settings):
    """A graph on whose nodes the devices are placed at random."""

    @abstractmethod
    def graph(self, nodes: int, seed: int) -> Any:
        """A networkx graph with the nodes 0 to `nodes` − 1."""


class Ring(Network):
    """Each node is tied to its nearest `neighbours`, half on each side."""

    neighbours: int = Field(default=2, ge=2, le=1000, multiple_of=2)

    def graph(self, nodes: int, seed: int) -> Any:
        return SmallWorld(neighbours=self.neighbours, rewiring=0).graph(nodes, seed)


class SmallWorld(Network):
    """Watts and Strogatz's ring, with each tie moved elsewhere with probability `rewiring`."""

    neighbours: int = Field(default=4, ge=2, le=1000, multiple_of=2)
    rewiring: float = Field(default=0.1, ge=0, le=1)

    def graph(self, nodes: int, seed: int) -> Any:
        import networkx

        return networkx.watts_strogatz_graph(
            nodes, min(self.neighbours, nodes), self.rewiring, seed
        )


class ScaleFree(Network):
    """Barabási and Albert's preferential attachment, with `links` ties from each new node."""

    links: int = Field(default=2, ge=1, le=1000)

    def graph(self, nodes: int, seed: int) -> Any:
        import networkx

        if nodes <= self.links:
            return networkx.complete_graph(nodes)
        return networkx.barabasi_albert_graph(nodes, self.links, seed)


NETWORKS: dict[str, type[Network]] = {
    "ring": Ring,
    "small_world": SmallWorld,
    "scale_free": ScaleFree,
}


def anyone_else(draw: Floats) -> Integers:
    """For each row, another row at random. A lone device gets itself."""
    count = len(draw)
    return (np.arange(count) + 1 + (draw * (count - 1)).astype(np.int64)) % count


def neighbour(network: Network, nodes: int, seed: int, node: Integers, draw: Floats) -> Integers:
    """For each row, the row on a random adjacent node. It is the row itself where nobody is."""
    starts, adjacent = _adjacency(network, nodes, seed)  # pyright: ignore[reportArgumentType]
    degree, rows = np.diff(starts)[node], np.arange(len(node))
    occupant = np.full(nodes + 1, -1)
    occupant[node] = rows
    peer = occupant[np.append(adjacent, nodes)[starts[node] + (draw * degree).astype(np.int64)]]
    return np.where((degree > 0) & (peer >= 0), peer, rows)


@lru_cache(maxsize=1)
def _adjacency(network: Network, nodes: int, seed: int) -> tuple[Integers, Integers]:
    import networkx

    matrix = networkx.to_scipy_sparse_array(network.graph(nodes, seed), range(nodes), format="csr")
    return matrix.indptr, matrix.indices
