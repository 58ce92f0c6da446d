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

    Args:
        scenario: A preset's name, a TOML file, a run's folder, a dictionary or a `Scenario`.
        devices: The seated devices' numbers, or groups. By default all, or with `server` none.
            Up to 10,000 of those present at the start. Device 3's agent is `device_3`.
        server: Parameters of the mechanism with their ranges, for an agent that sets them. Among
            `[servers]`, such a table for each server that is seated, by its name.
        maximum: What a device gives with an action of 1. By default, its capacity.
        reports: A range of factors, from which each seated device picks one to put on its cost.
        flat: Whether a device's action is always one vector, as most libraries need.

    >>> sim.parallel_env("three_devices", devices=[0, 1]).possible_agents
    ['device_0', 'device_1']
    """
    if not find_spec("pettingzoo"):
        raise ImportError('parallel_env needs PettingZoo: pip install "fedmarket[rl]"')
    from .environment import MarketEnv
    from .seating import seats_in

    played = load_scenario(scenario)
    return MarketEnv(played, *seats_in(played, devices, server, maximum, reports, flat))
