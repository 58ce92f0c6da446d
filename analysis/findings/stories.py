"""What became of a market in one stretch, in words."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..metrics.measures import measures_of
from ..metrics.words import amount, decimals, in_words, percent
from ..store.runs import Run
from ..store.stretches import last_quarter, spoken_rounds
from .topics.servers import servers_in_words

_LARGE_MOVE = 0.1
"""A large move in a share or an accuracy, or relative to a larger figure. Less is noise."""
_LEAST_ROUNDS_FOR_SWINGS = 8


def story_of(run: Run, rows: pd.DataFrame, changed: str) -> str:
    """A stretch that began with what `changed`: two lines, and one for each of any `[servers]`."""
    first, end = rows.iloc[0], last_quarter(rows).mean(numeric_only=True)
    measures, when = measures_of(run), spoken_rounds(first["round"], rows["round"].iloc[-1])
    outcome = measures.outcome
    digits = decimals(rows[outcome], 3)
    servers = list(servers_in_words(run, rows)) if "servers" in run.scenario else []
    among, s = (", by members of the servers that got data,", "s") if len(servers) > 1 else ("", "")
    sides = f"Utility: server{s} {amount(end['server_utility'])}, devices"
    if "server_utility" not in measures.sides:
        sides = f"The server{s} paid {amount(end['payments'])}. The devices' utility was"
    alone = end.get("device_utility_alone", np.nan)
    cost = f" The server's cost was {amount(end['server_cost'])}." if "server_cost" in end else ""
    return (
        f"{when.capitalize()}, {first['mechanism']}{f' ({changed})' * bool(changed)}: "
        f"free-riding {_course(rows, 'free_rider_share', percent)}, and {in_words(outcome, run)}"
        f"{among} {_course(rows, outcome, lambda value: format(value, digits))}.\n"
        f"  {amount(end['participants'])} of {amount(end['devices'])} devices joined and gave "
        f"{amount(end['total_contribution'])} {measures.unit}. "
        f"{sides} {amount(end['device_utility'])}"
        + (f", who alone would have {amount(alone)}." if alone > 0 else ".")
        + cost
        + "".join(f"\n  {line}" for line in servers)
    )


def _course(rows: pd.DataFrame, column: str, say: Callable[[float], str]) -> str:
    """How a column went, as in "rose from 0.100 to 0.900"."""
    values, ending = rows[column].to_numpy(), last_quarter(rows)[column]
    start, end = values[0], ending.mean()
    if len(values) == 1:
        return f"was {say(end)}"
    large = _LARGE_MOVE * np.max(values, initial=1, where=np.isfinite(values))
    late = values[-max(len(ending), _LEAST_ROUNDS_FOR_SWINGS) :]
    if _reversals(late, large) >= 2:
        return (
            f"swung between {say(late.min())} and {say(late.max())} "
            f"(a mean of {say(end)} at the end)"
        )
    detours = [
        f"{say(values[at])} in round {rows['round'].iloc[at]}"
        for at in sorted({values.argmin(), values.argmax()})
        if not min(start, end) - large <= values[at] <= max(start, end) + large
    ]
    detour = f" (by way of {' and '.join(detours)})" if detours else ""
    if say(start) == say(end):
        return f"{'began and ended' if detours else 'stayed'} at {say(end)}{detour}"
    second_half = values[len(values) // 2 :]
    if not detours and second_half.min() <= start <= second_half.max():
        return f"stayed between {say(values.min())} and {say(values.max())}"
    return f"{'rose' if end > start else 'fell'} from {say(start)} to {say(end)}{detour}"


def _reversals(values: np.ndarray, large: float) -> int:
    """How often a large move up follows a large move down, or the other way round."""
    directions, low, high = [], values[0], values[0]
    for value in values[1:]:
        if value > low + large or value < high - large:
            directions.append(value > low + large)
            low = high = value
        low, high = min(low, value), max(high, value)
    return int(np.count_nonzero(np.diff(directions)))
