"""Plots of rounds and devices. Each draws on `ax`, or on new axes, and returns them.

For a sweep, a line is a cell's mean over the seeds, in a band that is its 95% interval, cut
off at values that cannot occur.
"""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..metrics import dynamics, outcomes
from ..metrics.comparisons import intervals
from ..store.runs import Run
from ..store.sweeps import Sweep
from .style import axes_for, finish, literal, mark_events, pen, spoken

Results = Run | Sweep
_MOST_LINES = 16
_MOST_ROWS = 300


def plot_rounds(results: Results, column: str, ax: Axes | None = None) -> Axes:
    """Any column of `rounds` over time."""
    if column not in results.rounds:
        raise ValueError(
            f"rounds has no column {column!r}; it has {', '.join(results.rounds.columns)}"
        )
    return _lines(results, results.rounds, "round", column, None, spoken(column), ax)


def plot_free_riding(results: Results, ax: Axes | None = None) -> Axes:
    """The shares of devices that free-ride and, for one run, that join."""
    names = {"free_rider_share": "free-riding", "participation": "joined"}
    return _percent(_columns(results, dynamics.free_riding(results), names, "share of devices", ax))


def plot_accuracy(results: Results, ax: Axes | None = None) -> Axes:
    """The accuracy and, for one run, what the devices expected."""
    names = {"accuracy": "measured", "expected_accuracy": "expected"}
    return _columns(results, outcomes.accuracy_and_belief(results), names, "accuracy", ax)


def plot_strategy_mix(results: Results, ax: Axes | None = None) -> Axes:
    """Each strategy's share of the devices."""
    table = dynamics.strategy_mix(results)
    if isinstance(results, Sweep):  # a strategy that a run never had counts with a share of 0
        wide = table.pivot(index=["cell", "seed", "round"], columns="strategy", values="share")
        table = wide.fillna(0).reset_index().melt(["cell", "seed", "round"], value_name="share")
    return _percent(_lines(results, table, "round", "share", "strategy", "share of devices", ax))


def plot_contributions(results: Results, ax: Axes | None = None) -> Axes:
    """Each group's mean contribution."""
    table = outcomes.contributions_by_group(results)
    return _lines(results, table, "round", "contribution", "group", "contribution per device", ax)


def plot_welfare(results: Results, ax: Axes | None = None) -> Axes:
    """The utility of the server and of each group. Logarithmic if they differ widely."""
    table = outcomes.welfare_split(results)
    axes = _lines(results, table, "round", "utility", "party", "utility", ax)
    sizes = table["utility"].abs().groupby(table["party"]).max()
    if sizes.max() > 20 * sizes.min():
        axes.set_yscale(
            "symlog", linthresh=10 ** np.floor(np.log10(max(sizes.min(), sizes.max() / 1e4)))
        )
        axes.autoscale(axis="y")
        axes.set_ylabel("utility (logarithmic)")
    return axes


def plot_spells(results: Results, ax: Axes | None = None) -> Axes:
    """The chance that a spell of free-riding outlasts a number of rounds."""
    table = dynamics.spell_survival(results)
    axes = _lines(
        results, table, "length", "survival", None, "spells that last longer", ax, "steps-post"
    )
    axes.set_xlabel("rounds of free-riding")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _percent(axes)


def plot_lorenz(results: Results, column: str = "contribution", ax: Axes | None = None) -> Axes:
    """The Lorenz curve of a column of `agents`, over the run's `window`."""
    table = outcomes.lorenz(results, column)
    if isinstance(results, Sweep):  # runs may differ in size, so their curves need common points
        grid = np.linspace(0, 1, 101)
        table = pd.concat(
            pd.DataFrame(
                {
                    "cell": cell,
                    "seed": seed,
                    "population": grid,
                    "share": np.interp(grid, own["population"], own["share"]),
                }
            )
            for (cell, seed), own in table.groupby(["cell", "seed"], sort=False)
        )
    axes = _lines(results, table, "population", "share", None, f"share of {spoken(column)}", ax)
    axes.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
    axes.set_xlabel("share of devices, lowest first")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return _percent(axes)


def plot_transitions(results: Results, column: str = "free_riding", ax: Axes | None = None) -> Axes:
    """The transition matrix of a column of `agents`. A sweep's runs are pooled."""
    table = dynamics.transitions(results, column)
    counts = table.groupby(["before", "after"])["count"].sum().unstack(fill_value=0)
    chances, axes = counts.div(counts.sum(axis=1), axis=0), axes_for(ax)
    if chances.size:
        axes.imshow(chances, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, place), chance in np.ndenumerate(chances.to_numpy()):
        text = f"{chance:.1%}\n({counts.iloc[row, place]:,})"
        axes.text(
            place, row, text, ha="center", va="center", color="white" if chance > 0.6 else "black"
        )
    for axis, values in ((axes.xaxis, chances.columns), (axes.yaxis, chances.index)):
        words = [
            ("no", "yes")[each] if isinstance(each, bool) else literal(each) for each in values
        ]
        axis.set_ticks(range(len(values)), words)
    axes.set(xlabel=f"{spoken(column)} in the next round", ylabel=f"{spoken(column)} in a round")
    return axes


