"""Sentences on what single devices did: forging, modes, privacy, values and time."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import pandas as pd

from ..store.files import FolderError
from ..store.runs import Run, stretches_of
from ..store.stretches import spoken_rounds
from .coverage import is_large, logs, recent_rounds, sample_in_words
from .devices import measured_regret, modes_in
from .dynamics import watched_uploads
from .words import amount, counted, decimals, device_in_words, listing

_COLUMNS = ("name", "mode", "epsilon", "value", "reputation", "dropped_uploads", "rivalry_cost")


def conduct_findings(run: Run) -> Iterator[str]:
    """Only what the run has is told."""
    rows, result = _recent_rows(run), run.result()
    yield from _on_forging(run, rows, result)
    yield from _on_flags(run)
    if result.get("duration", 0) > 0:
        yield _on_time(rows, result)
    if len(rows):
        yield from _on_modes(rows)
        yield from _on_groups(rows[rows["claimed"] > 0], "value", "value of an upload")
        yield from _on_groups(rows, "reputation", "reputation")
        yield from _on_groups(rows, "rivalry_cost", "cost of rivals' accuracy")
    yield from _on_principals(run)
    yield from _on_promises(run)
    yield from _on_measured_regret(run)


def conduct_figures(run: Run) -> dict[str, float]:
    """Figures on forging, modes, privacy, values and time, to compare a sweep's cells by."""
    rows, figures = _recent_rows(run), {}
    if logs(run, "flagged"):
        caught = watched_uploads(run, recent_rounds(run)).groupby("forged")["flagged"].mean()
        figures |= {
            f"{'forged' if it else 'real'} uploads flagged": caught[it] for it in caught.index
        }
    if "mode" in rows:
        figures |= {f"mode {name}, share": share for name, share in _mode_shares(rows).items()}
    if "epsilon" in rows:
        figures["epsilon"] = rows["epsilon"].max()
    for column, among in ("value", rows[rows["claimed"] > 0]), ("reputation", rows):
        figures |= {f"{column}: {name}": it for name, it in _group_means(among, column).items()}
    if len(gains := regret_if_measured(run)):
        figures["measured_regret"] = max(gains["gain"].max(), 0)
    return figures


def regret_if_measured(run: Run) -> pd.DataFrame:
    """An outdated measurement counts as none here. The audit warns of it."""
    try:
        return measured_regret(run)
    except FolderError:
        return pd.DataFrame()


def _recent_rows(run: Run) -> pd.DataFrame:
    own = [column for column in _COLUMNS if logs(run, column)]
    return run.read_agents(["group", "joined", "claimed", "contribution", *own], recent_rounds(run))


def _not_real(run: Run) -> str:
    """The word for a claim that nothing was collected for."""
    return "forged or copied" if logs(run, "alias_of") else "forged"


def _on_forging(run: Run, rows: pd.DataFrame, result: pd.Series) -> Iterator[str]:
    rounds = run.rounds.set_index("round")
    forged = (1 - rounds["total_contribution"] / rounds["total_claimed"]).fillna(0)
    how = _not_real(run)
    if (at_end := result.get("forged_share", forged[run.window].mean())) > 0:
        forgers = rows[(rows["claimed"] > 0) & (rows["contribution"] == 0)]
        yield f"At the end, {_share(at_end)} of what was claimed was {how}{_by_whom(forgers)}."
    elif forged.max() > 0:
        yield (
            f"Nothing was {how} after round {forged[forged > 0].index[-1]}. In round "
            f"{forged.idxmax()}, {_share(forged.max())} of what was claimed was."
        )


def _on_principals(run: Run) -> Iterator[str]:
    """What each earned in the latest stretch, which for a replay is that of its exploit."""
    if not logs(run, "alias_of") or sample_in_words(run):
        return
    rounds = stretches_of(run)[-1]["round"].tolist()
    rows = run.read_agents(
        ["principal", "alias_of", "payment", "utility"],
        recent_rounds(run) if is_large(run) else rounds,
    )
    for name, own in islice(rows[rows["principal"].fillna("") != ""].groupby("principal"), 8):
        means, last = own.groupby("round")[["utility", "payment"]].sum(), own["round"].max()
        is_real = own.loc[own["round"] == last, "alias_of"].isna()
        names = "" if is_real.all() else f" under {len(is_real)} names"
        yield (
            f"The principal {name} earned {amount(means['utility'].mean())} a round in "
            f"{spoken_rounds(means.index[0], last)}, after costs. It was paid "
            f"{amount(means['payment'].mean())} a round, for "
            f"{counted(is_real.sum(), 'device')}{names}."
        )


