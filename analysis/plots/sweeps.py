"""Plots that compare a sweep's cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..metrics.comparisons import Results, intervals, listed, paired_differences
from ..metrics.labels import readable, told_apart
from ..metrics.measures import comparable, possible_range
from ..metrics.words import amount, counted
from ..store.sweeps import Sweep
from .lettering import WIDTH, literal, spoken
from .style import COLOURS, add_note, axes_for, finish, fit_names, plain_numbers

_TICK, _LETTERS_ACROSS = 24, 36


def plot_comparison(
    results: Results,
    measure: str = "accuracy",
    by: str | Sequence[str] = "cell",
    ax: Axes | None = None,
) -> Axes:
    """Each group's mean over the seeds, with its 95% interval. One seed gives a hollow point.

    Args:
        results: A sweep, or a table with a row for each run and a column `seed`.
        measure: A column of the sweep's summary.
        by: The column whose values are compared.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> vary = {"curve.k": [1, 2]}
    >>> swept = sim.sweep("three_devices", "runs/k", vary=vary, seeds=2, workers=1)
    >>> analysis.plot_comparison(swept).get_xlabel()
    'accuracy'
    """
    table = _with_every_group(intervals(_runs(results), measure, by), results, listed(by))
    return _forest_by(table, listed(by), possible_range(measure), spoken(measure, results), ax)


def plot_differences(
    results: Results,
    baseline: Any,
    measure: str = "accuracy",
    by: str = "cell",
    within: str | Sequence[str] = (),
    ax: Axes | None = None,
    level: float = 0.95,
) -> Axes:
    """Each group's difference from the baseline on the same seeds, with its interval at `level`.

    Args:
        results: A sweep, or a table with a row for each run and a column `seed`.
        baseline: The value of `by` that the others are compared with.
        measure: A column of the sweep's summary.
        by: The column whose values are compared.
        within: Columns whose values are kept apart.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.
        level: The intervals' confidence, between 0 and 1.

    >>> vary = {"curve.k": [1, 2]}
    >>> swept = sim.sweep("three_devices", "runs/k", vary=vary, seeds=2, workers=1)
    >>> analysis.plot_differences(swept, "curve.k=1").get_xlabel().splitlines()
    ['accuracy, less that of', 'curve.k=1']
    """
    groups = [*listed(within), by]
    table = paired_differences(_runs(results), baseline, measure, by, within, level)
    table = _with_every_group(table, results, groups)
    values = list(dict.fromkeys([baseline, *table[by]]))
    names = dict(zip(values, told_apart(values, WIDTH), strict=True))
    label = f"{spoken(measure, results)}, less that of\n{literal(names[baseline])}"
    limits = possible_range(measure, is_difference=True)
    axes = _forest_by(table.loc[table[by] != baseline], groups, limits, label, ax)
    axes.axvline(0, color="0.35", linewidth=0.8)
    return axes


def plot_phase_diagram(
    results: Results, x: str, y: str, measure: str = "free_rider_share", ax: Axes | None = None
) -> Axes:
    """A measure's mean over the seeds, and any other keys, on the grid of two varied keys.

    Args:
        results: A sweep, or a table with a row for each run and a column `seed`.
        x: The varied key along the horizontal axis.
        y: The varied key along the vertical axis.
        measure: A column of the sweep's summary.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> vary = {"curve.k": [1, 2], "curve.a_opt": [0.8, 0.9]}
    >>> swept = sim.sweep("three_devices", "runs/k", vary=vary, seeds=1, workers=1)
    >>> analysis.plot_phase_diagram(swept, "curve.k", "curve.a_opt").get_xlabel()
    'curve.k'
    """
    table = _with_every_group(intervals(_runs(results), measure, [x, y]), results, [x, y])
    grid, axes = table.pivot(index=y, columns=x, values="mean"), axes_for(ax)
    if table["mean"].isna().any():
        add_note(axes, "a blank cell has no result")
    image = axes.imshow(grid, origin="lower", aspect="auto", cmap="viridis")
    if not table["mean"].fillna(0).any():
        image.set_clim(0, 1)
    axes.figure.colorbar(image, ax=axes, label=spoken(measure, results), format=plain_numbers())
    for axis, values in ((axes.xaxis, grid.columns), (axes.yaxis, grid.index)):
        every = -(-len(values) // 10)
        names = [literal(it, _TICK) for it in told_apart(map(_shown, values[::every]), _TICK)]
        axis.set_ticks(range(0, len(values), every), names)
        if axis is axes.xaxis and len(names) * max(map(len, names)) > _LETTERS_ACROSS:
            for text in axis.get_ticklabels():
                text.set(rotation=40, rotation_mode="anchor", ha="right")
    for (row, place), value in np.ndenumerate(
        grid.to_numpy() if grid.size <= 64 else np.empty((0, 0))
    ):
        colour = "black" if np.asarray(image.norm(np.array([value]))) > 0.55 else "white"
        axes.text(
            place,
            row,
            amount(float(f"{value:.3g}")) if not np.isnan(value) else "",
            ha="center",
            va="center",
            color=colour,
            fontsize="small",
        )
    axes.set(xlabel=literal(x), ylabel=literal(y))
    return fit_names(axes)


def forest(table: pd.DataFrame, names: list[str], x: str, y: str, ax: Axes | None) -> Axes:
    """Each row's `mean`, from the top down, from `low` to `high` or else as a hollow point."""
    axes, places = axes_for(ax), np.arange(len(table))
    mean, low, high = (table[each].to_numpy(dtype=float) for each in ("mean", "low", "high"))
    sure, margins = np.isfinite(low), np.abs([mean - low, high - mean])
    style = {"fmt": "o", "color": COLOURS[0], "capsize": 3}
    axes.errorbar(mean[sure], places[sure], xerr=margins[:, sure], **style)
    axes.plot(mean[~sure], places[~sure], "o", color=COLOURS[0], markerfacecolor="white")
    axes.set_yticks(places, names)
    axes.set_ylim(max(len(table), 1) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    return finish(axes, x, y)


def _runs(results: Results) -> pd.DataFrame:
    return comparable(results) if isinstance(results, Sweep) else results


def _with_every_group(table: pd.DataFrame, results: Results, by: list[str]) -> pd.DataFrame:
    """A sweep's planned groups keep their rows, with or without a result."""
    if not isinstance(results, Sweep) or not set(by) <= {"cell", *results.keys}:
        return table
    return results.summary[by].drop_duplicates().merge(table, how="left", on=by)


def _forest_by(
    table: pd.DataFrame, by: list[str], limits: tuple[float, float], label: str, ax: Axes | None
) -> Axes:
    """Intervals are cut at the `limits`. A group with fewer seeds than others says so."""
    names, most = [], table["seeds"].max()
    rows = table.to_dict("records")
    each = (", ".join(readable(_shown(row[key])) for key in by) for row in rows)
    for row, name in zip(rows, map(literal, told_apart(each, WIDTH)), strict=True):
        if pd.isna(row["seeds"]):
            name += " (no result)"
        elif row["seeds"] < max(most, 2):
            name += f" ({counted(row['seeds'], 'seed')})"
        names.append(name)
    cut = table.assign(low=table["low"].clip(*limits), high=table["high"].clip(*limits))
    return forest(cut, names, label, "" if by == ["cell"] else literal(", ".join(by)), ax)


def _shown(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
