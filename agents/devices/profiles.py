"""Devices as the economics sees them: their true types, or what they report."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import search
from ..base import Booleans, Floats, Integers, MarketError, Numbers
from ..payoffs import Payoffs
from .curves import Curve
from .holdings import Holdings
from .modes import NEUTRAL_MODES, Modes
from .names import OF_THE_MEMBER, ONE_NAME_EACH, Members, Names, PooledMembers
from .timing import NEUTRAL_TIMING, Timing

REPORTED = ("cost", "capacity", "quality", "privacy_cost")
"""What a device can lie about."""


@dataclass(frozen=True)
class Profiles:
    """Many devices. Every array has one entry per device.

    >>> game = sim.Market("three_devices").open_round().game
    >>> game.reports.local_optimum.tolist()
    [25.0, 100.0, 400.0]
    """

    row: Integers
    """Each device's place among all those present: the index into a mechanism's own arrays."""
    device: Integers
    """Each device's number, as in the log."""
    cost: Floats
    cost_exponent: Floats
    joining_cost: Floats
    capacity: Floats
    quality: Floats
    keeps_model: Booleans
    payoff: Payoffs
    """φ: call it with an accuracy."""
    curve: Curve
    """a(m), the accuracy of training alone: call it with a number of samples."""
    local_optimum: Floats
    """m°, what the device would collect alone."""
    accuracy_alone: Floats
    """a(m°), the accuracy that it would reach alone."""
    utility_alone: Floats
    """φ(a(m°)) less the cost of m°."""
    attributes: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The user's own columns."""
    linear_costs: bool = False
    """Whether every `cost_exponent` is known to be 1, which saves taking powers."""
    falls_back: Booleans | bool = True
    """Whether it uses its own model when that beats the one it is given. A bool holds for all."""
    tests_on_own: Booleans | bool = False
    """Whether it values a model by its own accuracy, and not by the common one."""
    holdings: Holdings | None = None
    """The devices' data. None where beliefs are pooled or a curve, which do not ask about it."""
    valued: Callable[[], Floats] | None = None
    """What gives `value`, within a rule."""
    modes: Modes = NEUTRAL_MODES
    usual_steps: Floats | float = np.nan
    """Each device's local steps where no mode sets them."""
    timing: Timing = NEUTRAL_TIMING
    market: Integers | None = None
    """In a stack, which holds copies of a market one after the other: the copy that each is in."""
    names: Names | None = None
    """Who is behind each device, where any has several names. Reports never have it."""

    def __post_init__(self) -> None:
        # Plug-ins get these very arrays, and an in-place sort there would swap true costs.
        for value in (*vars(self).values(), self.payoff.scale, *self.attributes.values()):
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __len__(self) -> int:
        return len(self.row)

    @property
    def markets(self) -> int:
        """How many markets these devices make up. They must be all those of each."""
        return 1 if self.market is None else int(self.market[-1]) + 1

    @property
    def market_size(self) -> int:
        """How many devices each of the `markets` has."""
        return len(self) // self.markets

    @property
    def first_rows(self) -> Integers:
        """Where each of the `markets` begins."""
        return np.arange(self.markets) * self.market_size

    def stacked(self, markets: int) -> "Profiles":
        """A stack of so many copies of this market. A device has the same `row` in each."""
        copies = self.take(np.tile(np.arange(len(self)), markets))
        return replace(copies, market=np.repeat(np.arange(markets), len(self)))

    def of_market(self, market: int) -> "Profiles":
        """One market of a stack, by itself."""
        count = self.market_size
        return self.take(slice(market * count, (market + 1) * count), market=None)

    def of_markets(self, markets: Integers) -> "Profiles":
        """A smaller stack, of those of this one's markets that have these rising numbers."""
        if len(markets) == self.markets:
            return self
        count = self.market_size
        rows = (markets[:, None] * count + np.arange(count)).ravel()
        return self.take(rows, market=np.repeat(np.arange(len(markets)), count))

    def by_market(self, values: Numbers) -> Numbers:
        """A stack's values for each device, as [markets, devices]. One market's are unchanged."""
        return values if self.market is None else values.reshape(self.markets, -1)

    def for_devices(self, values: Numbers) -> Numbers:
        """A stack's values for each market, as one for each device. One market's are unchanged."""
        return values if self.market is None else values[self.market]

    def sums(self, values: Numbers, among: Booleans | None = None) -> Numbers:
        """The sum over a market's devices, or those in a mask. A stack has it for each device."""
        if self.market is None:
            return (values if among is None else values[among]).sum(axis=-1)
        values = values if among is None else np.where(among, values, 0)
        return self.for_devices(self.by_market(values).sum(axis=-1))

    @property
    def members(self) -> Members:
        """What pools figures over each real member's names."""
        return ONE_NAME_EACH if self.names is None else self._pooled

    @cached_property
    def _pooled(self) -> Members:
        assert self.names
        return PooledMembers(self.names, self.market)

    @property
    def real(self) -> "Profiles":
        """Each device with its real member's figures. Names share its utility alone equally."""
        if self.names is None:
            return self
        whole = {key: getattr(self.names, key) for key in OF_THE_MEMBER}
        return replace(self, **whole | {"utility_alone": whole["utility_alone"] / self.names.count})

    @property
    def value(self) -> Floats:
        """In a rule: what each upload is worth, with the shape of the contributions."""
        if self.valued is None:
            raise MarketError(
                "own.value is known only in a rule, and only where the scenario has a valuation "
                "or the mechanism sets needs_values = True"
            )
        return self.valued()

    @property
    def rho(self) -> Floats:
        """The privacy that each device says it spends in a round. Without any, infinity."""
        return self._for_each(self.modes.now.rho)

    @property
    def clip(self) -> Floats:
        """The length to which each cuts a sample's gradient. Without privacy, infinity."""
        return self._for_each(self.modes.now.clip)

    @property
    def local_steps(self) -> Floats:
        """Each one's steps per communication round. NaN for "epoch", or with none stated."""
        stated = self.modes.now.local_steps
        return self._for_each(np.where(np.isnan(stated), self.usual_steps, stated))

    @property
    def chance(self) -> Floats:
        """The chance that each chooses to take part in a communication round, by its mode."""
        return self._for_each(self.modes.now.chance)

    @property
    def flag_chance(self) -> Floats:
        """The foreseen chance that each is flagged, if it claims anything in time."""
        return self._for_each(self.modes.flag_chance(self.timing.availability))

    @property
    def speed(self) -> Floats:
        """Each device's samples per second, in its mode. Infinity where none is stated."""
        return self._for_each(self._timing_in_modes.speed)

    @property
    def latency(self) -> Floats:
        """The seconds that each device loses in a communication round, whatever it gives."""
        return self._for_each(self._timing_in_modes.latency)

    @property
    def availability(self) -> Floats:
        """The chance that each device can be reached in a communication round."""
        return self._for_each(self.timing.availability)

    @property
    def deadline(self) -> float:
        """The seconds that the server waits in a communication round. It may be infinity."""
        return self.timing.deadline

    @property
    def most_in_time(self) -> Floats:
        """Each one's largest whole contribution within its capacity that meets the deadline."""
        return np.minimum(np.floor(self._late_beyond), self.capacity)

    def upload_time(self, contribution: Numbers) -> Floats:
        """The seconds that a communication round takes with contributions [..., devices]."""
        return self._timing_in_modes.seconds(contribution, self.local_steps)

    def with_deadline(self, deadline: float | None) -> "Profiles":
        """These devices under a mechanism's deadline in seconds, or with None the server's."""
        return self.with_parts(timing=self.timing.under(deadline))

    def received(self, claimed: Floats) -> Floats:
        """What the server gets of these claims: all of one, or nothing of one that is late."""
        if self.deadline == np.inf:
            return claimed
        return np.where(claimed > self._late_beyond, 0.0, claimed)

    def in_modes(self, mode: Numbers) -> "Profiles":
        """These devices, each in the mode of this number."""
        return self.with_parts(modes=self.modes.switched(mode))

    def taken_for_honest(self) -> "Profiles":
        """These devices, with an honest mode in the place of each that cheats."""
        return self.with_parts(modes=self.modes.taken_for_honest())

    def with_parts(self, **parts: Any) -> "Profiles":
        """These devices with other fields. No copy is made where nothing changes."""
        for name, part in parts.items():
            if part is not getattr(self, name):
                return replace(self, **parts)
        return self

    def collected(self, claimed: Floats) -> Floats:
        """What their modes have the devices really collect of these claims."""
        return self.modes.collected(claimed)

    def own_model(self, collected: Floats) -> Floats:
        """The accuracy that a joined device could reach by itself on what it collected."""
        return self.curve(self.modes.for_own_model(collected))

    @cached_property
    def _late_beyond(self) -> Floats:
        return self._timing_in_modes.late_beyond(self.local_steps)

    @property
    def _timing_in_modes(self) -> Timing:
        """The devices' timing, with the speeds and latencies that their modes set."""
        if not self.modes.sets_timing:
            return self.timing
        timing, now = self.timing, self.modes.now
        speed = np.where(np.isnan(now.speed), timing.speed, now.speed)
        latency = np.where(np.isnan(now.latency), timing.latency, now.latency)
        return replace(timing, speed=speed, latency=latency)

    def _for_each(self, values: Floats) -> Floats:
        """One entry per device, where a neutral mode or timing has one for all."""
        count = len(self)
        return values if values.shape[-1] == count else np.full(count, values[0])

    def cost_of(self, contribution: Numbers) -> Floats:
        """The cost c·m^e of contributions [..., devices]."""
        if self.linear_costs:
            return self.cost * contribution
        return self.cost * contribution**self.cost_exponent

    def alone(self, samples: Numbers) -> Floats:
        """The utility of training alone on so many samples."""
        return self.payoff(self.curve(samples)) - self.cost_of(samples)

    def take(self, rows: search.Rows, **other: Any) -> "Profiles":
        """Some of the devices, with any `other` fields."""
        if isinstance(rows, slice) and rows == slice(None) and not other:
            return self
        taken: dict[str, Any] = {
            name: value[rows] if isinstance(value, np.ndarray) else value
            for name, value in vars(self).items()
            if name[0] != "_"  # a cached property
        }
        taken["payoff"], taken["curve"] = self.payoff.take(rows), self.curve.take(rows)
        taken["attributes"] = {name: values[rows] for name, values in self.attributes.items()}
        taken["holdings"] = self.holdings and self.holdings.take(rows)
        taken["modes"] = self.modes.take(rows)
        taken["timing"] = self.timing.take(rows)
        taken["names"] = self.names and self.names.take(rows)
        return Profiles(**taken | other)

    def solved(self, rows: Integers | None = None) -> "Profiles":
        """These devices with the stand-alone figures of `rows`, or of all, worked out anew."""
        rows = np.arange(len(self)) if rows is None else rows
        optimum, points = self.local_optimum.copy(), search.grid_size(self.market_size)
        optimum[rows] = search.in_batches(
            lambda part: _local_optimum(self.take(rows[part]), points),
            len(rows),
            search.batch_size(points),
        )[0]
        return replace(
            self,
            local_optimum=optimum,
            accuracy_alone=self.curve(optimum),
            utility_alone=self.alone(optimum),
        )

    def with_cost(self, cost: Floats) -> "Profiles":
        """These devices at other costs, as the server sees those that misreport."""
        return self.reporting("cost", cost)

    def reportable(self, key: str) -> Floats:
        """Each device's value of one of the keys in `REPORTED`."""
        if key == "privacy_cost":
            return self._for_each(self.modes.privacy_cost)
        return getattr(self, key)

    def reporting(self, key: str, values: Floats) -> "Profiles":
        """These devices as the server sees them, if they report these values of a key."""
        if key == "capacity":  # whole samples, but a rounding error must not cost one
            values = np.where(values == self.capacity, values, np.floor(values + 1e-9))
        if not len(changed := np.flatnonzero(values != self.reportable(key))):
            return self
        if key == "privacy_cost":
            modes = replace(self.modes, privacy_cost=values)
            return replace(self, modes=modes, attributes={**self.attributes, key: values})
        return replace(self, **{key: values}).solved(changed)


def _local_optimum(devices: Profiles, points: int) -> tuple[Floats, Floats]:
    zero = np.zeros(len(devices))
    return search.maximise(
        lambda rows: devices.take(rows).alone, zero, devices.capacity, (), points
    )
