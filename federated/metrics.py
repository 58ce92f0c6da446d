"""How predictions become one number. The market calls it the accuracy, whichever it is."""

from typing import Literal

import numpy as np

Metric = Literal["accuracy", "balanced_accuracy"]
"""The share of samples that are right, or the mean of that share over the classes."""


def score(metric: Metric, right: np.ndarray, counts: np.ndarray) -> float:
    """From the number of right predictions, and of samples, in each class."""
    if metric == "accuracy":
        return int(right.sum()) / int(counts.sum())
    return float(np.mean(right[counts > 0] / counts[counts > 0]))


def score_rows(metric: Metric, is_right: np.ndarray, labels: np.ndarray) -> float:
    """From whether each sample was classified correctly, and its class."""
    return score(metric, np.bincount(labels, is_right), np.bincount(labels))


def class_weights(metric: Metric, counts: np.ndarray) -> np.ndarray:
    """How much each class's accuracy counts in the score, given its samples. Classes come last."""
    weights = counts if metric == "accuracy" else counts > 0
    return weights / weights.sum(axis=-1, keepdims=True)


def guessing(metric: Metric, labels: np.ndarray) -> float:
    """The score of always naming the largest class."""
    counts = np.bincount(labels)
    return score(metric, counts * (np.arange(len(counts)) == counts.argmax()), counts)


def largest_step(metric: Metric, labels: np.ndarray) -> float:
    """The most that one sample can move the score."""
    counts = np.bincount(labels)
    counts = counts[counts > 0]
    return 1 / float(counts.sum() if metric == "accuracy" else len(counts) * counts.min())
