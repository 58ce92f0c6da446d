"""Setting samples aside for testing and validation, by their content and a seed."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import require
from ..splitmix import scrambled


def content_keys(x: np.ndarray) -> np.ndarray:
    """A 64-bit digest of each sample's values, whatever type of number holds them."""
    digests = (
        hashlib.blake2b((row.astype(np.float64) + 0.0).tobytes(), digest_size=8).digest()
        for row in x.reshape(len(x), -1)
    )
    return np.frombuffer(b"".join(digests), "<u8")


def by_name(places: np.ndarray, names: Sequence[Any]) -> np.ndarray:
    """Places in `names`, renumbered so that neither the list's order nor letter case counts."""
    order = sorted(range(len(names)), key=lambda at: (str(names[at]).casefold(), str(names[at])))
    return np.argsort(order)[places]


def fifth_for_testing(
    content: np.ndarray, labels: np.ndarray, owner: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on and the rows to test on, each in an order that is drawn too.

    A row's lot follows from its `content` key and the seed. So reordering the rows changes nothing,
    and editing one moves few others.
    """
    count = min(math.ceil(len(labels) / 5), spare_samples(owner))
    require(count, "every owner has a single sample, so none is left for the test set")
    random = np.random.default_rng(seed)
    copy = _places_in_runs(np.lexsort((owner, labels, content)), content)
    seeded = scrambled(content + random.integers(2**64, dtype=np.uint64))
    lots = scrambled(seeded + copy.astype(np.uint64))
    order = np.argsort(lots, kind="stable")
    is_test = within_owners(owner[order], labels[order], count, random)
    return order[~is_test], order[is_test]


def spare_samples(owner: np.ndarray) -> int:
    """How many samples can be set aside, if each owner is to keep one."""
    return len(owner) - len(np.unique(owner))


def within_owners(
    owner: np.ndarray, labels: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Which `count` samples to set aside: the same part of each owner's, and of its classes.

    The samples must be in random order, since those that come first go. Each owner keeps one.
    `random` decides which classes are rounded up, but not how many samples an owner gives.
    """
    sizes = np.bincount(owner)
    spare = np.cumsum(np.maximum(sizes - 1, 0))
    parts = np.diff(np.rint(spare * count / max(spare[-1], 1)).astype(int), prepend=0)

    strata, stratum, members = np.unique(
        owner * (labels.max() + 1) + labels, return_inverse=True, return_counts=True
    )
    whose = strata // (labels.max() + 1)
    ends = np.cumsum(members) - (np.cumsum(sizes) - sizes)[whose]
    start = (random.random(len(sizes)) * sizes).astype(int)[whose]
    taken, before = ((start + at * parts[whose]) // sizes[whose] for at in (ends, ends - members))
    return _places_in_runs(np.argsort(stratum, kind="stable"), stratum) < (taken - before)[stratum]


def _places_in_runs(order: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each value, how many equal ones come before it in an `order` that sorts them."""
    places, ordered = np.empty(len(order), dtype=np.int64), values[order]
    places[order] = np.arange(len(order)) - ordered.searchsorted(ordered)
    return places
