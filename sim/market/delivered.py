"""The networks that devices were given as their reward."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from ...agents.game.environment import Models
from ...analysis.store.runs import Run, load_run
from ..environments.fingerprints import fingerprints_in, require_same_fingerprints
from ..errors import blame
from ..scenario.datasets import samples_of, source_of
from ..scenario.scenario import Scenario
from .market import Market
from .records.checkpoints import Checkpoint, last_checkpoint, scenario_of
from .records.migrations import as_read_then, as_split_then, forms_then, is_outdated

if TYPE_CHECKING:
    from torch import nn

    from ..environments.trainer import Trainer


def delivered_model(run: Market | Run | str | os.PathLike[str], device: int) -> "nn.Module":
    """The network that a device received in the latest round, under `deliver = true`.

    It takes raw inputs in the shape that the network got, and scales them itself. For a table,
    its `encode` makes those from a DataFrame. Its `labels` name its outputs, in order.

    Args:
        run: A `Market`, a `Run` or its folder.
        device: The device's number.

    >>> training = {"dataset": "digits", "model": "logistic", "communication_rounds": 2}
    >>> devices = {"all": {"count": 2, "cost": 0.001, "capacity": 50}}
    >>> keys = {"rounds": 1, "mechanism": {"name": "realfm", "deliver": True}}
    >>> devices["all"] |= {"cost": 0.1, "strategy": {"name": "fixed", "contribution": 50}}
    >>> result = sim.run(keys | {"training": training, "devices": devices})
    >>> len(sim.delivered_model(result, 0).labels)
    10
    """
    if isinstance(device, str):
        raise ValueError(f"give the device's number, which is beside {device!r} in the log")
    if isinstance(run, Market):
        latest, calibration = run.core.latest, run.core.state.source.calibration
        models = _among(latest.outcome.settlement.models if latest else {}, device)
        assert calibration
        trainer = calibration.trainer
    else:
        run = run if isinstance(run, Run) else load_run(run)
        state = last_checkpoint(run, needed=())
        models = _among(state["played"]["models"], device)
        trainer = _stored_trainer(scenario_of(run, state), state, run.manifest)
    from ..environments.delivery import network_of  # which loads torch

    return network_of(trainer, models, device)


def _among(models: Models, device: int) -> Models:
    if device not in models.get("devices", ()):
        raise ValueError(
            f"device {device} was given no model in the latest round; that needs training, a "
            "mechanism with deliver = true, and an entitlement above 0"
        )
    return models


def _stored_trainer(scenario: Scenario, state: Checkpoint, manifest: dict[str, Any]) -> "Trainer":
    from ..environments.trainer import Trainer

    assert scenario.training
    training, seed, stored = scenario.training, scenario.seed, fingerprints_in(state)
    with blame(scenario.origin):
        if is_outdated(state):
            dataset = as_read_then(training.dataset, manifest.get("data", []))
            samples = as_split_then(source_of(dataset, seed))
            forms = list(forms_then(training.model, samples, training.scale))
        else:
            samples, forms = samples_of(training.dataset, seed), []
        made = partial(Trainer, training, samples, seed, scenario.has_owners, scenario.size)
        fitting = (it for it in map(made, forms) if stored.items() <= it.fingerprints.items())
        trainer = next(fitting, None) or made()
    require_same_fingerprints(stored, trainer.fingerprints)
    return trainer
