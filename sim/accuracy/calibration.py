"""Measuring accuracy at a few sizes before round 1, so that devices have curves to plan with."""

import hashlib
import json
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from ...agents.base import Floats, Integers
from ...agents.luck import Luck
from ...analysis.store.files import write_whole
from ...federated.assignment import Assignment
from ...federated.engines.threads import one_thread_each
from ..scenario.documents import as_written, python_objects
from .trainer import Trainer

SIZES = 6
Points = list[tuple[float, float]]
"""Pairs of samples and accuracy."""


class Calibration:
    """Runs the calibration's trainings. Runs that share a `cache` folder do each only once."""

    def __init__(self, trainer: Trainer, seed: int, cache: Path | None = None) -> None:
        self._trainer, self._luck, self._cache = trainer, Luck(seed), cache
        if python_objects(self._described):  # a name does not say what such an object does
            self._cache = None
        self._known: dict[str, Points] = {}

    def alone(self, shares: dict[int, np.ndarray], own_steps: float) -> Points:
        """Each of these devices training by itself, at sizes up to its share."""
        assignments = [
            self._assignment({device: share}, np.array([size]), np.array([own_steps]))
            for device, share in shares.items()
            for size in self._sizes(len(share))
        ]
        return self._measure(assignments)

    def together(self, devices: Integers, own_steps: Floats) -> Points:
        """All of them in one federation, each giving the same part of its share."""
        held = {device: self._trainer.shares[device] for device in devices.tolist()}
        shares = np.array([len(share) for share in held.values()])
        filled = np.append(0, np.cumsum(shares)) / max(shares.sum(), 1)
        totals = self._sizes(shares.sum())
        return self._measure(
            [
                self._assignment(held, np.diff(np.rint(filled * total)), own_steps)
                for total in totals
            ]
        )

    def _sizes(self, most: int) -> Integers:
        """From one sample per class, or a sixteenth of `most` if that is less, up to `most`."""
        least = max(min(len(self._trainer.samples.labels), most / 16), most / 200, 1)
        return (
            np.unique(np.rint(np.geomspace(least, most, SIZES)).astype(int))
            if most
            else np.arange(0)
        )

    def _assignment(
        self, shares: dict[int, np.ndarray], sizes: Floats, own_steps: Floats
    ) -> Assignment:
        samples = [share[: int(size)] for share, size in zip(shares.values(), sizes, strict=True)]
        return Assignment(
            np.array(list(shares)), samples, self._trainer.steps(sizes, own_steps), sizes
        )

    def _measure(self, assignments: list[Assignment]) -> Points:
        digest = self._setting.copy()
        for assignment in assignments:
            samples = np.concatenate(list(assignment.samples))
            for part in (
                assignment.device,
                assignment.steps,
                assignment.weight,
                samples,
                self._trainer.labels[samples],
            ):
                digest.update(part.tobytes())
        key = digest.hexdigest()
        if key not in self._known:
            self._known[key] = self._shared(
                key, lambda: [self._train(assignment) for assignment in assignments]
            )
        return self._known[key]

    def _shared(self, key: str, work: Callable[[], Points]) -> Points:
        if self._cache is None:
            return work()
        self._cache.mkdir(parents=True, exist_ok=True)
        file = self._cache / f"{key}.json"
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                write_whole(file, json.dumps(work()).encode())
        return [(size, accuracy) for size, accuracy in json.loads(file.read_bytes())]

    def _train(self, assignment: Assignment) -> tuple[float, float]:
        trainer = self._trainer
        rounds = trainer.rounds_for(assignment.weight, assignment.steps)
        with one_thread_each():
            federation = trainer.federation(assignment, rounds, self._luck.key("calibration"))
            weights = federation.finish()
            if not weights.values.isfinite().all():
                raise ValueError(
                    f"training.learning_rate: training diverged to NaN or infinity on "
                    f"{assignment.weight.sum():.0f} samples during calibration; try a lower rate "
                    f"than {trainer.settings.learning_rate:g}"
                )
            return float(assignment.weight.sum()), federation.learner.accuracy(weights)

    @cached_property
    def _setting(self) -> "hashlib.blake2b":
        """A digest of everything else that a result depends on."""
        trainer = self._trainer
        setting = (
            self._luck.seed,
            self._described,
            trainer.fingerprints,
            trainer.match.data.form,
            trainer.match.scales_alone,
            trainer.learner.hardware.type,
        )
        return hashlib.blake2b(repr(setting).encode(), digest_size=16)

    @cached_property
    def _described(self) -> dict[str, Any]:
        """The settings that shape a training. The data goes by its fingerprint, not by its name."""
        return as_written(self._trainer.settings.model_dump(exclude={"log_accuracy", "dataset"}))
