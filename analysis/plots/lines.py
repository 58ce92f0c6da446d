"""Lines over the rounds, of which most plots are made."""

import pandas as pd
from matplotlib.axes import Axes

from ..metrics.comparisons import intervals
from ..metrics.coverage import coverage_in_words
from ..metrics.labels import told_apart
from ..metrics.measures import possible_range
from ..store.runs import Run
from ..store.sweeps import Sweep
from .lettering import literal
from .marks import mark_events
from .style import add_note, axes_for, finish, in_percent, pen

Results = Run | Sweep
MOST_LINES = 16
_WIDTH = 60


def lines(
    results: Results,
    table: pd.DataFrame,
    x: str,
    y: str,
    hue: str | None,
    label: str,
    ax: Axes | None,
    steps: bool = False,
) -> Axes:
    """A line for each value of `hue`, and in a sweep for each cell too, in its 95% interval."""
    axes, by = axes_for(ax), [hue] if hue else []
    floor, ceiling = possible_range(y)
    if isinstance(results, Sweep):
        by, cells = ["cell", *by], table["cell"].unique()
        table = table.assign(
            cell=table["cell"].map(dict(zip(cells, told_apart(cells, _WIDTH), strict=True)))
        )
        floor = 0 if (table[y].dropna() >= 0).all() else floor
        table, y = intervals(table, y, [*by, x]), "mean"
        table[["low", "high"]] = table[["low", "high"]].clip(floor, ceiling)
    groups = list(table.groupby(by, sort=False)) if by else [((), table)]
    for number, (names, own) in enumerate(groups[:MOST_LINES]):
        own, name = own.sort_values(x), literal("; ".join(map(str, names)), _WIDTH)  # pyright: ignore[reportArgumentType]
        style = {"drawstyle": "steps-post"} if steps else {"marker": "." if len(own) < 13 else ""}
        if own[y].isna().any() and not steps:  # one round between two gaps makes no line
            style = {"marker": "."}
        axes.plot(own[x], own[y], label=name or None, **style, **pen(number))
        if "low" in own:
            band = {"color": pen(number)["color"], "alpha": 0.15, "linewidth": 0}
            axes.fill_between(
                own[x], own["low"], own["high"], step="post" if steps else None, **band
            )
    if x == "round":
        mark_events(axes, results)
    if groups[MOST_LINES:]:
        add_note(axes, f"the first {MOST_LINES} of {len(groups)} lines")
    return finish(axes, x, label, legend=True, ceiling=ceiling)


def shares(results: Results, table: pd.DataFrame, kind: str, ax: Axes | None) -> Axes:
    """Each kind's `share` of the devices. One that a run never had counts with a share of 0."""
    if isinstance(results, Sweep):
        table = pd.concat(_with_zeros(own, kind) for _, own in table.groupby("cell", sort=False))
    axes = lines(results, table, "round", "share", kind, "share of devices", ax)
    return from_log(in_percent(axes), results)


def from_log(axes: Axes, results: Results) -> Axes:
    """Mark a plot of single devices, if the log does not have them all in every round."""
    if coverage := coverage_in_words(results):
        add_note(axes, f"only {coverage}")
    return axes


def with_gaps(results: Results, table: pd.DataFrame, hue: str) -> pd.DataFrame:
    """A run's table with blanks in the rounds that a line lacks, so that the line breaks there.

    Rounds that no line has because the log skips them make no gap.
    """
    if not isinstance(results, Run):
        return table
    numbers, every = results.rounds["round"], results.scenario.get("log", {}).get("every", 1)
    rounds = numbers[(numbers % every == 0) | numbers.isin(table["round"])]
    whole = pd.MultiIndex.from_product([table[hue].unique(), rounds], names=[hue, "round"])
    return table.set_index([hue, "round"]).reindex(whole).reset_index()


def _with_zeros(cell: pd.DataFrame, kind: str) -> pd.DataFrame:
    wide = cell.pivot(index=["cell", "seed", "round"], columns=kind, values="share")
    return wide.fillna(0).reset_index().melt(["cell", "seed", "round"], value_name="share")
