"""False names: one real member that appears as several devices, with its data split or copied."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..base import Arrays, Booleans, Floats, Integers, Numbers

OF_THE_MEMBER = ("capacity", "local_optimum", "accuracy_alone", "utility_alone")
"""The figures in which a name differs from the real member behind it."""


@dataclass(frozen=True, kw_only=True)
class Names(Arrays):
    """Who is behind each device. The last four arrays are the real member's, with all its data."""

    member: Integers
    """The number of the member's own device."""
    place: Integers
    """0 for a member's own name, and from 1 for its aliases."""
    count: Integers
    """How many names the member has."""
    copies: Booleans
    """Whether each of its names offers all its data. Otherwise they take its samples in turn."""
    capacity: Floats
    local_optimum: Floats
    accuracy_alone: Floats
    utility_alone: Floats

    @property
    def capacity_of_each(self) -> Floats:
        """How many samples each name holds."""
        part = np.ceil((self.capacity - self.place) / self.count).clip(min=0)
        return np.where(self.copies | (self.count == 1), self.capacity, part)

    def shares(self, devices: Integers, held: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
        """The samples of each of these `devices`, from those that the real members hold."""
        step = np.where(self.copies, 1, self.count)
        each = zip(devices, self.member, self.place % step, step, strict=True)
        return {int(device): held[member][first::by] for device, member, first, by in each}


class Members:
    """Pools figures over each member's names. Here every member has one, so nothing changes."""

    is_neutral: ClassVar[bool] = True

    def sum(self, values: Numbers) -> Numbers:
        """For each name, the sum over its member's."""
        return values

    def mean(self, values: Numbers) -> Numbers:
        """For each name, an equal part of that sum."""
        return values

    def most(self, values: Numbers) -> Numbers:
        """For each name, the largest among its member's."""
        return values

    def product(self, values: Numbers) -> Numbers:
        """For each name, the product over its member's."""
        return values

    def fresh(self, samples: Floats) -> Floats:
        """What is new in each name's samples. Of copies, only the largest is."""
        return samples


class PooledMembers(Members):
    """`Members` for some devices that include all the names of each."""

    is_neutral: ClassVar[bool] = False

    def __init__(self, names: Names, market: Integers | None) -> None:
        """`market` is that of each device, in a stack."""
        key = names.member + (0 if market is None else market * (names.member.max() + 1))
        self.names, self._pool = names, np.unique(key, return_inverse=True)[1]

    def sum(self, values: Numbers) -> Numbers:
        return self._reduced(np.add, values)

    def mean(self, values: Numbers) -> Numbers:
        return self.sum(values) / self.names.count

    def most(self, values: Numbers) -> Numbers:
        return self._reduced(np.maximum, values)

    def product(self, values: Numbers) -> Numbers:
        return self._reduced(np.multiply, values)

    def fresh(self, samples: Floats) -> Floats:
        return np.where(self.names.copies & ~self.leads(samples), 0.0, samples)

    def leads(self, samples: Floats) -> Booleans:
        """Which name of each member has the most samples. The first wins a tie."""
        rank = np.where(samples == self.most(samples), -self.names.place, -np.inf)
        return rank == self.most(rank)

    @cached_property
    def _runs(self) -> tuple[Integers, Integers]:
        """An order in which each member's names are together, and where each member starts."""
        order = np.argsort(self._pool, kind="stable")
        return order, np.flatnonzero(np.diff(self._pool[order], prepend=-1))

    def _reduced(self, operation: np.ufunc, values: Numbers) -> Floats:
        order, starts = self._runs
        return operation.reduceat((values + np.zeros(len(order)))[order], starts)[self._pool]


ONE_NAME_EACH = Members()
