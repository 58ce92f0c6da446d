"""The networks of a run's latest round: the trained one, and those that devices were given."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ...agents.base import unknown
from ...agents.game.environment import Models
from ...analysis.store.runs import Run, load_run
from ..environments.fingerprints import fingerprints_in, require_same_fingerprints
from ..errors import blame
from ..scenario.datasets import samples_of, source_of
from ..scenario.scenario import Scenario
from .market import Market
from .records.checkpoints import Checkpoint, last_checkpoint, played, played_by_server, scenario_of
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
    played, trainer = _last_round(run, device, None)
    if device not in played["models"].get("devices", ()):
        raise ValueError(
            f"device {device} was given no model in the latest round; that needs training, a "
            "mechanism with deliver = true, and an entitlement above 0"
        )
    return _network(trainer(), played["models"], device)


def trained_model(
    run: Market | Run | str | os.PathLike[str],
    device: int | None = None,
    *,
    server: str | None = None,
) -> "nn.Module":
    """The network that the federation trained in the latest round, or the one that a device got.

    A device's is the shared one, its own from the algorithm, its personal one, or a noised copy.

    It takes raw inputs: a tensor, an array, a DataFrame with the table's columns, or what a
    tokenizer returns. A classifier gives the network's output for each of its `labels`, and a
    regression the target in your units. Its `network` is your model itself, with any adapters.

    Args:
        run: A `Market`, a `Run` or its folder. The data set must still be in its place.
        device: A device's number. By default, the federation's own network.
        server: Among `[servers]`, whose federation. A device's own needs no naming.

    >>> training = {"dataset": "digits", "model": "logistic", "communication_rounds": 2}
    >>> devices = {"all": {"count": 2, "cost": 0.001, "capacity": 50}}
    >>> keys = {"rounds": 1, "mechanism": "equal_share", "devices": devices}
    >>> network = sim.trained_model(sim.run(keys | {"training": training}))
    >>> list(network(np.zeros((3, 8, 8))).shape)
    [3, 10]
    """
    played, trainer = _last_round(run, device, server)
    if device is not None and device in played["models"].get("devices", ()):
        return _network(trainer(), played["models"], device)
    if not (trained := played["trained"]):
        raise ValueError(
            "the run's latest round left no model. It needs [training], a device that gives data, "
            "and no divergence; a run of an earlier release must be played again"
        )
    if device is not None and "devices" not in trained:
        raise ValueError(
            "a run of an earlier release does not say who got its model; play it again"
        )
    if device is not None and device not in trained["devices"]:
        raise ValueError(
            f"device {device} did not get a whole model in the latest round: it is "
            "absent, stayed out, or is owed none or a lesser one. A lesser one is a real network "
            "only under deliver = true"
        )
    return _network(trainer(), trained, device)


def _last_round(
    run: Market | Run | str | os.PathLike[str], device: int | None, server: str | None
) -> tuple[dict[str, Models], Callable[[], "Trainer"]]:
    """Its delivered `models` and its `trained` one, and the call that gives the run's trainer."""
    if isinstance(device, str):
        raise ValueError(f"give the device's number, which is beside {device!r} in the log")
    if isinstance(run, Market):
        latest, calibration = run.core.latest, run.core.state.source.calibration
        if not (latest and calibration):
            raise ValueError("this market has no model: it needs [training], and a round played")
        return _of_server(played(latest), device, server), lambda: calibration.trainer
    stored = run if isinstance(run, Run) else load_run(run)
    state = last_checkpoint(stored, needed=())
    return _of_server(state["played"], device, server), lambda: _stored_trainer(
        scenario_of(stored, state), state, stored.manifest
    )


def _of_server(last: dict[str, Any], device: int | None, server: str | None) -> dict[str, Models]:
    """A named server's part of a round, or else that of the one that served a device."""
    each = played_by_server(last)
    if server is not None:
        if server not in each:
            raise ValueError(unknown("server", server, filter(None, each)))
        return each[server]
    if device is None and len(each) > 1:
        raise ValueError(f"each server has its own model; say which, as in server={min(each)!r}")

    def has_served(own: dict[str, Models]) -> bool:
        return any(device in own[key].get("devices", ()) for key in ("models", "trained"))

    return max(each.values(), key=lambda own: (has_served(own), bool(own["trained"])))


def _network(trainer: "Trainer", models: Models, device: int | None) -> "nn.Module":
    from ..environments.delivery import network_of  # which loads torch

    return network_of(trainer, models, device)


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
            samples, forms = samples_of(training.dataset, seed, training.task), []
        made = partial(Trainer, training, samples, seed, scenario.has_owners, scenario.size)
        fitting = (it for it in map(made, forms) if stored.items() <= it.fingerprints.items())
        trainer = next(fitting, None) or made()
    require_same_fingerprints(stored, trainer.fingerprints)
    return trainer
