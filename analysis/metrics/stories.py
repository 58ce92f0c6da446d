"""What became of a market in each stretch between two changes of its rules."""

import numpy as np
import pandas as pd

from ..store.runs import Run, stretches_of
from ..store.stretches import last_quarter, spoken_rounds
from ..store.sweeps import per_run
from .measures import contribution_unit, outcome_column
from .servers import servers_in_words
from .words import amount, decimals, in_words

_LARGE_MOVE = 0.1
"""A large move in a share or an accuracy, or relative to a larger figure. Less is noise."""
_LEAST_ROUNDS_FOR_SWINGS = 8


@per_run
def by_stretch(run: Run) -> pd.DataFrame:
    """One row per stretch: its `first` and `last` round, its `mechanism`, and the means of `rounds`
    over its last quarter. A stretch begins at each event, and at each change made from Python.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> analysis.by_stretch(sim.run("spot_checks"))[["first", "last"]].to_numpy().tolist()
    [[1, 5], [6, 10]]
    """
    return pd.DataFrame(
        {"first": rows["round"].iloc[0], "last": rows["round"].iloc[-1]}
        | {"mechanism": rows["mechanism"].iloc[0]}
        | last_quarter(rows).drop(columns="round").mean(numeric_only=True).to_dict()
        for rows in stretches_of(run)
        if len(rows)
    )


def story_of(run: Run, rows: pd.DataFrame) -> str:
    """One stretch of the run, in two lines, and one for each of any `[servers]`."""
    first, end = rows.iloc[0], last_quarter(rows).mean(numeric_only=True)
    outcome, when = outcome_column(run), spoken_rounds(first["round"], rows["round"].iloc[-1])
    digits = decimals(rows[outcome], 3)
    alone = end.get("device_utility_alone", np.nan)
    servers = list(servers_in_words(run, rows)) if "servers" in run.scenario else []
    among, s = (", over all members,", "s") if len(servers) > 1 else ("", "")
    return (
        f"{when.capitalize()}, {first['mechanism']}: "
        f"free-riding {_course(rows, 'free_rider_share', '.0%')}, and "
        f"{in_words(outcome, run)}{among} {_course(rows, outcome, digits)}.\n"
        f"  {amount(end['participants'])} of {amount(end['devices'])} devices joined and gave "
        f"{amount(end['total_contribution'])} {contribution_unit(run)}. Utility: server{s} "
        f"{amount(end['server_utility'])}, devices {amount(end['device_utility'])}"
        + (f", who alone would have {amount(alone)}." if alone > 0 else ".")
        + "".join(f"\n  {line}" for line in servers)
    )


def _course(rows: pd.DataFrame, column: str, style: str) -> str:
    """How a column went, as in "rose from 0.100 to 0.900"."""
    values, ending = rows[column].to_numpy(), last_quarter(rows)[column]
    start, end = values[0], ending.mean()
    large = _LARGE_MOVE * np.max(values, initial=1, where=np.isfinite(values))
    late = values[-max(len(ending), _LEAST_ROUNDS_FOR_SWINGS) :]
    if _reversals(late, large) >= 2:
        return (
            f"swung between {late.min():{style}} and {late.max():{style}} "
            f"(a mean of {end:{style}} at the end)"
        )
    detours = [
        f"{values[at]:{style}} in round {rows['round'].iloc[at]}"
        for at in sorted({values.argmin(), values.argmax()})
        if not min(start, end) - large <= values[at] <= max(start, end) + large
    ]
    detour = f" (by way of {' and '.join(detours)})" if detours else ""
    if f"{start:{style}}" == f"{end:{style}}":
        return f"{'began and ended' if detours else 'stayed'} at {end:{style}}{detour}"
    second_half = values[len(values) // 2 :]
    if not detours and second_half.min() <= start <= second_half.max():
        return f"stayed between {values.min():{style}} and {values.max():{style}}"
    return f"{'rose' if end > start else 'fell'} from {start:{style}} to {end:{style}}{detour}"


def _reversals(values: np.ndarray, large: float) -> int:
    """How often a large move up follows a large move down, or the other way round."""
    directions, low, high = [], values[0], values[0]
    for value in values[1:]:
        if value > low + large or value < high - large:
            directions.append(value > low + large)
            low = high = value
        low, high = min(low, value), max(high, value)
    return int(np.count_nonzero(np.diff(directions)))
