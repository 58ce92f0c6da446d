"""Whether play came to rest, went round in a cycle, or did neither."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..store.runs import Run, stretches_of
from .coverage import logs
from .servers import drifting_terms

TOLERANCE = 0.05
"""With training, two rounds agree if the contributions differ by this share of their total."""
_LONGEST_CYCLE = 50
_MOST_CELLS = 5_000_000


@dataclass(frozen=True)
class Settling:
    """Both are None if play neither settled nor cycled."""

    settled_at: int | None
    cycle_period: int | None


def settling(run: Run) -> Settling:
    """Play has settled from the round after which no choice changes any more.

    The rest must last two rounds, and cover the run's window or end with no regret. A cycle must go
    round twice after the last event, and cover the window. With a curve, choices are compared
    exactly. Among `[servers]`, there is neither while a server's terms keep moving one way.
    """
    rounds = run.rounds
    count, window = len(rounds), len(run.window)
    if count < 2 or drifting_terms(run):
        return Settling(None, None)
    if "training" in run.scenario:
        play = _contributions(run)
        slack, rest = (
            TOLERANCE * max(play[-window:].sum(axis=1).mean(), 1e-12),
            play[-window:].mean(axis=0),
        )
    else:
        play = pd.factorize(rounds["choices_digest"])[0][:, None]
        slack, rest = 0, play[-1]

    moving = np.flatnonzero(np.abs(play - rest).sum(axis=1) > slack)
    still = count - (moving[-1] + 1 if len(moving) else 0)
    if still >= max(window, 2) or (still >= 2 and rounds["max_regret"].iloc[-1] == 0):
        return Settling(int(rounds["round"].iloc[-still]), None)
    for period in range(2, min(len(stretches_of(run)[-1]) // 2, _LONGEST_CYCLE) + 1):
        tail = play[-max(window, 2 * period) :]
        if (np.abs(tail[period:] - tail[:-period]).sum(axis=1) <= slack).all():
            return Settling(None, period)
    return Settling(None, None)


def _contributions(run: Run) -> np.ndarray:
    """[rounds, devices] claims, or only their totals where the log is thinned or too large."""
    rounds = run.rounds
    log = run.scenario.get("log", {})
    if log.get("every", 1) > 1 or "devices" in log or rounds["devices"].sum() > _MOST_CELLS:
        if "servers" in run.scenario:
            totals = run.servers.pivot(index="round", columns="server", values="total_claimed")
            return totals.fillna(0).to_numpy()
        return rounds[["total_claimed"]].to_numpy()
    modes = [it for it in ("mode", "server") if logs(run, it)]  # which make it another choice
    rows = run.read_agents(["claimed", *modes])
    return (
        rows.pivot(index="round", columns=["device", *modes], values="claimed").fillna(0).to_numpy()
    )
