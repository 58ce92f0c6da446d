"""What a belief is: a formula from totals to accuracy, and a way to fit it to real training."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..base import Floats, Integers, Numbers, Settings, Totals
from ..devices.profiles import Profiles

Fitted = Mapping[str, Numbers]
"""What `Belief.fit` found: numbers and arrays of them, by name."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The trainings that have been seen, the oldest first. Each has one entry in the arrays.

    >>> seen = agents.Evidence(
    ...     totals={"contribution": np.array([10.0, 100.0])},
    ...     accuracy=np.array([0.5, 0.8]),
    ...     recall=np.array([[0.4, 0.6], [0.8, 0.8]]),
    ...     round=np.array([0, 1]),
    ...     test_mix=np.array([0.5, 0.5]),
    ...     ceiling=0.99,
    ... )
    >>> seen.take(seen.round > 0).accuracy.tolist()
    [0.8]
    """

    totals: Mapping[str, Floats]
    """`contribution`, `devices` and the belief's summands."""
    accuracy: Floats
    recall: Floats
    """The accuracy on each class, as [trainings, classes]. It is 0 for one with no test row."""
    round: Integers
    """The market's round, or 0 for a training of the calibration."""
    test_mix: Floats
    """How much each class counts: `accuracy` is the sum of `test_mix * recall`."""
    ceiling: float
    """The highest accuracy that the test set can vouch for."""
    goes_by_recall: bool = True
    """False for a score such as an AUC or an R², which `recall` then holds for every class."""
    are_ordered: bool = False
    """Whether the classes are ranges of a quantity, from the lowest up."""

    def __post_init__(self) -> None:
        # A belief gets these very arrays, which checkpoints and snapshots share.
        for values in (
            *self.totals.values(),
            self.accuracy,
            self.recall,
            self.round,
            self.test_mix,
        ):
            values.setflags(write=False)

    def __len__(self) -> int:
        return len(self.accuracy)

    def take(self, rows: np.ndarray) -> "Evidence":
        """Some of the trainings."""
        return replace(
            self,
            totals={name: values[rows] for name, values in self.totals.items()},
            accuracy=self.accuracy[rows],
            recall=self.recall[rows],
            round=self.round[rows],
        )

    def joined(self, more: "Evidence") -> "Evidence":
        """These trainings, and then some others."""
        return replace(
            self,
            totals={name: np.append(each, more.totals[name]) for name, each in self.totals.items()},
            accuracy=np.append(self.accuracy, more.accuracy),
            recall=np.concatenate([self.recall, more.recall]),
            round=np.append(self.round, more.round),
        )


class Belief(Settings):
    """How everyone predicts the federation's accuracy. `fit` and `accuracy` are required.

    Methods are pure. What has been learned is in `fitted`, which the market keeps.

    >>> class Logarithmic(agents.Belief):
    ...     def fit(self, evidence):
    ...         logs = np.log1p(evidence.totals["contribution"])
    ...         return {"slope": (evidence.accuracy / logs).mean()}
    ...
    ...     def accuracy(self, fitted, totals):
    ...         return fitted["slope"] * np.log1p(totals["contribution"])
    >>> Logarithmic().accuracy({"slope": 0.1}, {"contribution": 400}).round(2).item()
    0.6
    """

    def summands(self, own: Profiles, contribution: Floats) -> Totals:
        """What to add up over the joined devices, beside `contribution` and `devices`."""
        return {}

    @abstractmethod
    def fit(self, evidence: Evidence) -> Fitted:
        """The formula's parameters. It is called after calibration, and after every round."""

    @abstractmethod
    def accuracy(self, fitted: Fitted, totals: Totals) -> Numbers:
        """The accuracy on the common test set, elementwise. It need not rise with the totals.

        Args:
            fitted: What `fit` last returned.
            totals: `contribution`, `devices` and the summands, as arrays of any one shape.
        """

    def own_accuracy(self, fitted: Fitted, totals: Totals, own: Profiles) -> Numbers:
        """The model's accuracy on each device's own test. By default, the common accuracy."""
        return self.accuracy(fitted, totals)
