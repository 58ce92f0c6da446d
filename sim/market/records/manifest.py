"""What a run's manifest says, beside its status."""

import os
import platform
from functools import cache
from importlib.metadata import version
from typing import Any

from ...environments.source import AccuracySource
from ...scenario.documents import python_objects
from ...scenario.scenario import Scenario
from .logbook import Logbook

_PACKAGES = ("fedmarket", "mesa", "numpy", "scipy", "pandas", "pyarrow")
_THEN = ", then "


def setting(scenario: Scenario, source: AccuracySource, trained_on: str = "") -> dict[str, Any]:
    """The entries that no round changes. `trained_on` is as `hardware_history` gives it."""
    return {
        "kind": "run",
        "buys": scenario.buys,
        "versions": versions("torch") if scenario.training else versions(),
        "hardware": {
            "training": trained_on or source.hardware,
            "platform": f"{platform.system()} {platform.machine()}",
            "cores": os.cpu_count(),
        },
        "python_objects": python_objects(scenario.document()),
        "data": list(source.notes),
    }


def versions(*more: str) -> dict[str, str]:
    """Those of Python, of the packages that every run uses, and of some `more`."""
    return {"python": platform.python_version()} | {it: _version(it) for it in _PACKAGES + more}


def hardware_history(earlier: str, now: str) -> str:
    """Where a resumed run has trained, in order."""
    return earlier if earlier.split(_THEN)[-1] == now else f"{earlier}{_THEN}{now}"


def manifest(setting: dict[str, Any], logbook: Logbook, status: str) -> dict[str, Any]:
    """The whole manifest, as it stands now."""
    has_moved = _THEN in setting["hardware"]["training"]
    return setting | {
        "interventions": list(logbook.interventions),
        "repeatable": not (logbook.interventions or setting["python_objects"] or has_moved),
        "warnings": list(logbook.warnings),
        "status": status,
    }


_version = cache(version)
