"""A run keeps its measured regret, which is dear to get, for later audits and for the report."""

import json
import warnings
from dataclasses import asdict
from typing import Any

from ...analysis.store.files import write_whole
from ...analysis.store.folder import digest
from ...analysis.store.runs import Run
from ..errors import MarketWarning
from .measured_regret import Gain, MeasuredRegret

FILE = "measured_regret.json"


def keep_measured(run: Run, measured: MeasuredRegret) -> None:
    """In the object, and in its folder if it has one."""
    run.held["measured_regret"] = measured
    if run.path is None:
        return
    figures = asdict(measured)
    try:
        write_whole(
            run.path / FILE, json.dumps(figures | {"seal": _seal(run, figures)}, indent=2).encode()
        )
    except OSError as error:
        message = f"the measured regret could not be saved, so reports will lack it: {error}"
        warnings.warn(message, MarketWarning, stacklevel=3)


def kept_measured(run: Run) -> MeasuredRegret | None:
    """What was measured of the round that is now the run's last."""
    if "measured_regret" in run.held or run.path is None or not (run.path / FILE).exists():
        return run.held.get("measured_regret")
    try:
        figures = json.loads((run.path / FILE).read_bytes())
        if figures.pop("seal") == _seal(run, figures):
            return MeasuredRegret(
                tuple(Gain(**each) for each in figures["gains"]), figures["replicates"]
            )
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    message = (
        f"{run.path / FILE} is not of the run's last round, or is damaged; audit --train renews it"
    )
    warnings.warn(message, MarketWarning, stacklevel=3)
    return None


def _seal(run: Run, figures: dict[str, Any]) -> str:
    """Ties the figures to the round that they are of."""
    last = run.rounds.iloc[-1]
    round_played = [int(last["round"]), last["choices_digest"], float(last["welfare"])]
    return digest(json.dumps([round_played, figures]).encode())
