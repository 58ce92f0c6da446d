"""Making sure that a run goes on with the data and the network that it began with."""

from typing import Any

from ...analysis.store.files import FolderError
from ..scenario.datasets import samples_of
from ..scenario.scenario import Scenario

Fingerprints = dict[str, str]
"""Digests under the keys `dataset` and `model`. Empty without training, and in format 1."""
_DATA_PATHS = "training.dataset:", "training.dataset.file:"


def fingerprints_in(state: dict[str, Any]) -> Fingerprints:
    """The fingerprints that a checkpoint or a snapshot was reached with."""
    return state.get("source", {}).get("fingerprints", {})


def without_data_paths(differences: list[str]) -> list[str]:
    """Where fingerprints compare the data itself, its file may have moved."""
    return [each for each in differences if not each.startswith(_DATA_PATHS)]


def require_same_fingerprints(before: Fingerprints, now: Fingerprints) -> None:
    """Refuse to mix two data sets, or two networks, in one log."""
    for key in sorted(before.keys() & now.keys()):
        if before[key] != now[key]:
            raise FolderError(
                f"training.{key}: is not the one that the stored rounds were played with. Put "
                "that one back, or run into another folder"
            )


def require_same_data(before: Fingerprints, scenario: Scenario) -> None:
    """Refuse another data set for a run that will train no more. No network is loaded."""
    if before and scenario.training:
        samples = samples_of(scenario.training.dataset, scenario.seed, scenario.training.task)
        require_same_fingerprints(before, {"dataset": samples.fingerprint})
