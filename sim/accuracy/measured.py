"""The source of accuracy that really trains, and fits the beliefs to what it measures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...agents.base import Booleans, Floats, Integers
from ...agents.devices.curves import Curve, PowerLaw
from ...agents.devices.fitting import fit_power_law
from ...federated.assignment import Assignment
from ...federated.detectors import Screening
from ...federated.engines.threads import one_thread_each
from ...federated.weights import Weights
from ..market.population import Population
from ..scenario.distributions import Distribution
from ..scenario.scenario import Scenario
from .calibration import Calibration, Points
from .delivery import Courier
from .source import NO_ACCURACY, AccuracySource, Measurement, Work
from .trainer import Trainer

_POOR_FIT = 0.25
"""The miss in log(1 − accuracy) above which a fit is reported: errors that are off by a quarter."""
_DEVICES_PER_CURVE = 3


class TrainingSource(AccuracySource):
    """A is the test accuracy of federated training on exactly what was contributed."""

    def __init__(self, scenario: Scenario, warn: Callable[[str], None], cache: Path | None) -> None:
        super().__init__(scenario)
        assert scenario.training
        self.trainer = Trainer(scenario.training, scenario.seed)
        if scenario.needs_validation and not len(self.trainer.validation):
            raise ValueError("training.validation_size: detectors and delivery need at least 1")
        hardware = self.trainer.learner.hardware
        self.hardware = torch.cuda.get_device_name(hardware) if hardware.type == "cuda" else "cpu"
        self._calibration, self._warn = Calibration(self.trainer, scenario.seed, cache), warn
        self._buys_samples = scenario.mechanism.buys == "samples"
        self._size_key, self._courier = scenario.share_key, Courier(self.trainer)
        self._fixed = {"best_quality": 0.0, "individual": True}
        groups = (each for stage in scenario.stages for each in stage.settings.devices.values())
        qualities = (group.value("quality") for group in groups if group.size)
        self._stated_qualities = [
            0,
            *(np.max(each) for each in qualities if not isinstance(each, Distribution)),
        ]
        self._curves: dict[str, list[float]] = {}
        self._points: Points = []

    def enrol(self, population: Population) -> Curve:
        self.deal(population)
        if self.curve or not self._buys_samples:
            return self.curve or NO_ACCURACY
        devices, steps = population["device"], population["local_steps"]
        keys = self._curve_keys(population)
        self._curves = {
            key: self._curves[key]
            for key in self._curves.keys() & set(keys)
            if any(self._curves[key][:2])
        }
        for key in sorted(set(keys) - set(self._curves)):
            rows = np.flatnonzero(np.array(keys) == key)
            rows = rows[np.argsort(-population["capacity"][rows], kind="stable")][
                :_DEVICES_PER_CURVE
            ]
            points = self._calibration.alone(devices[rows], steps[rows])
            self._curves[key] = list(vars(self._fit(points, "training alone")).values())
        if not self._points:
            self._points = list(self._calibration.together(devices, steps))
            self.together = self._fit(self._points, "federated training")
        parameters = np.array([self._curves[key] for key in keys]).reshape(-1, 3).T
        return PowerLaw(*(parameters[:, 0] if len(self._curves) == 1 else parameters.copy()))

    def deal(self, population: Population) -> None:
        """Give every device its share of the data, and an equal one where none is stated."""
        key, pool = self._size_key, len(self.trainer.pool)
        sizes = population[key]
        stated, unstated = np.nansum(sizes), np.isnan(sizes).sum()
        if unstated and self._fixed["best_quality"]:
            raise ValueError(f"devices that enter during training need their {key} stated")
        if stated + unstated > pool:
            raise ValueError(
                f"devices: their {key} adds up to {'at least ' * bool(unstated)}"
                f"{stated + unstated:,.0f} samples, but the data set has {pool:,} to share, after "
                f"{len(self.trainer.validation):,} for validation"
            )
        sizes = np.nan_to_num(sizes, nan=(pool - stated) // max(unstated, 1))
        population.columns[key] = sizes
        super().deal(population)
        if not self._fixed["best_quality"]:
            few = len(population) <= self.trainer.settings.individual_curves
            self._fixed = {
                "best_quality": float(max(*self._stated_qualities, population["quality"].max())),
                "individual": few,
            }
        wanted = zip(population["device"].tolist(), sizes.astype(int).tolist(), strict=True)
        self.trainer.deal(dict(wanted), self._kept_labels(population))

    def forget_curve(self, group: int) -> None:
        self._curves.pop(f"group {group}", None)

    def admits(self, population: Population) -> Booleans:
        return np.nancumsum(population[self._size_key]) <= len(self.trainer.pool)

    def measure(self, population: Population, work: Work) -> Measurement:
        self._courier.latest = {}
        rows = np.flatnonzero(work.claimed > 0)
        nothing = Measurement.plain(0.0, len(population))
        if not len(rows):
            return nothing
        trainer, detector = self.trainer, work.settings.detector
        federation = trainer.federation(
            *self._assignment(population, work, rows), work.luck.key("training")
        )
        screening = detector and Screening(
            detector, len(rows), trainer.validate, work.luck.key("detector")
        )
        score, flagged, progress = nothing.score, nothing.flagged, []
        with one_thread_each():
            while federation.round < federation.rounds:
                watching = screening and screening.watching
                federation.communicate(screening.observe if screening and watching else None)
                if screening and watching:
                    score[rows], flagged[rows] = screening.verdict()
                    federation.dropped = flagged[rows] & (not screening.watching)
                if trainer.settings.log_accuracy:
                    progress.append(self._accuracy(federation.weights))
            weights = federation.weights
            accuracy = self._accuracy(weights) if work.collected.any() else 0.0
        deliver, diverged = None, not weights.values.isfinite().all()
        if diverged:
            self._warn(
                "training diverged to NaN or infinity. Such rounds have accuracy 0 and diverged = "
                f"true in the log; try a learning_rate below {trainer.settings.learning_rate:g}"
            )
        elif work.settings.mechanism.delivers():
            seed = work.luck.key("ladder")
            deliver = partial(self._courier.deliver, weights, accuracy, seed, population["device"])
        return Measurement(accuracy, score, flagged, diverged, progress, deliver)

    def delivered_model(self, device: int) -> Any:
        model = self._courier.model(device)
        return super().delivered_model(device) if model is None else model

    def learn(self, total: float, accuracy: float) -> None:
        if total > 0 and not self.curve:
            self._points = [*self._points, (total, accuracy)]
            self.together = self._fit(self._points, None)

    def state(self) -> dict[str, Any]:
        shares, initial = self.trainer.shares, self.trainer.learner.initial
        return {
            "holders": np.array(list(shares), dtype=np.int64),
            "sizes": np.array([len(share) for share in shares.values()], dtype=np.int64),
            "samples": np.concatenate([np.arange(0), *shares.values()]).astype(np.int32),
            "initial": {name: each.cpu().numpy() for name, each in vars(initial).items()},
            "points": np.array(self._points).reshape(-1, 2),
            "curves": dict(self._curves),
            "delivery": self._courier.latest,
            "fixed": dict(self._fixed),
        }

    def restore(self, state: dict[str, Any]) -> None:
        learner = self.trainer.learner
        shares = np.split(state["samples"].astype(np.int64), np.cumsum(state["sizes"])[:-1])
        self.trainer.shares = dict(zip(state["holders"].tolist(), shares, strict=False))
        learner.initial = Weights(**{k: learner.send(v) for k, v in state["initial"].items()})
        self._points = [(size, accuracy) for size, accuracy in state["points"].tolist()]
        self._curves, self._fixed = dict(state["curves"]), dict(state["fixed"])
        self._courier.latest = state["delivery"]
        self.together = self.curve or self._fit(self._points, None)

    def _assignment(
        self, population: Population, work: Work, rows: Integers
    ) -> tuple[Assignment, int]:
        """The assignment for these devices, and its number of communication rounds."""
        trainer, devices = self.trainer, population["device"][rows]
        samples = [trainer.shares[device] for device in devices.tolist()]
        forgery = [work.forgery[row] for row in map(int, rows)] if len(work.forgery) else ()
        claimed, collected = work.claimed[rows], work.collected[rows]
        if not self._buys_samples:
            assignment = Assignment(devices, samples, claimed, population["samples"][rows], forgery)
            return assignment, trainer.settings.communication_rounds
        samples = [share[: int(size)] for share, size in zip(samples, collected, strict=True)]
        steps = trainer.steps(claimed, population["local_steps"][rows])
        return Assignment(devices, samples, steps, claimed, forgery), trainer.rounds_for(
            collected, steps
        )

    def _accuracy(self, weights: Weights) -> float:
        if not weights.values.isfinite().all():
            return 0.0
        return min(self.trainer.learner.accuracy(weights), self.trainer.ceiling)

    def _kept_labels(self, population: Population) -> Floats:
        return np.minimum(population["quality"] / self._fixed["best_quality"], 1)

    def _curve_keys(self, population: Population) -> list[str]:
        """Devices with the same key share their curve alone."""
        settings, keep = self.trainer.settings, self._kept_labels(population).tolist()
        if not self._fixed["individual"] and (
            settings.partition.skewed or len(set(keep)) > settings.individual_curves
        ):
            return [f"group {group}" for group in population["group"]]
        owners = population["device"] if settings.partition.skewed else ["any"] * len(keep)
        return [f"device {owner} quality {own}" for owner, own in zip(owners, keep, strict=True)]

    def _fit(self, points: Points, subject: str | None) -> PowerLaw:
        """The curve through the points. With a `subject`, a poor result is reported."""
        if not points:
            return NO_ACCURACY
        samples, accuracy = np.array(points).T
        fit = fit_power_law(samples, accuracy, self.trainer.ceiling)
        if subject and fit.miss > _POOR_FIT:
            self._warn(
                f"a power law fits the calibration of {subject} poorly, so devices plan with a "
                "rough belief; compare accuracy with expected_accuracy"
            )
        chance = 1 / len(self.trainer.learner.data.labels)
        if subject == "federated training" and accuracy.max() < 1.5 * chance:
            self._warn(
                f"calibration reached an accuracy of only {accuracy.max():.2f}, near chance; check "
                "the learning_rate and the labels"
            )
        return fit.curve
