"""Training before round 1, so that devices have something to plan with."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from ...agents.base import Booleans, Floats, Integers
from ...agents.luck import Luck
from ...analysis.store.files import write_whole
from ...federated.assignment import Assignment
from ...federated.engines.threads import one_thread_each
from ..scenario.documents import as_written, python_objects
from .trainer import Trainer, rows_right

SIZES = 6
_NOT_OF_TRAINING = {"log_accuracy", "dataset", "beliefs", "calibration_federations"}
_WIDEST_SPREAD = 30


class Calibration:
    """Runs the calibration's trainings. Runs that share a `cache` folder do each only once."""

    def __init__(self, trainer: Trainer, seed: int, cache: Path | None = None) -> None:
        self._trainer, self._luck, self._cache = trainer, Luck(seed), cache
        if python_objects(self._described):  # a name does not say what such an object does
            self._cache = None
        self._known: dict[str, bytes] = {}

    def alone(
        self, device: int, share: np.ndarray, own_steps: float
    ) -> list[tuple[float, Booleans]]:
        """A device by itself: sizes up to its share, each with the test rows that it gets right."""
        sizes = self._sizes(len(share))
        assignments = [
            self._assignment({device: share}, np.array([size]), np.array([own_steps]))
            for size in sizes
        ]
        return list(zip(sizes.astype(float).tolist(), self._measure(assignments), strict=True))

    def even_sizes(self, capacity: Floats) -> Floats:
        """[federations, devices]: all give the same part of their capacity."""
        filled = np.append(0, np.cumsum(capacity)) / max(capacity.sum(), 1)
        return np.diff(np.rint(filled * self._sizes(int(capacity.sum()))[:, None]), axis=1)

    def together(self, devices: Integers, sizes: Floats, own_steps: Floats) -> Booleans:
        """[federations, test rows]: what is got right when the devices give these sizes."""
        held = {device: self._trainer.shares[device] for device in devices.tolist()}
        return self._measure([self._assignment(held, each, own_steps) for each in sizes])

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

    def _measure(self, assignments: list[Assignment]) -> Booleans:
        rows, digest = len(self._trainer.test.labels), self._setting.copy()
        if not assignments:
            return np.zeros((0, rows), dtype=bool)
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
                key, lambda: np.packbits([self._train(each) for each in assignments]).tobytes()
            )
        bits = np.unpackbits(
            np.frombuffer(self._known[key], np.uint8), count=len(assignments) * rows
        )
        return bits.reshape(len(assignments), rows).astype(bool)

    def _shared(self, key: str, work: Callable[[], bytes]) -> bytes:
        if self._cache is None:
            return work()
        self._cache.mkdir(parents=True, exist_ok=True)
        file = self._cache / f"{key}.bits"
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                write_whole(file, work())
        return file.read_bytes()

    def _train(self, assignment: Assignment) -> Booleans:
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
            return rows_right(federation)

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
        return as_written(self._trainer.settings.model_dump(exclude=_NOT_OF_TRAINING))


def varied_sizes(devices: Integers, capacity: Floats, count: int, luck: Luck) -> Floats:
    """[federations, devices]: who takes part varies, from one device to all, and so do the sizes.

    A market can come to rest at any of these, so the small ones are as well covered as the large.
    """
    able = np.flatnonzero(capacity > 0)
    sizes = np.zeros((count if len(able) else 0, len(devices)))
    for number, row in enumerate(sizes):
        breadth = (number + 0.5) / count
        members = len(able) * breadth + 0.5 if number % 2 else (len(able) + 1) ** breadth - 0.5
        order = np.argsort(luck.uniform(f"calibration/{number}/order", devices[able]))
        chosen = able[order[: max(round(members), 1)]]
        height, spread = luck.uniform(f"calibration/{number}", np.arange(2))
        lower = luck.uniform(f"calibration/{number}/size", devices[chosen])
        part = 0.15 * 20**height / _WIDEST_SPREAD ** (spread * lower)  # above 1 means all
        row[chosen] = np.clip(np.rint(part * capacity[chosen]), 1, capacity[chosen])
    return sizes
