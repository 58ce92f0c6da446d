"""Plots of what a search tried, and what it found."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..metrics.answers import as_set
from ..metrics.labels import told_apart
from ..store.designs import Design
from .lettering import WIDTH, literal, spoken
from .style import COLOURS, axes_for, finish, tick_log_axis

_KINDS = (True, "a trial", COLOURS[0], "o"), (False, "breaks a constraint", COLOURS[7], "x")


def plot_trials(
    design: Design, x: str | None = None, y: str | None = None, ax: Axes | None = None
) -> Axes:
    """Every trial by two of its columns, and the winners on fresh seeds with their intervals.

    By default that is the goal against the first key, or with two goals the Pareto front.

    Args:
        design: A search's results.
        x: The column of its trials along the horizontal axis.
        y: The column along the vertical axis.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> over, few = {"curve.k": [1, 2]}, {"seeds": 1, "fresh_seeds": 2, "workers": 1}
    >>> found = sim.design("three_devices", "runs/k", over=over, maximise="welfare", **few)
    >>> analysis.plot_trials(found).get_ylabel()
    'welfare'
    """
    asked = design.manifest["question"]
    goals: list[str] = list(asked["goals"])
    x, y = x or (goals[0] if goals[1:] else design.keys[0]), y or goals[-1]
    if missing := [name for name in (x, y) if name not in design.trials]:
        raise ValueError(f"there is no column {missing[0]!r}; see design.trials")
    axes, trials = axes_for(ax), design.trials.dropna(subset=[x, y])
    for is_feasible, label, colour, marker in _KINDS:
        if len(chosen := trials.loc[trials["feasible"] == is_feasible]):
            points = (_placed(design, name, chosen[name]) for name in (x, y))
            axes.plot(*points, marker, color=colour, markersize=4, alpha=0.7, label=label)
    winners = _of_winners(design, x).add_suffix("_x").join(_of_winners(design, y).add_suffix("_y"))
    if len(winners := winners.dropna(subset=["at_x", "at_y"])):
        axes.errorbar(
            winners["at_x"],
            winners["at_y"],
            xerr=winners["margin_x"],
            yerr=winners["margin_y"],
            fmt="D",
            markersize=5,
            color=COLOURS[1],
            label="the front, on fresh seeds" if goals[1:] else "the winner, on fresh seeds",
        )
    for name, axis, set_scale in (x, axes.xaxis, axes.set_xscale), (y, axes.yaxis, axes.set_yscale):
        if values := asked["over"].get(name, {}).get("values"):
            axis.set_ticks(
                range(len(values)), [literal(it) for it in told_apart(map(as_set, values), WIDTH)]
            )
        elif name in asked["over"]:
            set_scale(scale := asked["over"][name]["scale"])
            if scale == "log":
                tick_log_axis(axis)
        elif name == "trial":
            axis.set_major_locator(MaxNLocator(integer=True))
    if "values" in asked["over"].get(x, {}):
        axes.tick_params(axis="x", labelrotation=20, labelsize="small")
    across, up = (literal(name) if name in design.keys else spoken(name, design) for name in (x, y))
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, fontsize="x-small", frameon=False)
    return finish(axes, across, up)


def _placed(design: Design, name: str, values: pd.Series) -> pd.Series:
    """A listed key's values stand at their places in the list."""
    if "values" not in design.manifest["question"]["over"].get(name, {}):
        return values
    points = design.manifest["points"]
    return pd.Series([points[trial].get(name) for trial in values.index], values.index, dtype=float)


def _of_winners(design: Design, name: str) -> pd.DataFrame:
    """By trial: where a winner stands on an axis, and the margin of its interval."""
    best = design.best.set_index("trial")
    if name == "trial" or name in design.keys:
        values = design.trials.loc[best.index.unique(), name]
        return pd.DataFrame({"at": _placed(design, name, values), "margin": 0.0})
    rows = best.loc[best["measure"] == name]
    return pd.DataFrame({"at": rows["mean"], "margin": (rows["high"] - rows["mean"]).fillna(0)})
