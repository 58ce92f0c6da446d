"""The released home of the networks, from which plug-ins import their base class."""

from ..agents.dynamics.networks import NETWORKS, Network, Ring, ScaleFree, SmallWorld

__all__ = ["NETWORKS", "Network", "Ring", "ScaleFree", "SmallWorld"]
