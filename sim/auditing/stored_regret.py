"""A measured regret goes into its run, and comes back. A failure to do so is only a warning."""

from dataclasses import asdict

from ...analysis.store.files import FolderError
from ...analysis.store.regrets import read_regret, write_regret
from ...analysis.store.runs import Run
from ..errors import warn
from .measured_regret import Gain, MeasuredRegret


def keep_measured(run: Run, measured: MeasuredRegret) -> None:
    """For later audits, and for the report."""
    try:
        write_regret(run, asdict(measured))
    except OSError as error:
        warn(f"the measured regret could not be saved, so reports will lack it: {error}")


def kept_measured(run: Run) -> MeasuredRegret | None:
    """What was measured of the round that is now the run's last."""
    try:
        kept = read_regret(run)
    except FolderError as error:
        warn(str(error))
        return None
    if kept is None:
        return None
    return MeasuredRegret(tuple(Gain(**each) for each in kept["gains"]), kept["replicates"])
