"""Telling forged uploads from real ones, early in training, when the two differ most.

A scenario names these even where nothing is trained, so torch is loaded only to score.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from .errors import require
from .parameters import Parameters
from .scoring.shapley import arrival_gains, exact_shapley

if TYPE_CHECKING:
    from .scoring.validation import Validate
    from .uploads import Uploads


@dataclass(frozen=True)
class Detector(Parameters, ABC):
    """Scores uploads. A device whose mean score is under `threshold` is flagged.

    >>> class Lenient(federated.Detector):
    ...     def score(self, uploads, validate, random):
    ...         return uploads.share
    >>> training = {"dataset": "digits", "model": "logistic", "communication_rounds": 2}
    >>> devices = {"all": {"count": 2, "cost": 0.001, "capacity": 50}}
    >>> keys = {"rounds": 1, "mechanism": "equal_share", "devices": devices}
    >>> result = sim.run(keys | {"training": training, "detector": Lenient()})
    >>> result.agents["flagged"].tolist()
    [False, False]
    """

    most_devices: ClassVar[int] = 10**9
    reads_sums: ClassVar[bool] = False
    """Whether it is shown the sum of each device's updates so far. Only its last score counts."""
    threshold: float = 0.0
    rounds: int = 1
    """How many communication rounds it reads."""
    foreseen: bool | None = field(default=None, kw_only=True)
    fine: float = field(default=0.0, kw_only=True)
    """`foreseen` and `fine` are for the market, which decides what a flag costs."""

    def __post_init__(self) -> None:
        require(self.rounds >= 1, "rounds must be at least 1")

    @abstractmethod
    def score(
        self, uploads: "Uploads", validate: "Validate", random: np.random.Generator
    ) -> np.ndarray:
        """A score for each entry of `uploads.share`. Those with no upload are ignored.

        Args:
            uploads: One communication round's. `uploads.share` has an entry for each device.
            validate: From a flat update to the validation accuracy of the model with it added.
            random: A seeded generator, and the only randomness to use.
        """


@dataclass(frozen=True)
class Cosine(Detector):
    """Flags updates that do not point the way that the others do."""

    threshold: float = 0.05
    rounds: int = 5

    def score(
        self, uploads: "Uploads", validate: "Validate", random: np.random.Generator
    ) -> np.ndarray:
        from .scoring.directions import agreement

        return agreement(uploads)


@dataclass(frozen=True)
class Novelty(Detector):
    """Flags updates that add nothing but noise to the last global step."""

    threshold: float = 0.1
    rounds: int = 5

    def score(
        self, uploads: "Uploads", validate: "Validate", random: np.random.Generator
    ) -> np.ndarray:
        from .scoring.directions import novelty

        return novelty(uploads)


@dataclass(frozen=True)
class Duplicates(Detector):
    """Flags a device whose uploads are nearly those of one with a lower number.

    It compares sums of updates. Those of two copies meet as each passes over the same samples.
    """

    most_devices: ClassVar[int] = 2_000
    reads_sums: ClassVar[bool] = True
    threshold: float = 0.2
    rounds: int = 10

    def score(
        self, uploads: "Uploads", validate: "Validate", random: np.random.Generator
    ) -> np.ndarray:
        from .scoring.directions import distinctness

        return distinctness(uploads)


@dataclass(frozen=True)
class Shapley(Detector):
    """Shapley values, where a coalition is worth the validation accuracy of its mean update.

    They are exact for up to 10 uploads, and else sampled from `permutations` orders.
    """

    most_devices: ClassVar[int] = 200
    permutations: int = 200

    def __post_init__(self) -> None:
        super().__post_init__()
        require(200 <= self.permutations <= 100_000, "permutations must be from 200 to 100,000")

    def score(
        self, uploads: "Uploads", validate: "Validate", random: np.random.Generator
    ) -> np.ndarray:
        from .scoring.coalitions import coalitions

        game = coalitions(uploads, validate, "accuracy", averaged=True)
        scores, players = np.zeros(len(uploads.share)), len(game.rows)
        if players <= 10:
            scores[game.rows] = exact_shapley(game, players)
        else:
            places = np.array([random.permutation(players) for _ in range(self.permutations)])
            scores[game.rows] = arrival_gains(game, places).mean(axis=0)
        return scores


DETECTORS: dict[str, type[Detector]] = {
    "cosine": Cosine,
    "novelty": Novelty,
    "duplicates": Duplicates,
    "shapley": Shapley,
}
