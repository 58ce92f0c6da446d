"""From a model's marks on the test set to its accuracy: for all, and for each device.

A mark is what the metric keeps of one answer, such as whether it is right. An empty array of marks
stands for no model, which scores 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...agents.base import Floats, Integers, rows_by_kind
from ...federated.data.arrays import Data
from ...federated.data.samples import Samples
from ...federated.engines.learner import Learner
from ...federated.metrics import Answers, Marking, title_of

ENOUGH_OWN_ROWS = 30
"""An owner with fewer test rows is tested on everyone's, weighted by its mix of labels."""
NO_MODEL = np.zeros(0, dtype=bool)
_ROWS_PER_TEST_ROW = 2.5
"""Where each seed draws a fifth to test on, all the rows get tested. But they also train each
other's models, which can double the variance (Bengio and Grandvalet, 2004). So they count half."""
_JACKKNIFE_GROUPS = 40
_TYPICAL_MODELS = 3


class CommonTest:
    """The test for any metric. `RecallTest` has short cuts for a mean of recalls."""

    def __init__(
        self, samples: Samples, metric: Marking, targets: np.ndarray, row_of: Integers
    ) -> None:
        """`targets` are all that are scored. Each is in the test row that `row_of` gives."""
        self._samples, self.metric, self._targets, self._row_of = samples, metric, targets, row_of
        self.labels, self._classes = samples.y_test[row_of], len(samples.labels)
        self.counts = np.bincount(self.labels, minlength=self._classes)
        self.mix = metric.class_weights(self.counts)
        """How much each class counts in the common accuracy."""
        self.rows = 1 / float((self.mix**2 / np.maximum(self.counts, 1)).sum())
        """How many rows of equal weight would tell as much of the common accuracy."""
        self.step = float((self.mix / np.maximum(self.counts, 1)).max())
        """The most that one target moves a share of right answers."""
        self.ceiling = 1 - 1 / (2 * len(targets))
        """The highest accuracy that the test set can vouch for: half a target short of 1."""
        self.over_seeds = samples.telling_part * (_ROWS_PER_TEST_ROW if samples.is_drawn else 1)
        """How many test sets a mean over many seeds is as good as. Repeats count as one."""

    def marks(self, answers: Answers) -> np.ndarray:
        """Those of a model that gives these answers."""
        return self.metric.marks(answers) if answers.are_sound else NO_MODEL

    def accuracy(self, marks: np.ndarray) -> float:
        """The common accuracy. Where a user's metric has none for a model, it is 0."""
        score = self.metric.of_marks(marks, self._targets) if len(marks) else 0.0
        return 0.0 if np.isnan(score) else score

    def has_score(self, marks: np.ndarray) -> bool:
        """False where a user's metric gives NaN for a model."""
        return not np.isnan(self.metric.of_marks(marks, self._targets))

    def recall(self, marks: np.ndarray) -> Floats:
        """A score for each class, whose mean by `mix` is the common accuracy."""
        each = self.metric.of_own_class(marks, self._targets) if len(marks) else None
        if each is None:
            return np.full(self._classes, self.accuracy(marks))
        return np.bincount(self.labels, each, self._classes) / np.maximum(self.counts, 1)

    def tells_classes_apart(self, marks: np.ndarray) -> bool:
        """Whether `recall` is more than the common accuracy over again."""
        return self.metric.of_own_class(marks, self._targets) is not None

    def telling_rows(self, marks: np.ndarray) -> float:
        """On how many rows a share of right answers would be as certain as this model's score.

        The variance is a jackknife's, which leaves out whole rows, such as passages, in groups.
        """
        rows, accuracy = len(self._samples.y_test), self.accuracy(marks)
        groups = min(_JACKKNIFE_GROUPS, rows)
        if not (0 < accuracy < 1 and groups > 1):
            return self.rows
        group = (np.random.default_rng(0).permutation(rows) % groups)[self._row_of]
        kept = (weights for at in range(groups) if (weights := 1.0 * (group != at)).any())
        scores = np.array([self.metric.weighted(marks, self._targets, each) for each in kept])
        variance = (groups - 1) * scores[valid].var() if (valid := scores == scores).any() else 0
        return max(accuracy * (1 - accuracy) / variance, 1.0) if variance > 1e-15 else self.rows

    def typical(self, tests: Sequence[np.ndarray]) -> np.ndarray:
        """[models, marks]: what stands for some models in `OwnTests.ease`."""
        return np.array(tests[-_TYPICAL_MODELS:])

    def on_mixes(self, marks: np.ndarray, counts: Integers) -> Floats:
        """The accuracy with the rows weighted to each mix of classes. NaN where it has none."""
        mixes, places = np.unique(counts / counts.sum(axis=1)[:, None], return_inverse=True, axis=0)
        weights = (each[self.labels] for each in mixes / np.maximum(self.counts, 1))
        return np.array([self.metric.weighted(marks, self._targets, it) for it in weights])[places]

    def on_rows(self, marks: np.ndarray, rows: Integers) -> float:
        """The accuracy on some of the targets, or NaN."""
        return self.metric.weighted(marks[rows], self._targets[rows], np.ones(len(rows)))

    def usual_on(self, marks: np.ndarray, counts: Integers) -> Floats:
        """What the beliefs expect of a model on some mixes, before any device's own ease."""
        return (self.metric.class_weights(counts) * self.recall(marks)).sum(axis=1)

    def least_score(self, ceiling: Floats) -> Floats:
        """What a measured 0 is taken for. An R² that is held there may be nowhere near more."""
        return np.full_like(ceiling, 1e-12)

    def label_counts(self, shares: Sequence[np.ndarray]) -> Integers:
        """[devices, classes]: how many of each one's training samples truly are of each class."""
        holder = np.repeat(np.arange(len(shares)), list(map(len, shares)))
        cells = holder * self._classes + self._samples.y_train[np.concatenate(shares)]
        return np.bincount(cells, minlength=len(shares) * self._classes).reshape(len(shares), -1)

    def has_rows_of(self, owner: str) -> bool:
        """Whether an owner has enough test rows to be tested on them alone."""
        return owner in self._owned

    def on_validation(self, rows: Integers, learner: Learner) -> "CommonTest":
        """The same kind of test, on these rows of the training set."""
        samples, indices = self._samples, learner.send(rows)
        x, y = learner.data.x_train[indices], learner.data.y_train[indices]
        owners = samples.owners and replace(samples.owners, test=samples.owners.train[rows])
        row_of = learner.recipe.task.scored_rows(samples.predicted[0][rows])
        samples = replace(samples, y_test=samples.y_train[rows], owners=owners)
        return type(self)(
            samples, self.metric, learner.answers(learner.initial, x, y).targets, row_of
        )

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
        mix = self.metric.class_weights(counts)
        # Rows of unequal weight tell as much as 1 / Σ weight² rows of equal weight would.
        ceiling = 1 - (mix**2 / np.maximum(tested_on, 1)).sum(axis=1) / 2
        return OwnTests(self, counts, mix, rows, ceiling)

    @cached_property
    def _owned(self) -> dict[str, Integers]:
        """The targets of each owner that has enough."""
        if not (owners := self._samples.owners):
            return {}
        return {
            owners.names[owner]: rows
            for owner, rows in rows_by_kind(owners.test[self._row_of])
            if owner >= 0 and len(rows) >= ENOUGH_OWN_ROWS
        }


