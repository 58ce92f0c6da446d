"""The figures that an audit finds."""

from dataclasses import dataclass, field
from typing import Any

from .breakaway import Secession
from .exploits.exploit import Exploit


@dataclass(frozen=True)
class AuditFields:
    """The fields of an `Audit`, which puts them into words."""

    mechanism: str
    rounds: int
    settled_at: int | None
    cycle_period: int | None
    max_regret: float
    total_regret: float
    most_regretful_device: int | None
    equilibria: dict[str, float | None]
    """The total contribution at which best responses came to rest, by start."""
    unique: bool | None
    below_alone_share: float
    expected_below_alone_share: float
    worst_off_device: int | None
    max_misreport_gain: float | None
    most_tempted_device: int | None
    misreport_factor: float | None
    payments: float
    server_value: float
    devices_charged: float
    server_utility: float
    device_utility: float
    welfare: float
    best_welfare: float | None
    notes: tuple[str, ...]
    window: tuple[int, int] = (0, 0)
    """The first and the last of the rounds that the log's figures are means over."""
    buys: str = "samples"
    beliefs: str | None = None
    """What devices planned with, where that can differ from what training gives."""
    best_plan: dict[int, float] | None = None
    """What the planner has each device give, by number, where it weighs their data."""
    measured_regret: float | None = None
    measured_regret_low: float | None = None
    measured_regret_high: float | None = None
    measured_gains: tuple[dict[str, Any], ...] = ()
    """Each tried `device`, its `choice`, whether that was `forged`, its best `deviation`, and the
    `gain` from that, from `low` to `high`. With modes, also `mode` and `deviation_mode`."""
    best_modes: dict[int, str] | None = None
    """The mode of each device that the planner takes anything from, where there are modes."""
    cost_of_time: float = 0.0
    discount_needed: float | None = None
    """Where play rests with some regret: the discount factor from which on all would keep to it.
    It is below 1, or infinite."""
    device_needing_most_patience: int | None = None
    device_names: dict[int, str] = field(default_factory=dict)
    """By number, the names of the devices that the other fields point to, if they have any."""
    is_equilibrium: bool | None = None
    """Whether no regret in the window is above its device's tolerance."""
    tolerance: float = 0.0
    """What one test row is worth to the device with the most regret. On a curve, 0."""
    why_regret: str | None = None
    worst_loss: float = 0.0
    """The most that a joined device lost in one round, against training alone."""
    loss_tolerance: float = 0.0
    """What the test set's standard error is worth to the worst off. Smaller losses do not count."""
    givers: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """The devices that give something at each of the `equilibria`."""
    expected_welfare: float | None = None
    """With training: the welfare of play by the belief, which is how the planner's is reckoned."""
    withholds_model: bool = False
    """Whether the rule gives some device less than the model, as the planner never does."""
    carries_over: str | None = None
    """What makes a choice matter in later rounds, which only a plan follows."""
    untested: dict[str, str] = field(default_factory=dict)
    """By field, why its question could not have come out otherwise."""
    misreported: str | None = None
    """What the best lie is about."""
    misreport_gains: dict[str, float] = field(default_factory=dict)
    """The best gain from a lie about each key that was tried."""
    max_group_gain: float | None = None
    max_split_gain: float | None = None
    max_copy_gain: float | None = None
    max_names_gain: float | None = None
    max_plan_gain: float | None = None
    exploitability: float | None = None
    """The largest gain of any kind that was tested."""
    found_exploits: tuple[Exploit, ...] = ()
    tried: dict[str, str] = field(default_factory=dict)
    """By kind of exploit, and for `breakaway`, what its search tried."""
    breakaway_gain: float | None = None
    """The most that a group gains in all by a federation of its own."""
    breakaway: Secession | None = None
    """The group that gains most with no member losing, or else with side payments."""
    servers: tuple[str, ...] = ()
    """The names of the open `[servers]`."""
    servers_in_debt: dict[str, float] = field(default_factory=dict)
    """Among `[servers]`: by how much each that cannot pay falls short."""
    members: dict[str, dict[str, int]] = field(default_factory=dict)
    """Among `[servers]`: how many devices each has at each of the `equilibria`."""
    only_swapped: bool = False
    """Among `[servers]`: whether the equilibria differ only in which device takes which place."""
    samples: dict[str, str] = field(default_factory=dict)
    """Where only a sample was used: in words, that of `equilibria`, of `lies`, and of the `log`."""


def devices_in(found: AuditFields) -> list[int]:
    """The numbers of the devices that an audit's fields point to."""
    numbers = {found.most_regretful_device, found.worst_off_device, found.most_tempted_device}
    numbers |= {found.device_needing_most_patience, *(found.best_plan or ())}
    numbers = numbers.union(
        *found.givers.values(), found.breakaway.devices if found.breakaway else ()
    )
    numbers |= {each["device"] for each in found.measured_gains}
    numbers = numbers.union(*(each.devices for each in found.found_exploits))
    return sorted(each for each in numbers if each is not None)
