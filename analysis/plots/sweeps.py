"""Plots that compare a sweep's cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..metrics.comparisons import Results, intervals, listed, paired_differences
from ..metrics.findings import amount
from .style import COLOURS, axes_for, finish, literal, spoken


def plot_comparison(
    results: Results,
    measure: str = "accuracy",
    by: str | Sequence[str] = "cell",
    ax: Axes | None = None,
) -> Axes:
    """Each group's mean over the seeds, with its 95% interval."""
    return _forest_by(intervals(results, measure, by), listed(by), spoken(measure), ax)


def plot_differences(
    results: Results,
    baseline: Any,
    measure: str = "accuracy",
    by: str = "cell",
    within: str | Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Each group's difference from the baseline on the same seeds, with its 95% interval."""
    table = paired_differences(results, baseline, measure, by, within)
    axes = _forest_by(
        table, [*listed(within), by], f"{spoken(measure)}, less that of {literal(baseline)}", ax
    )
    axes.axvline(0, color="0.35", linewidth=0.8)
    return axes


def plot_phase_diagram(
    results: Results, x: str, y: str, measure: str = "free_rider_share", ax: Axes | None = None
) -> Axes:
    """A measure's mean over the seeds, and any other keys, on the grid of two varied keys."""
    grid = intervals(results, measure, [x, y]).pivot(index=y, columns=x, values="mean")
    axes = axes_for(ax)
    image = axes.imshow(grid, origin="lower", aspect="auto", cmap="viridis")
    axes.figure.colorbar(image, ax=axes, label=spoken(measure))
    for axis, values in ((axes.xaxis, grid.columns), (axes.yaxis, grid.index)):
        every = -(-len(values) // 10)
        axis.set_ticks(range(0, len(values), every), [_shown(each) for each in values[::every]])
    for (row, place), value in np.ndenumerate(
        grid.to_numpy() if grid.size <= 64 else np.empty((0, 0))
    ):
        colour = "black" if np.asarray(image.norm(np.array([value]))) > 0.55 else "white"
        axes.text(
            place,
            row,
            f"{value:.3g}" if np.isfinite(value) else "",
            ha="center",
            va="center",
            color=colour,
            fontsize="small",
        )
    axes.set(xlabel=literal(x), ylabel=literal(y))
    return axes


def forest(table: pd.DataFrame, names: list[str], x: str, y: str, ax: Axes | None) -> Axes:
    """Each row's `mean`, with its interval up to `high`, from the top down."""
    axes, places = axes_for(ax), np.arange(len(table))
    margins = (table["high"] - table["mean"]).fillna(0)
    axes.errorbar(table["mean"], places, xerr=margins, fmt="o", color=COLOURS[0], capsize=3)
    axes.set_yticks(places, names)
    axes.set_ylim(max(len(table), 1) - 0.5, -0.5)
    return finish(axes, x, y)


def _forest_by(table: pd.DataFrame, by: list[str], label: str, ax: Axes | None) -> Axes:
    names = [", ".join(map(_shown, row)) for row in table[by].itertuples(index=False)]
    return forest(table, names, label, "" if by == ["cell"] else literal(", ".join(by)), ax)


def _shown(value: Any) -> str:
    return amount(value) if isinstance(value, float) else literal(value)
