"""Telling forged uploads from real ones, early in training, when the two differ most."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .errors import require
from .federation import Uploads
from .parameters import Parameters
from .shapley import exact_shapley, sampled_shapley

Validate = Callable[[Tensor], float]
"""The validation accuracy of the global weights with an update added."""


@dataclass(frozen=True)
class Detector(Parameters, ABC):
    """Scores uploads. A device whose mean score is under `threshold` is flagged."""

    most_devices: ClassVar[int] = 10**9
    threshold: float = 0.0
    rounds: int = 1
    """How many communication rounds it reads."""

    def __post_init__(self) -> None:
        require(self.rounds >= 1, "rounds must be at least 1")

    @abstractmethod
    def score(
        self, uploads: Uploads, validate: Validate, random: np.random.Generator
    ) -> np.ndarray:
        """A score for each entry of `uploads.share`. Those with no upload are ignored."""


@dataclass(frozen=True)
class Cosine(Detector):
    """The cosine between an update and the weighted sum of the others' normalised updates.

    A zero update scores 0. The only nonzero one has nothing to disagree with, and scores 1.
    """

    threshold: float = 0.05
    rounds: int = 5

    def score(
        self, uploads: Uploads, validate: Validate, random: np.random.Generator
    ) -> np.ndarray:
        values, size = uploads.start.values, uploads.trainable
        share = torch.from_numpy(uploads.share).to(values)
        lengths, scores, consensus = 0 * share, 0 * share, torch.zeros_like(values[:size])
        for rows, updates in uploads.chunks():
            lengths[rows] = updates[:, :size].norm(dim=1)
            consensus += (share / lengths).where(lengths > 0, 0)[rows] @ updates[:, :size]
        if lengths.count_nonzero() < 2:
            return (lengths > 0).cpu().numpy().astype(np.float64)
        for rows, updates in uploads.chunks():
            for row, update in zip(rows, updates[:, :size], strict=True):
                own = update / lengths[row].clamp(min=1e-30)
                scores[row] = own @ normalize(consensus - share[row] * own, dim=0)
        return scores.cpu().numpy().astype(np.float64)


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
        parts = list(uploads.chunks())
        rows = np.concatenate([rows for rows, _ in parts])
        updates = torch.cat([each for _, each in parts])[np.argsort(rows)]
        rows = np.sort(rows)

        def worth(members: np.ndarray) -> float:
            weight = uploads.share[rows] * members
            return validate(torch.from_numpy(weight / (weight.sum() or 1)).to(updates) @ updates)

        scores = np.zeros(len(uploads.share))
        if len(rows) <= 10:
            scores[rows] = exact_shapley(worth, len(rows), uploads.parallel)
        else:
            orders = [random.permutation(len(rows)) for _ in range(self.permutations)]
            scores[rows] = sampled_shapley(worth, orders, uploads.parallel)
        return scores


DETECTORS: dict[str, type[Detector]] = {"cosine": Cosine, "shapley": Shapley}


class Screening:
    """A detector at work on one federation."""

    def __init__(
        self, detector: Detector, devices: int, validate: Callable[..., float], seed: int
    ) -> None:
        """`validate` takes the round's starting weights and an update."""
        self._detector, self._validate = detector, validate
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
        scores = np.asarray(
            self._detector.score(
                uploads, lambda step: self._validate(uploads.start, step), self._random
            )
        )
        uploaded, name = uploads.share > 0, type(self._detector).__name__
        require(scores.shape == uploaded.shape, f"the detector {name} must score every device")
        if not np.isfinite(scores[uploaded]).all():
            diverged = not all(each.isfinite().all() for _, each in uploads.chunks())
            require(diverged, f"the detector {name} gave a score of NaN or infinity")
        self._total += np.where(uploaded & np.isfinite(scores), scores, 0)
        self._seen += uploaded
        self._rounds += 1

    def verdict(self) -> tuple[np.ndarray, np.ndarray]:
        """Each device's mean score, and whether it is flagged. With no upload, 0 and not."""
        score = self._total / np.maximum(self._seen, 1)
        return score, (self._seen > 0) & (score < self._detector.threshold)
