"""Turning entitlements into real models, and remembering who got which."""

from typing import Any

import numpy as np
from torch import nn

from ...agents.base import Floats, Integers
from ...federated.ladder import Ladder
from ...federated.scoring.validation import Validation
from ...federated.weights import Weights
from .source import no_delivery
from .trainer import Trainer


class Delivery:
    """Delivers the models of one round at a time."""

    def __init__(self, trainer: Trainer, latest: dict[str, Any] | None = None) -> None:
        self._trainer = trainer
        self.latest: dict[str, Any] = latest or {}
        """The last delivery, as a checkpoint holds it."""

    def deliver(
        self,
        weights: Weights,
        alone: np.ndarray | None,
        accuracy: float,
        seed: int,
        devices: Integers,
        entitled: Floats,
    ) -> Floats:
        """The test accuracy of each device's model, capped at A. It is 0 where none is owed.

        `alone` are the rows that were trained on, if they were all one device's.
        """
        learner, owed = self._trainer.learner_for(alone), entitled > 0
        ladder = Ladder(weights, learner.layout.trainable, seed)
        validation = Validation(learner, self._trainer.validation)
        multiples = ladder.assign(entitled[owed], accuracy, validation.accuracy)
        used, rung = np.unique(multiples, return_inverse=True)
        tested = np.array([learner.accuracy(ladder.rung(float(multiple))) for multiple in used])
        arrays = {name: each.cpu().numpy() for name, each in vars(weights).items()}
        self.latest = {
            "weights": arrays,
            "seed": seed,
            "devices": devices[owed],
            "multiples": multiples,
        }
        if alone is not None:
            self.latest["alone"] = alone
        delivered = np.zeros(len(entitled))
        delivered[owed] = np.minimum(tested[rung], accuracy)
        return delivered

    def model(self, device: int) -> nn.Module:
        """What a device got in the last delivery."""
        latest = self.latest
        if device not in latest.get("devices", ()):
            raise no_delivery(device)
        learner = self._trainer.learner_for(latest.get("alone"))
        weights = Weights(**{name: learner.send(each) for name, each in latest["weights"].items()})
        ladder = Ladder(weights, learner.layout.trainable, latest["seed"])
        multiple = float(latest["multiples"][latest["devices"] == device][0])
        return learner.data.for_raw_inputs(learner.export(ladder.rung(multiple)))
