"""Setting samples aside for testing and validation, by their content and a seed."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import require
from ..splitmix import scrambled
from .repeats import aside_with_twins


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


def told_apart(content: np.ndarray, labels: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Keys that differ even for rows with the same inputs, and do not follow the rows' order."""
    copy = _places_in_runs(np.lexsort((owner, labels, content)), content)
    return content + scrambled(copy.astype(np.uint64)) * (copy > 0)


def fifth_for_testing(
    content: np.ndarray, labels: np.ndarray, owner: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to train on and the rows to test on, each in an order that is drawn too.

    A row's lot follows from its `content` key and the seed. So reordering the rows changes nothing,
    and editing one moves few others. Rows with one key share their lot.
    """
    random = np.random.default_rng(seed)
    salt = random.integers(2**64, dtype=np.uint64)

    def order_by_lot(keys: np.ndarray) -> np.ndarray:
        return np.argsort(scrambled(scrambled(keys + salt)), kind="stable")

    order = order_by_lot(told_apart(content, labels, owner))
    content, owner, labels = content[order], owner[order], labels[order]
    labels = _rarest_among_twins(content, labels)

    def pick(rows: np.ndarray) -> np.ndarray:
        by_lot = order_by_lot(content[rows])
        count, own = min(math.ceil(len(rows) / 5), spare_samples(owner[rows])), rows[by_lot]
        return within_owners(owner[own], labels[own], count, random)[np.argsort(by_lot)]

    is_test = aside_with_twins(content, owner, pick)
    require(
        is_test.any(),
        "every owner has a single sample, or only copies of one, so none is left for the test set",
    )
    return order[~is_test], order[is_test]


def _rarest_among_twins(content: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Rows with the same inputs go together, and count for their rarest class."""
    by_rarity = np.lexsort((labels, np.bincount(labels)[labels]))
    _, first, group = np.unique(content[by_rarity], return_index=True, return_inverse=True)
    return labels[by_rarity][first][group][np.argsort(by_rarity)]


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
