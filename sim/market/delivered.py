"""The networks that devices were given as their reward."""

import os
from typing import TYPE_CHECKING

from ...analysis.store.runs import Run, load_run
from .core import Core
from .market import Market
from .records.checkpoints import last_checkpoint, scenario_of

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
    core = Core.resumed(scenario_of(run), last_checkpoint(run), [])
    return core.world.source.delivered_model(device)