class RecallTest(CommonTest):
    """A mark says whether a row is classified correctly, or gives the chance of that."""

    def recall(self, marks: np.ndarray) -> Floats:
        """The accuracy on each class."""
        right = np.bincount(self.labels, marks, self._classes) if len(marks) else 0
        return right / np.maximum(self.counts, 1)

    def tells_classes_apart(self, marks: np.ndarray) -> bool:
        return True

    def telling_rows(self, marks: np.ndarray) -> float:
        return self.rows

    def typical(self, tests: Sequence[np.ndarray]) -> np.ndarray:
        return np.mean(tests, axis=0)[None]

    def least_score(self, ceiling: Floats) -> Floats:
        return 1 - ceiling

    def on_mixes(self, marks: np.ndarray, counts: Integers) -> Floats:
        return self.usual_on(marks, counts)


@dataclass(frozen=True)
class OwnTests:
    """How some devices each test a model."""

    common: CommonTest
    counts: Integers
    """[devices, classes]: the samples that each one's mix goes by."""
    mix: Floats
    """[devices, classes]: how much each class counts."""
    rows: dict[int, Integers]
    """By their place, the test rows of those that have enough of their own."""
    ceiling: Floats
    """Half a row short of 1."""

    def accuracy(self, marks: np.ndarray) -> Floats:
        """Each device's accuracy. Where its own test can give none, it is the common one."""
        accuracy = self.where_defined(marks)
        if np.isnan(accuracy).any():
            accuracy = np.nan_to_num(accuracy, nan=self.common.accuracy(marks))
        return np.minimum(accuracy, self.ceiling)

    def where_defined(self, marks: np.ndarray) -> Floats:
        """NaN for a device whose test has no such score, as an AUC on one class."""
        accuracy, by_mix = np.zeros(len(self.counts)), np.ones(len(self.counts), dtype=bool)
        if len(marks):
            by_mix[list(self.rows)] = False
            accuracy[by_mix] = self.common.on_mixes(marks, self.counts[by_mix])
            accuracy[list(self.rows)] = [
                self.common.on_rows(marks, it) for it in self.rows.values()
            ]
        return accuracy

    def ease(self, typical: np.ndarray) -> Floats:
        """The odds of each one's own accuracy, over those that the beliefs would expect of it."""
        both = [(self.accuracy(it), self.common.usual_on(it, self.counts)) for it in typical]
        least = self.common.least_score(self.ceiling)
        own, usual = np.clip(np.mean(both, axis=0), least, self.ceiling)
        return own / (1 - own) / (usual / (1 - usual))


def common_test(samples: Samples, data: Data, learner: Learner) -> tuple[CommonTest, Answers]:
    """The test of a learner's task and metric, and the answers to it that take no training."""
    recipe = learner.recipe
    guess = recipe.task.guess(data, lambda: learner.answers(learner.initial))
    if np.isnan(recipe.marking.of(guess)) and recipe.marking.undefined:
        raise ValueError(
            f"training.metric: the test set has no {title_of(recipe.metric)}, since "
            f"{recipe.marking.undefined}; give it more samples, or choose another metric"
        )
    kind = RecallTest if recipe.goes_by_recall else CommonTest
    row_of = recipe.task.scored_rows(samples.predicted[1])
    return kind(samples, recipe.marking, guess.targets, row_of), guess
