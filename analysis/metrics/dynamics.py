"""Free-riding over time. Given a sweep, each function stacks its answer for every run."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..store.runs import Run
from ..store.sweeps import per_run
from .coverage import thinning_in_words


@per_run
def free_riding(run: Run) -> pd.DataFrame:
    """By round: the `free_rider_share`, with `shirker_share`, `participation` and
    `total_contribution`.

    A market in which nobody gives or gets anything has no free-riders either.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> analysis.free_riding(sim.run("three_devices"))["free_rider_share"].round(2).iloc[-1].item()
    0.67
    """
    rounds = run.rounds
    shares = rounds.assign(participation=rounds["participants"] / rounds["devices"])
    beside = "participation", "total_contribution", "shirker_share"
    return shares.reindex(columns=["round", "free_rider_share", *beside])


@per_run
def transitions(run: Run, column: str = "free_riding") -> pd.DataFrame:
    """How devices move between a column's values from one round to the next.

    One row per pair of `before` and `after`, with its `count`, and its `probability` given
    `before`. A device that leaves makes no move.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.
        column: A column of `agents`.

    >>> print(analysis.transitions(sim.run("three_devices")).tail(2).round(3))
       before  after  count  probability
    2    True  False      0          0.0
    3    True   True      6          1.0
    """
    rows = _consecutive(run, column)
    after = rows.assign(round=rows["round"] - 1)
    moves = rows.merge(after, on=["device", "round"], suffixes=("", "_next"))
    pairs = pd.MultiIndex.from_product(
        [sorted(moves[column].unique()), sorted(rows[column].unique())], names=["before", "after"]
    )
    table = (
        moves.groupby([column, f"{column}_next"])
        .size()
        .reindex(pairs, fill_value=0)
        .rename("count")
        .reset_index()
    )
    return table.assign(
        probability=table["count"] / table.groupby("before")["count"].transform("sum")
    )


@per_run
def spells(run: Run) -> pd.DataFrame:
    """One row per unbroken stretch of free-riding: its `device`, `start` and `length`.

    A spell is `censored` if it was still going when the log ended or the device left.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> print(analysis.spells(sim.run("three_devices")).tail(2).round(3))
       device  start  length  censored
    0       0      1       4      True
    1       1      1       4      True
    """
    rows = _consecutive(run, "free_riding").sort_values(["device", "round"])
    riding, device = rows["free_riding"].to_numpy(), rows["device"].to_numpy()
    is_last = np.append(device[1:] != device[:-1], True)[: len(rows)]
    starts = riding & (np.roll(is_last, 1) | ~np.roll(riding, 1))
    ends = riding & (is_last | ~np.roll(riding, -1))
    start, end = rows["round"].to_numpy()[starts], rows["round"].to_numpy()[ends]
    return pd.DataFrame(
        {
            "device": device[starts],
            "start": start,
            "length": end - start + 1,
            "censored": is_last[ends],
        }
    )


@per_run
def spell_survival(run: Run) -> pd.DataFrame:
    """The Kaplan–Meier chance (`survival`) that a spell outlasts each `length`.

    A censored spell is not `at_risk` in its last round, since nobody saw what came next. Where the
    log was loaded from a later round than 1, spells that were already going are left out.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> print(analysis.spell_survival(sim.run("three_devices")).tail(2).round(3))
       length  at_risk  ended  survival
    2       2        2      0       1.0
    3       3        2      0       1.0
    """
    table, first = spells(run), run.rounds["round"].min()
    table = table[(table["start"] > first) | (first == 1)]
    watched = (table["length"] - table["censored"]).to_numpy(dtype=int)
    at_risk = np.bincount(watched, minlength=1)[::-1].cumsum()[::-1]
    ended = np.bincount(watched[~table["censored"].to_numpy()], minlength=len(at_risk))
    survival = np.cumprod(1 - ended / np.maximum(at_risk, 1))
    return pd.DataFrame(
        {"length": range(len(at_risk)), "at_risk": at_risk, "ended": ended, "survival": survival}
    )


@per_run
def strategy_mix(run: Run) -> pd.DataFrame:
    """By round and `strategy`, the `share` of the logged devices that follow it.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> print(analysis.strategy_mix(sim.run("three_devices")).tail(2).round(3))
       round       strategy  share
    2      3  best_response    1.0
    3      4  best_response    1.0
    """
    counts = (
        run.read_agents(["strategy"]).groupby(["round", "strategy"]).size().unstack(fill_value=0)
    )
    shares = counts.div(counts.sum(axis=1), axis=0).reset_index()
    return shares.melt("round", var_name="strategy", value_name="share")


@per_run
def detection(run: Run) -> pd.DataFrame:
    """A detector's hits and false alarms: by `forged`, the `uploads` and the share `flagged`.

    An upload is a device's claim in one round. Rounds with no detector are left out.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> print(analysis.detection(sim.run("spot_checks")).tail(2).round(3))
       forged  uploads  flagged
    0   False      100     0.00
    1    True      100     0.23
    """
    by_kind = watched_uploads(run).groupby("forged")["flagged"]
    return by_kind.agg(uploads="size", flagged="mean").reset_index()


def watched_uploads(run: Run, rounds: Iterable[int] | None = None) -> pd.DataFrame:
    """By `round` and `device`, whether each claim under a detector was `forged` and `flagged`."""
    watching = _watching(run, run.rounds["round"].tolist() if rounds is None else list(rounds))
    columns = ["claimed", "contribution", *(["flagged"] if len(watching) else []), *watching]
    rows = run.read_agents(columns, watching["round"].tolist()).merge(watching)
    rows = rows[rows["claimed"] > 0].assign(forged=lambda table: table["contribution"] == 0)
    uploads = rows.reindex(columns=["round", "device", "forged", "flagged"])
    return uploads.astype({"forged": bool, "flagged": bool})


def _watching(run: Run, numbers: list[int]) -> pd.DataFrame:
    """The `round`, and among `[servers]` the `server`, wherever a detector was at work."""
    if "servers" in run.scenario:
        rows = run.servers
        return rows.loc[rows["round"].isin(numbers) & (rows["detector"] != ""), ["round", "server"]]
    changes = {0: run.scenario.get("detector", "none")} | {
        event["round"]: event["detector"]
        for event in run.scenario.get("events", [])
        if "detector" in event
    }
    watched = [n for n in numbers if changes[max(at for at in changes if at <= n)] != "none"]
    return pd.DataFrame({"round": watched}, dtype="int64")


def _consecutive(run: Run, column: str) -> pd.DataFrame:
    rows = run.read_agents([column])
    if thinning_in_words(run) or (np.diff(np.unique(rows["round"])) > 1).any():
        raise ValueError("this needs consecutive rounds, but the log skips some; see log.every")
    return rows