def _by_whom(rows: pd.DataFrame) -> str:
    devices = rows.drop_duplicates("device")
    if devices.empty:
        return ""
    if "name" in devices and devices["name"].fillna("").astype(bool).all():
        return f", by {listing(devices['name'])}"
    sizes = devices.groupby("group", sort=False).size().items()
    return ", by " + listing(f"{counted(size, 'device')} in {group}" for group, size in sizes)


def _on_flags(run: Run) -> Iterator[str]:
    if not logs(run, "flagged"):
        return
    rounds = recent_rounds(run) if is_large(run) else run.rounds["round"].tolist()
    uploads = watched_uploads(run, rounds)
    caught = [
        f"{own.sum():,} of {len(own):,} {_not_real(run) if forged else 'real'} uploads"
        for forged, own in uploads.groupby("forged")["flagged"]
    ]
    if caught:
        when = spoken_rounds(uploads["round"].min(), uploads["round"].max())
        yield f"Over {when}, the detector flagged {' and '.join(reversed(caught))}."


def _on_time(rows: pd.DataFrame, result: pd.Series) -> str:
    took = f"At the end, a round took {amount(result['duration'])} simulated seconds"
    if not result["dropped_uploads"]:
        return f"{took}, and no upload was late."
    late = _by_whom(rows[rows["dropped_uploads"] > 0])
    return f"{took}. In each, {amount(result['dropped_uploads'])} uploads were sent late{late}."


def _on_modes(rows: pd.DataFrame) -> Iterator[str]:
    if "mode" in rows:
        shares = (f"{name} {_share(share)}" for name, share in _mode_shares(rows).items())
        yield f"At the end, the devices' modes were: {listing(shares)}."
    if "epsilon" not in rows:
        return
    spent = rows.groupby("device")["epsilon"].last()
    private = spent[(spent > 0) & np.isfinite(spent)]
    if len(private):
        ends = " to ".join(dict.fromkeys(map(amount, (private.min(), private.max()))))
        yield f"In all, {counted(len(private), 'device')} spent ε = {ends} each, at δ = 1e-5."
    if exposed := np.isinf(spent).sum():
        yield f"There is no bound on ε for {counted(exposed, 'device')} that trained with no noise."


def _mode_shares(rows: pd.DataFrame) -> pd.Series:
    return modes_in(rows).value_counts(normalize=True)


def _on_groups(rows: pd.DataFrame, column: str, noun: str) -> Iterator[str]:
    if means := _group_means(rows, column):
        groups = listing(f"{amount(mean)} in {name}" for name, mean in means.items())
        yield f"At the end, the mean {noun} was {groups}."


def _group_means(rows: pd.DataFrame, column: str) -> dict:
    if column not in rows:
        return {}
    return rows.groupby("group", sort=False)[column].mean().dropna().to_dict()


def _on_promises(run: Run) -> Iterator[str]:
    if not logs(run, "delivered_accuracy"):
        return
    rounds = recent_rounds(run) if is_large(run) else run.rounds["round"].tolist()
    rows = run.read_agents(["entitled_accuracy", "delivered_accuracy"], rounds)
    owed = rows[rows["entitled_accuracy"] > 0]
    short = 100 * (owed["entitled_accuracy"] - owed["delivered_accuracy"])
    points = decimals(owed["entitled_accuracy"], 1)
    if len(broken := short[short > 1e-7]):
        yield (
            f"Of {counted(len(owed), 'delivered model')}, {len(broken):,} broke the promise on the "
            f"test set, by up to {broken.max():{points}} points. On balance they were "
            f"{abs(short.mean()):{points}} too {'poor' if short.mean() > 0 else 'good'}."
        )


def _on_measured_regret(run: Run) -> Iterator[str]:
    gains = regret_if_measured(run)
    if gains.empty:
        return
    surest = gains.sort_values("low").iloc[-1]
    tried = f"Real training tried other choices for {counted(len(gains), 'device')}"
    if surest["low"] <= 0:
        yield f"{tried}. It shows no gain, and none above {amount(max(gains['high'].max(), 0))}."
        return
    names = {surest["device"]: surest["name"]} if surest["name"] else {}
    yield (
        f"{tried}, and {device_in_words(surest['device'], names)} would gain "
        f"{amount(surest['gain'])} ({amount(surest['low'])} to {amount(surest['high'])})."
    )


def _share(share: float) -> str:
    """A share in percent. One that is not 0 never reads as 0%."""
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"
