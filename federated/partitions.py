"""Dealing the training samples out, so that no sample has two owners."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .errors import require, users_code
from .parameters import Parameters, defined_after


@dataclass(frozen=True)
class Partition(Parameters, ABC):
    """A way to deal samples that have no owners. docs/how-to/extending.md has an example.

    >>> class InOrder(federated.Partition):
    ...     def deal(self, labels, devices, sizes, seed):
    ...         return np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])
    >>> shares = InOrder().deal(np.zeros(9), np.arange(2), np.array([1, 2]), 0)
    >>> [share.tolist() for share in shares]
    [[0], [1, 2]]
    """

    skewed: ClassVar[bool] = True
    """Whether devices' samples may differ in kind, so that each needs a curve of its own."""

    def __init_subclass__(cls) -> None:
        """A new way to deal is not known to be even, whichever class it inherits from."""
        if defined_after(cls, "deal", "skewed"):
            cls.skewed = True

    @abstractmethod
    def deal(
        self, labels: np.ndarray, devices: Sequence[int], sizes: Sequence[int], seed: int
    ) -> list[np.ndarray]:
        """For each of these devices, as many positions in `labels` as its entry in `sizes`.

        `labels` are the class numbers of the samples that nobody holds, in random order. No
        position may be given twice. A device that contributes m samples gives its first m.
        """


@dataclass(frozen=True)
class IID(Partition):
    """Every device draws from the same distribution."""

    skewed: ClassVar[bool] = False

    def deal(
        self, labels: np.ndarray, devices: Sequence[int], sizes: Sequence[int], seed: int
    ) -> list[np.ndarray]:
        return np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])


@dataclass(frozen=True)
class Dirichlet(Partition):
    """Each device's mix of classes is drawn from a symmetric Dirichlet distribution.

    When a class runs out, a device fills up from the classes that are left, in its own proportions.
    """

    alpha: float = 0.5

    def __post_init__(self) -> None:
        require(self.alpha > 0, "alpha must be above 0")

    def deal(
        self, labels: np.ndarray, devices: Sequence[int], sizes: Sequence[int], seed: int
    ) -> list[np.ndarray]:
        by_class, left = np.argsort(labels, kind="stable"), np.bincount(labels)
        ends = np.cumsum(left)
        shares = [np.empty(0, dtype=np.int64)] * len(devices)
        # Whoever is dealt last takes what is left, so that must not always be the last group.
        for place in np.random.default_rng(seed).permutation(len(devices)):
            random = np.random.default_rng([seed, devices[place]])
            mix = random.dirichlet(np.full(len(left), self.alpha)) + 1e-300
            counts = np.zeros_like(left)
            while missing := sizes[place] - counts.sum():  # each pass ends it or empties a class
                chances = mix * (counts < left)
                drawn = random.multinomial(missing, chances / chances.sum())
                counts = np.minimum(counts + drawn, left)
            spans = zip(ends - left, counts, strict=True)
            taken = np.concatenate([by_class[start : start + count] for start, count in spans])
            shares[place], left = random.permutation(taken), left - counts
        return shares


@dataclass(frozen=True)
class Shards(Partition):
    """The samples are sorted by label, and each device gets a few stretches of them."""

    per_device: int = 2

    def __post_init__(self) -> None:
        require(self.per_device >= 1, "per_device must be at least 1")

    def deal(
        self, labels: np.ndarray, devices: Sequence[int], sizes: Sequence[int], seed: int
    ) -> list[np.ndarray]:
        random = np.random.default_rng([seed, devices[0]])
        lengths = ((np.asarray(sizes)[:, None] + range(self.per_device)) // self.per_device).ravel()
        order = random.permutation(len(lengths))
        skipped = np.sort(random.integers(len(labels) - sum(sizes) + 1, size=len(lengths)))
        starts = np.empty_like(lengths)
        starts[order] = np.cumsum(lengths[order]) - lengths[order] + skipped
        by_class = np.argsort(labels, kind="stable")
        shards = [by_class[at : at + length] for at, length in zip(starts, lengths, strict=True)]
        return [
            random.permutation(np.concatenate(shards[first : first + self.per_device]))
            for first in range(0, len(shards), self.per_device)
        ]


PARTITIONS: dict[str, type[Partition]] = {"iid": IID, "dirichlet": Dirichlet, "shards": Shards}


def redeal(
    held: dict[int, np.ndarray],
    wanted: dict[int, int],
    pool: np.ndarray,
    labels: np.ndarray,
    partition: Partition,
    seed: int,
) -> dict[int, np.ndarray]:
    """Shares of the wanted sizes. Devices keep what they hold, and top up from what nobody does."""
    require(
        sum(wanted.values()) <= len(pool),
        f"the devices need {sum(wanted.values())} samples, but only {len(pool)} can be dealt",
    )
    shares = {device: held.get(device, pool[:0])[:size] for device, size in wanted.items()}
    short = [device for device, size in wanted.items() if len(shares[device]) < size]
    if short:
        free = pool[~np.isin(pool, np.concatenate(list(shares.values())))]
        sizes = [wanted[device] - len(shares[device]) for device in short]
        dealt = _checked_deal(partition, labels[free], short, sizes, seed)
        for device, places in zip(short, dealt, strict=True):
            shares[device] = np.concatenate([shares[device], free[places]])
    return shares


def _checked_deal(
    partition: Partition, labels: np.ndarray, devices: list[int], sizes: list[int], seed: int
) -> list[np.ndarray]:
    name = f"the partition {type(partition).__name__}"
    with users_code(f"{name} failed"):
        dealt = [
            np.ravel(each) for each in partition.deal(labels, list(devices), list(sizes), seed)
        ]
    require(list(map(len, dealt)) == sizes, f"{name} must give each device its size")
    given = np.concatenate(dealt)
    require(
        given.dtype.kind in "iu" and 0 <= given.min() <= given.max() < len(labels),
        f"{name} must give positions in labels: whole numbers from 0 to {len(labels) - 1}",
    )
    require(len(np.unique(given)) == len(given), f"{name} must give no sample twice")
    return dealt
