"""The networks that devices were given as their reward."""

import os
from typing import TYPE_CHECKING

from ...analysis.store.folder import RunFolder
from ...analysis.store.runs import Run, load_run
from ..scenario.loading import load_scenario
from .market import Market

if TYPE_CHECKING:
    from torch import nn


def delivered_model(run: Market | Run | str | os.PathLike[str], device: int) -> "nn.Module":
    """The network that a device received in the latest round, under `deliver = true`.

    It takes raw inputs, as [samples, columns] or [samples, channels, height, width], and
    standardises them itself. Its `labels` are the data set's labels, in the order of its outputs.
    """
    if not isinstance(run, Market):
        run = run if isinstance(run, Run) else load_run(run)
        scenario = run._session.get("scenario") or load_scenario(f"{run.path}/scenario.toml")
        state = RunFolder(run.path).state() if run.path else run._session["state"]
        run = Market._open_with(scenario, state, [], None)
    return run._world.source.delivered_model(device)
