"""Input whose memory or time would grow with the square of its size. It is refused before work."""

from collections.abc import Sequence

from ...agents.dynamics.networks import Ring, ScaleFree, SmallWorld
from ...agents.solvers.stackelberg import MOST_DEVICES as MOST_STACKELBERG_DEVICES
from ...agents.strategies import Bandit, Misreporter, Planner
from ..limits import (
    MOST_BANDIT_ARMS,
    MOST_DEVICE_MODES,
    MOST_ENTANGLED,
    MOST_LIES_IN_COMPETITION,
    MOST_MISREPORT_PAIRS,
    MOST_NETWORK_TIES,
    MOST_PLANNED,
    MOST_PLANNED_IN_COMPETITION,
)
from .top_level import TopLevel


def check_sizes(stages: Sequence[TopLevel], strategies: list[object]) -> None:
    """Refuse a run with these stages and distinct strategies, if it is too large."""
    devices = max(stage.size for stage in stages)
    groups = (group for stage in stages for group in stage.devices.values() if group.modes)
    modes = max([1, *(len(group.offered_modes) for group in groups)])
    if modes * devices > MOST_DEVICE_MODES:
        raise ValueError(
            f"modes: {modes} are kept for all {devices:,} devices, and the limit for modes × "
            f"devices is {MOST_DEVICE_MODES:,}"
        )
    arms = modes * sum(each.arms for each in strategies if isinstance(each, Bandit))
    if arms * devices > MOST_BANDIT_ARMS:
        raise ValueError(
            f"strategy: the bandits' {arms:,} arms are remembered for all {devices:,} devices, and "
            f"the limit for arms × devices is {MOST_BANDIT_ARMS:,}"
        )
    has_rivalry = any(stage.has_rivalry for stage in stages)
    competes = has_rivalry or bool(stages[0].servers)
    most_planned = MOST_PLANNED_IN_COMPETITION if competes else MOST_PLANNED
    most_lies = MOST_LIES_IN_COMPETITION if competes else MOST_MISREPORT_PAIRS
    misreports = any(isinstance(each, Misreporter) for each in strategies)
    horizon = max([0, *(each.horizon for each in strategies if isinstance(each, Planner))])
    for stage in stages:
        if (
            horizon
            and (planners := _following(stage, Planner)) * stage.size * horizon > most_planned
        ):
            raise ValueError(
                f"strategy: each of {planners:,} planners imagines {horizon} rounds of all "
                f"{stage.size:,} devices, and the limit for planners × horizon × devices is "
                f"{most_planned:,}"
            )
        if misreports and (liars := _following(stage, Misreporter)) * stage.size > most_lies:
            raise ValueError(
                f"strategy: each of {liars:,} misreporters has the server post again for all "
                f"{stage.size:,} devices, and the limit for misreporters × devices is "
                f"{most_lies:,}; reported_cost_factor lies at no such cost"
            )
        if stage.size > MOST_ENTANGLED and (stage.by_consent or has_rivalry):
            raise ValueError(
                f"devices: with rivalry or entry by consent, each weighs its effect on all the "
                f"others, so a market takes up to {MOST_ENTANGLED:,}; it has {stage.size:,}"
            )
        if stage.stackelberg and stage.size > MOST_STACKELBERG_DEVICES:
            raise ValueError(f"stackelberg: takes up to {MOST_STACKELBERG_DEVICES:,} devices")
        if (ties := devices * _ties_per_node(stage)) > MOST_NETWORK_TIES:
            raise ValueError(
                f"imitation.network: would have {ties:,} ties; the limit is {MOST_NETWORK_TIES:,}"
            )


def _ties_per_node(stage: TopLevel) -> int:
    network = stage.imitation.network if stage.imitation else None
    if isinstance(network, Ring | SmallWorld):
        return min(network.neighbours, stage.size) // 2
    return min(network.links, stage.size) if isinstance(network, ScaleFree) else 0


def _following(stage: TopLevel, kind: type) -> int:
    """How many devices can have a kind of strategy. Under imitation, every one may take it."""
    if stage.imitation:
        return stage.size
    count = sum(isinstance(each.strategy, kind) for each in (stage.device or {}).values())
    for group in stage.devices.values():
        listed = group.value("strategy")
        if isinstance(listed, tuple):
            count += sum(isinstance(each, kind) for each in listed)
        elif isinstance(listed, kind):
            count += group.size
    return count
