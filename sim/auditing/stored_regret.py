"""What an audit has trained goes into its run, and comes back. A failure is only a warning."""

from dataclasses import asdict
from typing import Any

from ...analysis.store.files import FolderError
from ...analysis.store.regrets import read_regret, write_regret
from ...analysis.store.runs import Run
from ..errors import warn
from .measured_regret import Gain, MeasuredRegret


def keep_measured(run: Run, measured: MeasuredRegret, exploits: dict[str, Any]) -> None:
    """For later audits, and for the report."""
    try:
        write_regret(run, asdict(measured) | {"exploits": exploits})
    except OSError as error:
        warn(f"the measured regret could not be saved, so reports will lack it: {error}")


def kept_measured(run: Run) -> tuple[MeasuredRegret | None, dict[str, Any] | None]:
    """The regret and the exploits that were measured of the round that is now the run's last."""
    try:
        kept = read_regret(run)
    except FolderError as error:
        warn(str(error))
        kept = None
    if kept is None:
        return None, None
    gains = tuple(Gain(**each) for each in kept["gains"])
    return MeasuredRegret(gains, kept["replicates"]), kept.get("exploits")
