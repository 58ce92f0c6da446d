"""A run keeps its measured regret, which is dear to get, for later audits and for the report."""

import json
from contextlib import suppress
from typing import Any

from .files import FolderError, write_whole
from .runs import Run
from .seals import digest

_FILE = "measured_regret.json"


def write_regret(run: Run, figures: dict[str, Any]) -> None:
    """In the object, and in its folder if it has one."""
    run.held["measured_regret"] = figures
    if run.path:
        sealed = figures | {"seal": _seal(run, figures)}
        write_whole(run.path / _FILE, json.dumps(sealed, indent=2).encode())


def read_regret(run: Run) -> dict[str, Any] | None:
    """The `gains` and `replicates`. Raises `FolderError` if they are not of the last round."""
    if "measured_regret" in run.held or run.path is None or not (run.path / _FILE).exists():
        return run.held.get("measured_regret")
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        figures = json.loads((run.path / _FILE).read_bytes())
        if figures.pop("seal") == _seal(run, figures):
            return figures
    raise FolderError(
        f"{run.path / _FILE} is not of the run's last round, or is damaged; audit --train renews it"
    )


def _seal(run: Run, figures: dict[str, Any]) -> str:
    """Ties the figures to the round that they are of."""
    last = run.rounds.iloc[-1]
    round_played = [int(last["round"]), last["choices_digest"], float(last["welfare"])]
    return digest(json.dumps([round_played, figures]).encode())