def plot_heat_map(run: Run, column: str = "contribution", ax: Axes | None = None) -> Axes:
    """A column of `agents` by device and round. Over 300 devices, neighbours are averaged."""
    rows = _one(run).read_agents([column])
    width = max(-(-(rows["device"].max() + 1) // _MOST_ROWS), 1)
    grid = (
        rows[column]
        .astype(float)
        .groupby([rows["device"] // width, rows["round"]])
        .mean()
        .unstack()
    )
    grid, axes = grid.reindex(range(grid.index.max() + 1)), axes_for(ax)
    rounds = grid.columns.to_numpy()
    edges = np.append(rounds[0] - (np.diff(rounds)[:1].sum() or 1), rounds) + 0.5
    colours = colormaps["viridis"].with_extremes(bad="0.9")
    mesh = axes.pcolormesh(
        edges, np.arange(len(grid) + 1) * width - 0.5, grid, cmap=colours, rasterized=True
    )
    axes.figure.colorbar(mesh, ax=axes, label=spoken(column))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    finish(axes, "round", "device" if width == 1 else f"device (means of {width:,})").grid(False)
    axes.invert_yaxis()
    mark_events(axes, run)
    return axes


def plot_reward(run: Run, reward: str = "accuracy", ax: Axes | None = None) -> Axes:
    """Each joined device's reward against its contribution, as means over the `window`."""
    rows = _one(run).read_agents(["joined", "group", "contribution", reward], run.window)
    means = (
        rows[rows["joined"]]
        .groupby(["group", "device"], sort=False)[["contribution", reward]]
        .mean()
    )
    axes, many = axes_for(ax), len(means) > 2000
    for number, (group, own) in enumerate(means.groupby("group", sort=False)):
        marks = {
            "marker": "." if many else "os^Dv"[number % 5],
            "markersize": 1 if many else 5,
            "alpha": 0.2 if many else 0.8,
        }
        axes.plot(
            own["contribution"],
            own[reward],
            linestyle="",
            color=pen(number)["color"],
            label=literal(group),
            rasterized=many,
            **marks,
        )
    return finish(axes, "contribution", f"{spoken(reward)} received", legend=True)


def _columns(
    results: Results, table: pd.DataFrame, names: dict[str, str], label: str, ax: Axes | None
) -> Axes:
    if isinstance(results, Sweep):
        first = next(iter(names))
        return _lines(results, table, "round", first, None, spoken(first), ax)
    long = table.rename(columns=names).melt("round", list(names.values()), "line", "value")
    return _lines(results, long, "round", "value", "line", label, ax)


def _lines(
    results: Results,
    table: pd.DataFrame,
    x: str,
    y: str,
    hue: str | None,
    label: str,
    ax: Axes | None,
    style: str = "default",
) -> Axes:
    axes, by = axes_for(ax), [hue] if hue else []
    if isinstance(results, Sweep):
        by = ["cell", *by]
        floor = 0 if (table[y] >= 0).all() else None
        ceiling = 1 if y.endswith(("share", "accuracy", "survival")) else None
        table, y = intervals(table, y, [*by, x]), "mean"
        table[["low", "high"]] = table[["low", "high"]].clip(floor, ceiling)
    lines = list(table.groupby(by, sort=False)) if by else [((), table)]
    for number, (names, own) in enumerate(lines[:_MOST_LINES]):
        own, name = own.sort_values(x), literal("; ".join(map(str, names)))  # pyright: ignore[reportArgumentType]
        axes.plot(
            own[x],
            own[y],
            label=name or None,
            drawstyle=style,
            marker="o" if len(own) == 1 else "",
            **pen(number),
        )
        if "low" in own:
            step = "post" if style != "default" else None
            axes.fill_between(
                own[x],
                own["low"],
                own["high"],
                color=pen(number)["color"],
                alpha=0.15,
                linewidth=0,
                step=step,
            )
    if len(lines) > _MOST_LINES:
        axes.set_title(
            f"the first {_MOST_LINES} of {len(lines)} lines", fontsize="small", loc="right"
        )
    if x == "round":
        mark_events(axes, results)
    return finish(axes, x, label, legend=True)


def _percent(axes: Axes) -> Axes:
    axes.set_ylim(-0.04, 1.04)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def _one(run: Run) -> Run:
    if isinstance(run, Sweep):
        raise TypeError("this plot shows single devices; give it one of sweep.runs()")
    return run
