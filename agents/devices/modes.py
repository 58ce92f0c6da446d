"""Which modes each device has, and which of them it is in."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..base import Booleans, Floats, Integers, Numbers
from .mode_table import Mode, ModeTable

SCRIPTED = -1
"""The mode of a device whose strategy forges. It looks like the first, and cannot be chosen."""


@dataclass(frozen=True, kw_only=True)
class Modes:
    """Which modes each device has, and is in. Its modes are numbered from 0, as listed."""

    is_neutral: ClassVar[bool] = False

    table: ModeTable
    """Every mode that occurs in the market."""
    twin: Integers
    """For each mode in the table, the honest one that the server takes it for."""
    entry: Integers
    """[most modes + 1, devices] places in the table. The last row is for `SCRIPTED`."""
    count: Integers
    """How many modes each device has. Beyond that, `entry` repeats its first."""
    privacy_cost: Floats
    mode: Integers
    """The number of the mode that each device is in. It may have more axes before the devices'."""
    watched: int = 0
    """How many communication rounds a detector reads. 0 where a flag needs no upload."""
    asked_part: float = 1.0
    """The part of those present that a cohort is expected to have room for."""

    def flag_chance(self, availability: Floats) -> Floats:
        """Each device's chance of a flag. The table has that of a device that is always seen."""
        if not self.watched:
            return self.now.flag_chance
        missed = 1 - availability * self.now.chance * self.asked_part
        return self.now.flag_chance * (1 - missed**self.watched)

    @property
    def most(self) -> int:
        """The largest number of modes that any device in the market has."""
        return len(self.entry) - 1

    @cached_property
    def places(self) -> Integers:
        """Where the mode that each device is in stands in the table."""
        return self.entry[self.mode, np.arange(len(self.count))]

    @cached_property
    def now(self) -> ModeTable:
        """How each device takes part."""
        return self.table.take(self.places)

    def names(self, row: int) -> list[str]:
        """The names of one device's modes."""
        return self.table.name[self.entry[: self.count[row], row]].tolist()

    def take(self, rows: Integers | slice) -> "Modes":
        """The modes of some of the devices."""
        return replace(
            self,
            entry=self.entry[:, rows],
            count=self.count[rows],
            privacy_cost=self.privacy_cost[rows],
            mode=self.mode[..., rows],
        )

    def switched(self, mode: Numbers) -> "Modes":
        """These modes, with the devices in those of other numbers."""
        return replace(self, mode=mode + np.zeros(len(self.count), dtype=np.int64))

    def taken_for_honest(self) -> "Modes":
        """The modes as a server that looks ahead imagines them. Nothing tells who cheats."""
        entry = self.twin[self.entry]
        first_alike = (entry == self.twin[self.places]).argmax(axis=0)
        return replace(self, entry=entry, mode=first_alike)

    def shown(self) -> "Modes":
        """The modes as a rule sees them: an honest one for each device, with no name or costs."""
        count, honest = len(self.count), self.table.take(self.twin[self.places])
        zeros, places = np.zeros(count), np.arange(count)
        return Modes(
            table=replace(honest, name=np.full(count, ""), cost_factor=zeros + 1, fixed_cost=zeros),
            twin=places,
            entry=np.stack([places, places]),
            count=np.ones(count, dtype=np.int64),
            privacy_cost=zeros,
            mode=np.zeros(count, dtype=np.int64),
        )

    def least_cost(self, collecting: Floats, collected: Floats) -> Floats:
        """`cost_of` in each device's cheapest mode."""
        every_mode = self.switched(np.arange(self.most)[:, None])
        return every_mode.cost_of(collecting, collected).min(axis=0)

    def cost_of(self, collecting: Floats, collected: Floats) -> Floats:
        """What joining costs in these modes, where `collecting` is the samples' usual cost."""
        cost = self.now.cost_factor * collecting + self.now.fixed_cost
        if not self.privacy_cost.any():
            return cost
        return cost + self.privacy_cost * np.nan_to_num(self.now.rho, posinf=0) * (collected > 0)

    def collected(self, claimed: Floats) -> Floats:
        """What the devices really collect of their claims: nothing, in a mode that forges."""
        return claimed * ~self.now.forges

    def for_own_model(self, collected: Floats) -> Floats:
        """How many careful samples would train as good a model as those collected."""
        return collected * self.now.own_worth

    def for_belief(self, claimed: Floats, collected: Floats) -> Floats:
        """The amounts to ask a belief about. It knows what a claim in each mode is worth."""
        return claimed

    def granted(self, wished: Numbers, is_scripted: Booleans) -> Numbers:
        """The modes that devices get. A faker has no say, and one that reforms is in its first."""
        return np.where(is_scripted, SCRIPTED, np.maximum(wished, 0))

    def numbers(self, names: np.ndarray) -> tuple[Integers, Booleans]:
        """The number of each device's mode of that name, and whether it has such a mode."""
        matches = self.table.name[self.entry[:-1]] == names
        return matches.argmax(axis=0), matches.any(axis=0)

    @cached_property
    def foresees_flags(self) -> bool:
        """Whether any device reckons with a flag in the mode that it is in."""
        return bool(self.now.flag_chance.any())

    @cached_property
    def sets_timing(self) -> bool:
        """Whether any mode in the table has a speed or a latency."""
        return not np.isnan([self.table.speed, self.table.latency]).all()

    @property
    def lacks_rho(self) -> Booleans:
        """Which devices have a mode with no privacy."""
        return np.isinf(self.table.rho[self.entry].max(axis=0))


class _NeutralModes(Modes):
    """One plain mode for any number of devices. Its arrays have one entry, which broadcasts."""

    is_neutral: ClassVar[bool] = True

    def take(self, rows: Integers | slice) -> Modes:
        return self

    def switched(self, mode: Numbers) -> Modes:
        return self

    def taken_for_honest(self) -> Modes:
        return self

    def shown(self) -> Modes:
        return self

    def names(self, row: int) -> list[str]:
        return [""]

    def least_cost(self, collecting: Floats, collected: Floats) -> Floats:
        return collecting

    def cost_of(self, collecting: Floats, collected: Floats) -> Floats:
        return collecting

    def collected(self, claimed: Floats) -> Floats:
        return claimed

    def for_own_model(self, collected: Floats) -> Floats:
        return collected

    def for_belief(self, claimed: Floats, collected: Floats) -> Floats:
        return collected  # no mode tells the belief that a strategy forges

    def granted(self, wished: Numbers, is_scripted: Booleans) -> Numbers:
        return 0


NEUTRAL_MODES = _NeutralModes(
    table=ModeTable.as_stated([("", Mode())]),
    twin=np.zeros(1, dtype=np.int64),
    entry=np.zeros((2, 1), dtype=np.int64),
    count=np.ones(1, dtype=np.int64),
    privacy_cost=np.zeros(1),
    mode=np.zeros(1, dtype=np.int64),
)
"""The modes of devices in a market where no group has any, and no flag is foreseen."""
