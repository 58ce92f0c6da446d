"""The networks that devices were given as their reward."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from ...analysis.store.runs import Run, load_run
from ..environments.fingerprints import fingerprints_in, require_same_fingerprints
from ..environments.source import no_delivery
from ..errors import blame
from ..scenario.datasets import samples_of, source_of
from ..scenario.scenario import Scenario
from .market import Market
from .records.checkpoints import Checkpoint, last_checkpoint, scenario_of
from .records.migrations import as_read_then, as_split_then, forms_then, is_outdated

if TYPE_CHECKING:
    from torch import nn


def delivered_model(run: Market | Run | str | os.PathLike[str], device: int) -> "nn.Module":
    """The network that a device received in the latest round, under `deliver = true`.

    It takes raw inputs in the shape that the network got, and scales them itself. For a table,
    its `encode` makes those from a DataFrame. Its `labels` name its outputs, in order.
    """
    if isinstance(device, str):
        raise ValueError(f"give the device's number, which is beside {device!r} in the log")
    if isinstance(run, Market):
        return run.core.world.source.delivered_model(device)
    run = run if isinstance(run, Run) else load_run(run)
    return _stored(scenario_of(run), last_checkpoint(run, needed=()), run.manifest, device)


def _stored(
    scenario: Scenario, state: Checkpoint, manifest: dict[str, Any], device: int
) -> "nn.Module":
    from ..environments.delivery import Delivery  # which loads torch
    from ..environments.trainer import Trainer

    latest = state["source"].get("delivery", {})
    if not scenario.training or device not in latest.get("devices", ()):
        raise no_delivery(device)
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
    return Delivery(trainer, latest).model(device)
