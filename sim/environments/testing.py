"""From the test rows that a model gets right to its accuracy: for all, and for each device."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...agents.base import Floats, Integers, rows_by_kind
from ...federated.data.samples import Samples
from ...federated.metrics import Metric, class_weights, score_rows

ENOUGH_OWN_ROWS = 30
"""An owner with fewer test rows is tested on everyone's, weighted by its mix of labels."""
_ROWS_PER_TEST_ROW = 2.5
"""Where each seed draws a fifth to test on, all the rows get tested. But they also train each
other's models, which can double the variance (Bengio and Grandvalet, 2004). So they count half."""


class CommonTest:
    """`is_right` holds, for each test row, whether a model classifies it correctly."""

    def __init__(self, samples: Samples, metric: Metric) -> None:
        self._samples = samples
        self.metric: Metric = metric
        self.labels, self._classes = samples.y_test, len(samples.labels)
        self.counts = np.bincount(self.labels, minlength=self._classes)
        self.mix = class_weights(metric, self.counts)
        """How much each class counts in the common accuracy."""
        self.rows = 1 / float((self.mix**2 / np.maximum(self.counts, 1)).sum())
        """How many rows of equal weight would tell as much of the common accuracy."""
        per_test_row = samples.telling_part * (_ROWS_PER_TEST_ROW if samples.is_drawn else 1)
        self.rows_over_seeds = self.rows * per_test_row
        """How many such rows a mean over many seeds is as good as. Repeats count as one."""

    def accuracy(self, is_right: np.ndarray) -> float:
        """The common accuracy."""
        return score_rows(self.metric, is_right, self.labels)

    def recall(self, is_right: np.ndarray) -> Floats:
        """The accuracy on each class."""
        return np.bincount(self.labels, is_right, self._classes) / np.maximum(self.counts, 1)

    def label_counts(self, shares: Sequence[np.ndarray]) -> Integers:
        """[devices, classes]: how many of each one's training samples truly are of each class."""
        holder = np.repeat(np.arange(len(shares)), list(map(len, shares)))
        cells = holder * self._classes + self._samples.y_train[np.concatenate(shares)]
        return np.bincount(cells, minlength=len(shares) * self._classes).reshape(len(shares), -1)

    def has_rows_of(self, owner: str) -> bool:
        """Whether an owner has enough test rows to be tested on them alone."""
        return owner in self._owned

    def own_tests(self, shares: Sequence[np.ndarray], owners: Sequence[str]) -> "OwnTests":
        """The tests of the devices that hold these samples. An owner of "" has no test rows."""
        counts = self.label_counts(shares) * (self.counts > 0)
        counts[~counts.any(axis=1)] = self.counts  # it holds nothing that can be tested
        tested_on = np.tile(self.counts, (len(shares), 1))
        rows = {
            place: self._owned[name] for place, name in enumerate(owners) if name in self._owned
        }
        for place, own in rows.items():
            counts[place] = tested_on[place] = np.bincount(
                self.labels[own], minlength=self._classes
            )
        mix = class_weights(self.metric, counts)
        # Rows of unequal weight tell as much as 1 / Σ weight² rows of equal weight would.
        ceiling = 1 - (mix**2 / np.maximum(tested_on, 1)).sum(axis=1) / 2
        return OwnTests(self, mix, rows, ceiling)

    @cached_property
    def _owned(self) -> dict[str, Integers]:
        """The test rows of each owner that has enough."""
        if not (owners := self._samples.owners):
            return {}
        return {
            owners.names[owner]: rows
            for owner, rows in rows_by_kind(owners.test)
            if owner >= 0 and len(rows) >= ENOUGH_OWN_ROWS
        }


@dataclass(frozen=True)
class OwnTests:
    """How some devices each test a model."""

    common: CommonTest
    mix: Floats
    """[devices, classes]: how much each class counts."""
    rows: dict[int, Integers]
    """By their place, the test rows of those that have enough of their own."""
    ceiling: Floats
    """Half a row short of 1."""

    def accuracy(self, is_right: np.ndarray) -> Floats:
        """Each device's accuracy. `is_right` may also be the chance of being right."""
        accuracy, labels = self._on_mix(is_right), self.common.labels
        for place, own in self.rows.items():
            counts = np.bincount(labels[own], minlength=self.mix.shape[1])
            accuracy[place] = (
                is_right[own] * self.mix[place, labels[own]] / counts[labels[own]]
            ).sum()
        return np.minimum(accuracy, self.ceiling)

    def ease(self, chance_right: Floats) -> Floats:
        """The odds of being right on each one's own rows, over those on other rows of that mix."""
        own, usual = (
            np.clip(each, 1 - self.ceiling, self.ceiling)
            for each in (self.accuracy(chance_right), self._on_mix(chance_right))
        )
        return own / (1 - own) / (usual / (1 - usual))

    def _on_mix(self, is_right: np.ndarray) -> Floats:
        return (self.mix * self.common.recall(is_right)).sum(axis=1)
