"""A market as a PettingZoo environment, in which outside agents take some seats."""

from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ..scenario.loading import ScenarioLike, load_scenario

if TYPE_CHECKING:
    from .environment import MarketEnv


def parallel_env(
    scenario: ScenarioLike,
    devices: int | str | Iterable[int | str] | None = None,
    *,
    server: Mapping[str, Any] | None = None,
    maximum: float | None = None,
    reports: tuple[float, float] | None = None,
    flat: bool = False,
) -> "MarketEnv":
    """A `ParallelEnv` of rounds, with utilities as rewards. See docs/how-to/rl.md.

    `devices` are numbers, or groups' names. By default they are all, or with `server` none.
    `server` maps parameters of the mechanism to their ranges, and seats an agent that sets them.
    `maximum` is what a device gives with an action of 1, by default its capacity. With `reports`,
    each seated device also picks a factor in that range by which to misreport its cost. With
    `flat`, a device's action is always one vector, as most libraries need.
    """
    if not find_spec("pettingzoo"):
        raise ImportError('parallel_env needs PettingZoo: pip install "fedmarket[rl]"')
    from .environment import MarketEnv
    from .seating import seats_in

    played = load_scenario(scenario)
    return MarketEnv(played, *seats_in(played, devices, server, maximum, reports, flat))
