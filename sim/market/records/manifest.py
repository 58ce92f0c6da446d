"""What a run's manifest says, beside its status."""

import os
import platform
from functools import cache
from importlib.metadata import version
from typing import Any

from ...accuracy.source import AccuracySource
from ...scenario.documents import python_objects
from ...scenario.scenario import Scenario
from .logbook import Logbook

_PACKAGES = ("fedmarket", "mesa", "numpy", "scipy", "pandas", "pyarrow")


def setting(scenario: Scenario, source: AccuracySource) -> dict[str, Any]:
    """The entries that no round changes."""
    packages = (*_PACKAGES, "torch") if scenario.training else _PACKAGES
    return {
        "kind": "run",
        "versions": {"python": platform.python_version()} | {p: _version(p) for p in packages},
        "hardware": {
            "training": source.hardware,
            "platform": f"{platform.system()} {platform.machine()}",
            "cores": os.cpu_count(),
        },
        "python_objects": python_objects(scenario.document()),
        "data": list(source.notes),
    }


def manifest(setting: dict[str, Any], logbook: Logbook, status: str) -> dict[str, Any]:
    """The whole manifest, as it stands now."""
    return setting | {
        "interventions": list(logbook.interventions),
        "repeatable": not (logbook.interventions or setting["python_objects"]),
        "warnings": list(logbook.warnings),
        "status": status,
    }


_version = cache(version)
