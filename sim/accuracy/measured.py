"""The source of accuracy that really trains: it joins dealing, training, beliefs and delivery."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...agents.base import Booleans
from ...agents.devices.curves import Curve
from ...federated.metrics import largest_step
from ...federated.weights import Weights
from ..scenario.scenario import Scenario
from .beliefs import FittedBeliefs
from .calibration import Calibration
from .dealing import Dealer
from .delivery import Delivery
from .remarks import cautions_on, notes_on
from .round_training import train_on
from .source import AccuracySource, Holders, Measurement, Work
from .trainer import Trainer, rows_of_one


class MeasuredAccuracy(AccuracySource):
    """A is the test accuracy of federated training on exactly what was contributed."""

    def __init__(self, scenario: Scenario, warn: Callable[[str], None], cache: Path | None) -> None:
        super().__init__(scenario)
        assert scenario.training
        self.trainer = Trainer(scenario.training, scenario.seed, scenario.has_owners)
        if scenario.needs_validation and not len(self.trainer.validation):
            raise ValueError("training.validation_size: detectors and delivery need at least 1")
        samples = self.trainer.samples
        self.test_rows = len(samples.y_test)
        self.test_row_step = largest_step(scenario.training.metric, samples.y_test)
        self.notes, self.cautions = notes_on(self.trainer), cautions_on(self.trainer, scenario)
        for caution in self.cautions:
            warn(caution)
        hardware = self.trainer.learner.hardware
        self.hardware = torch.cuda.get_device_name(hardware) if hardware.type == "cuda" else "cpu"
        self.dealer = Dealer(self.trainer, scenario, warn)
        calibration = Calibration(self.trainer, scenario.seed, cache)
        self.beliefs = FittedBeliefs(self.trainer, calibration, warn, scenario.size)
        self._delivery, self._warn = Delivery(self.trainer), warn
        self._buys_samples = scenario.mechanism.buys == "samples"

    @property
    def together(self) -> Curve:
        return self.curve or self.beliefs.together

    @property
    def fingerprints(self) -> dict[str, str]:
        return self.trainer.fingerprints

    @property
    def can_deliver(self) -> bool:
        return len(self.trainer.validation) > 0

    def deal(self, holders: Holders) -> Holders:
        return super().deal(self.dealer.deal(holders))

    def alone(self, holders: Holders) -> Curve:
        if self.curve or not self._buys_samples:
            return super().alone(holders)
        curve = self.beliefs.alone(holders, self.dealer.labelling(holders))
        self.beliefs.calibrate_together(holders)
        return curve

    def admits(self, holders: Holders) -> Booleans:
        return self.dealer.admits(holders)

    def measure(self, work: Work) -> Measurement:
        self._delivery.latest = {}
        if not (work.claimed > 0).any():
            return replace(Measurement.plain(0.0, len(work.holders)), communication_rounds=0)
        federation, measured = train_on(work, self.trainer, self._buys_samples, self._warn)
        if measured.diverged:
            rate = self.trainer.settings.learning_rate
            self._warn(
                "training diverged to NaN or infinity. Such rounds have accuracy 0 and diverged = "
                f"true in the log; try a learning_rate below {rate:g}"
            )
        if measured.diverged or not work.delivers:
            return measured
        seed, devices = work.luck.key("ladder"), work.holders.device
        weights, alone = federation.weights, rows_of_one(federation.assignment)
        deliver = partial(self._delivery.deliver, weights, alone, measured.accuracy, seed, devices)
        return replace(measured, deliver=deliver)

    def delivered_model(self, device: int) -> Any:
        model = self._delivery.model(device)
        return super().delivered_model(device) if model is None else model

    def learn(self, total: float, accuracy: float) -> None:
        if total > 0 and not self.curve:
            self.beliefs.refit([*self.beliefs.points, (total, accuracy)])

    def state(self) -> dict[str, Any]:
        shares, initial, beliefs = self.trainer.shares, self.trainer.learner.initial, self.beliefs
        owners = self.trainer.samples.owners
        return {
            "fingerprints": self.fingerprints,
            "owners": np.array(owners.names if owners else (), dtype=str),
            "holders": np.array(list(shares), dtype=np.int64),
            "sizes": np.array([len(share) for share in shares.values()], dtype=np.int64),
            "samples": np.concatenate([np.arange(0), *shares.values()]).astype(np.int32),
            "initial": {name: each.cpu().numpy() for name, each in vars(initial).items()},
            "points": np.array(beliefs.points).reshape(-1, 2),
            "curves": dict(beliefs.curves),
            "delivery": self._delivery.latest,
            "fixed": {"best_quality": self.dealer.best_quality, "individual": beliefs.individual},
        }

    def restore(self, state: dict[str, Any]) -> None:
        learner = self.trainer.learner
        shares = np.split(state["samples"].astype(np.int64), np.cumsum(state["sizes"])[:-1])
        self.trainer.shares = dict(zip(state["holders"].tolist(), shares, strict=False))
        learner.initial = Weights(**{k: learner.send(v) for k, v in state["initial"].items()})
        self.dealer.best_quality = state["fixed"]["best_quality"]
        self.beliefs.individual = state["fixed"]["individual"]
        self.beliefs.curves = dict(state["curves"])
        self.beliefs.refit([(size, accuracy) for size, accuracy in state["points"].tolist()])
        self._delivery.latest = state["delivery"]
