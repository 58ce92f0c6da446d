"""Setting samples aside for testing and validation."""

import numpy as np

from ..errors import require


def fifth_for_testing(labels: np.ndarray, owner: np.ndarray | None) -> np.ndarray:
    """Which samples become the test set. No seed changes it, so that all runs share one."""
    count = -(-len(labels) // 5)
    if owner is None:
        return np.random.RandomState(0).permutation(len(labels)) < count
    count = min(count, spare_samples(owner))
    require(count, "every owner has a single sample, so none is left for the test set")
    return within_owners(owner, labels, count, np.random.RandomState(0).permutation(len(owner)))


def spare_samples(owner: np.ndarray) -> int:
    """How many samples can be set aside, if each owner is to keep one."""
    return len(owner) - len(np.unique(owner))


def within_owners(
    owner: np.ndarray, labels: np.ndarray, count: int, shuffled: np.ndarray
) -> np.ndarray:
    """Which `count` samples to set aside: the same part of each owner's, and of its classes.

    Each owner keeps its first sample in the random order `shuffled`. Its others are lined up by
    class, and samples are taken from that line at even steps. So luck decides which samples an
    owner gives up, but not how many.
    """
    kept = np.unique(owner[shuffled], return_index=True)[1]
    spare = np.delete(shuffled, kept)
    line = spare[np.lexsort((labels[spare], owner[spare]))]
    aside = np.zeros(len(owner), dtype=bool)
    aside[line[(2 * np.arange(count) + 1) * len(line) // max(2 * count, 1)]] = True
    return aside
