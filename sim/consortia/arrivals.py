"""The orders of arrival from which Shapley values are sampled, where owners are many."""

import numpy as np

from ...agents.base import Integers
from ...agents.random_streams import RandomStreams
from .coalitions import coalition_of, members_of
from .question import Effort

_FEWEST_PAIRS = 2
"""For each seed. Their difference tells the luck of sampling from that of the data."""


def orders_among(members: int, effort: Effort) -> int:
    """How many each seed samples among so many owners, or 0 if it trains all their coalitions."""
    if effort.covers(members):
        return 0
    spare = effort.coalitions - 2 * members - 1  # each alone, all but each, and all
    return 2 * max(spare // (2 * (members - 3)), _FEWEST_PAIRS)


def places_in_orders(seed: int, members: int, effort: Effort) -> Integers:
    """[orders, members]: each one's place in the queue. The second half reverses the first."""
    random = np.random.default_rng(RandomStreams(seed).key("orders of arrival"))
    in_turn = np.tile(range(members), (orders_among(members, effort) // 2, 1))
    places = random.permuted(in_turn, axis=1)
    return np.vstack([places, members - 1 - places])


def arrivals(coalition: int, seeds: range, effort: Effort) -> list[tuple[int, int]]:
    """Each seed, with the members who have arrived at some time in one of its orders."""
    members = np.array(members_of(coalition))
    return [
        (seed, coalition_of(members[places < count]))
        for seed in seeds
        for places in places_in_orders(seed, len(members), effort)
        for count in range(1, len(members))
    ]
