"""Real models: those that entitlements become, and the trained one itself."""

from typing import Any

import numpy as np
from torch import nn

from ...agents.base import Floats, Integers
from ...agents.game.environment import Models
from ...federated.ladder import Ladder
from ...federated.scoring.validation import Validation
from ...federated.weights import Weights
from .trainer import Trainer


def deliver(
    trainer: Trainer,
    weights: Weights,
    alone: np.ndarray | None,
    accuracy: float,
    seed: int,
    devices: Integers,
    entitled: Floats,
) -> tuple[Floats, Models]:
    """The test accuracy of each device's model, capped at A, and the models as arrays.

    The accuracy is 0 where none is owed. `alone` are the rows that were trained on, if they were
    all one device's.
    """
    learner, owed = trainer.learner_for(alone), entitled > 0
    ladder = Ladder(weights, learner.layout.trainable, seed)
    validation = Validation(learner, trainer.validation)
    multiples = ladder.assign(entitled[owed], accuracy, validation.accuracy)
    used, rung = np.unique(multiples, return_inverse=True)
    tested = np.array([learner.accuracy(ladder.rung(float(multiple))) for multiple in used])
    delivered = np.zeros(len(entitled))
    delivered[owed] = np.minimum(tested[rung], accuracy)
    rungs = {"seed": seed, "devices": devices[owed], "multiples": multiples}
    return delivered, as_stored(weights, alone) | rungs


def as_stored(weights: Weights, alone: np.ndarray | None) -> dict[str, Any]:
    """A trained model as arrays. Frozen parameters are not among them."""
    arrays = {name: each.cpu().numpy() for name, each in vars(weights).items()}
    return {"weights": arrays} | ({} if alone is None else {"alone": alone})


def network_of(trainer: Trainer, models: Models, device: int | None = None) -> nn.Module:
    """The network in `models`, or the noised one that one of their devices was given."""
    learner = trainer.learner_for(models.get("alone"))
    weights = Weights(**{name: learner.send(each) for name, each in models["weights"].items()})
    if device is not None:
        ladder = Ladder(weights, learner.layout.trainable, models["seed"])
        weights = ladder.rung(float(models["multiples"][models["devices"] == device][0]))
    return learner.for_users(weights)
