"""Telling forged uploads from real ones, early in training, when the two differ most."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from .errors import require
from .federation import Uploads
from .parameters import Parameters
from .scoring.checks import checked_scores
from .scoring.coalitions import coalitions, without_rounding
from .scoring.directions import agreement, novelty
from .scoring.shapley import arrival_gains, exact_shapley
from .scoring.validation import Validate, Validation


@dataclass(frozen=True)
class Detector(Parameters, ABC):
    """Scores uploads. A device whose mean score is under `threshold` is flagged."""

    most_devices: ClassVar[int] = 10**9
    threshold: float = 0.0
    rounds: int = 1
    """How many communication rounds it reads."""
    foreseen: bool | None = field(default=None, kw_only=True)
    fine: float = field(default=0.0, kw_only=True)
    """These two are for the market, which decides what a flag costs."""

    def __post_init__(self) -> None:
        require(self.rounds >= 1, "rounds must be at least 1")

    @abstractmethod
    def score(
        self, uploads: Uploads, validate: Validate, random: np.random.Generator
    ) -> np.ndarray:
        """A score for each entry of `uploads.share`. Those with no upload are ignored."""


@dataclass(frozen=True)
class Cosine(Detector):
    """Flags updates that do not point the way that the others do."""

    threshold: float = 0.05
    rounds: int = 5

    def score(
        self, uploads: Uploads, validate: Validate, random: np.random.Generator
    ) -> np.ndarray:
        return agreement(uploads)


@dataclass(frozen=True)
class Novelty(Detector):
    """Flags updates that add nothing but noise to the last global step."""

    threshold: float = 0.1
    rounds: int = 5

    def score(
        self, uploads: Uploads, validate: Validate, random: np.random.Generator
    ) -> np.ndarray:
        return novelty(uploads)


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
        self, uploads: Uploads, validate: Validate, random: np.random.Generator
    ) -> np.ndarray:
        game = coalitions(uploads, validate, "accuracy", averaged=True)
        scores, players = np.zeros(len(uploads.share)), len(game.rows)
        if players <= 10:
            scores[game.rows] = exact_shapley(game, players)
        else:
            places = np.array([random.permutation(players) for _ in range(self.permutations)])
            scores[game.rows] = arrival_gains(game, places).mean(axis=0)
        return scores


DETECTORS: dict[str, type[Detector]] = {"cosine": Cosine, "novelty": Novelty, "shapley": Shapley}


class Screening:
    """A detector at work on one federation."""

    def __init__(self, detector: Detector, devices: int, validation: Validation, seed: int) -> None:
        self._detector, self._validation = detector, validation
        self._random, self._rounds = np.random.default_rng(seed), 0
        self._total, self._seen = np.zeros(devices), np.zeros(devices)

    @property
    def watching(self) -> bool:
        """Whether it wants to see another communication round."""
        return self._rounds < self._detector.rounds

    @property
    def is_cut_short(self) -> bool:
        """Whether it has yet to see all the rounds that a user asked for."""
        defaults = {each.name: each.default for each in self._detector.declared()}
        return self.watching and self._detector.rounds != defaults["rounds"]

    def observe(self, uploads: Uploads) -> None:
        """Score one communication round."""
        validate = Validate(self._validation, uploads.start)
        scores = self._detector.score(uploads, validate, self._random)
        name = f"the detector {type(self._detector).__name__}"
        self._total += checked_scores(scores, uploads, name)
        self._seen += uploads.share > 0
        self._rounds += 1

    @property
    def screened(self) -> np.ndarray:
        """Which devices it has seen."""
        return self._seen > 0

    def verdict(self) -> tuple[np.ndarray, np.ndarray]:
        """Each device's mean score, and whether it is flagged. With no upload, 0 and not."""
        score = self._total / np.maximum(self._seen, 1)
        score = without_rounding(score) if isinstance(self._detector, Shapley) else score
        return score, self.screened & (score < self._detector.threshold)
