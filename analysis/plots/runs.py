"""Plots that any market has. Each draws on `ax`, or on new axes, and returns them.

For a sweep, a line is a cell's mean over the seeds, in a band that is its 95% interval, cut
off at values that cannot occur.
"""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..metrics import dynamics, outcomes
from ..metrics.measures import buys_updates, contribution_unit, is_share, outcome_column
from ..store.sweeps import Sweep
from .lettering import literal, spoken
from .lines import Results, from_log, lines, shares
from .style import axes_for, fit_names, in_percent, say_instead, spread_out


def plot_rounds(results: Results, column: str, ax: Axes | None = None) -> Axes:
    """Any column of `rounds` over time.

    Args:
        results: A run, or a sweep.
        column: A column of `rounds`.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_rounds(sim.run("three_devices"), "welfare").get_ylabel()
    'welfare'
    """
    if column not in results.rounds:
        raise ValueError(
            f"rounds has no column {column!r}; it has {', '.join(results.rounds.columns)}"
        )
    axes = lines(results, results.rounds, "round", column, None, spoken(column, results), ax)
    if column in ("devices", "participants"):
        axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return in_percent(axes) if is_share(column) else axes


def plot_free_riding(results: Results, ax: Axes | None = None) -> Axes:
    """The shares of devices that free-ride and, for one run, that shirk and that join.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_free_riding(sim.run("three_devices")).get_ylabel()
    'share of devices'
    """
    names = {
        "free_rider_share": "free-riding",
        "shirker_share": "shirking",
        "participation": "joined",
    }
    return in_percent(
        _columns(results, dynamics.free_riding(results), names, "share of devices", ax)
    )


def plot_accuracy(results: Results, ax: Axes | None = None) -> Axes:
    """The accuracy and, for one run, what the devices expected.

    A market for updates that trains nothing has no accuracy, so its model error is drawn.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_accuracy(sim.run("three_devices")).get_ylabel()
    'accuracy'
    """
    if buys_updates(results):
        return plot_rounds(results, outcome_column(results), ax)
    names = {"accuracy": "measured", "expected_accuracy": "expected"}
    table = outcomes.accuracy_and_belief(results)
    return _columns(results, table, names, spoken("accuracy", results), ax)


def plot_strategy_mix(results: Results, ax: Axes | None = None) -> Axes:
    """Each strategy's share of the devices.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_strategy_mix(sim.run("three_devices")).get_ylabel()
    'share of devices'
    """
    return shares(results, dynamics.strategy_mix(results), "strategy", ax)


def plot_contributions(results: Results, ax: Axes | None = None) -> Axes:
    """Each group's mean contribution.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_contributions(sim.run("three_devices")).get_ylabel()
    'samples per device'
    """
    table = outcomes.contributions_by_group(results)
    label = f"{contribution_unit(results)} per device"
    return from_log(lines(results, table, "round", "contribution", "group", label, ax), results)


def plot_welfare(results: Results, ax: Axes | None = None) -> Axes:
    """The utility of the server and of each group. On a symlog scale if they differ widely.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_welfare(sim.run("three_devices")).get_ylabel()
    'utility'
    """
    table = outcomes.welfare_split(results)
    axes = lines(results, table, "round", "utility", "party", "utility", ax)
    scale = spread_out(axes, table["utility"].abs().groupby(table["party"]).max())
    axes.set_ylabel(f"utility{scale}")
    return axes


def plot_spells(results: Results, ax: Axes | None = None) -> Axes:
    """The chance that a spell of free-riding outlasts a number of rounds.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_spells(sim.run("three_devices")).get_ylabel()
    'spells that last longer'
    """
    table = dynamics.spell_survival(results)
    axes = lines(
        results, table, "length", "survival", None, "spells that last longer", ax, steps=True
    )
    axes.set_xlabel("rounds of free-riding")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return from_log(in_percent(axes), results)


def plot_lorenz(results: Results, column: str = "contribution", ax: Axes | None = None) -> Axes:
    """The Lorenz curve of a column of `agents`, over the run's `window`.

    Args:
        results: A run, or a sweep.
        column: A column of `agents`.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_lorenz(sim.run("three_devices")).get_ylabel()
    'share of contribution'
    """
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
    axes = lines(
        results, table, "population", "share", None, f"share of {spoken(column, results)}", ax
    )
    if table["share"].notna().any():
        axes.plot([0, 1], [0, 1], color="0.6", linewidth=0.8)
    else:
        say_instead(axes, f"there is no {spoken(column, results)} to share")
    axes.set_xlim(-0.04, 1.04)
    axes.set_xlabel("share of devices, lowest first")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return from_log(in_percent(axes), results)


def plot_transitions(results: Results, column: str = "free_riding", ax: Axes | None = None) -> Axes:
    """The transition matrix of a column of `agents`. A sweep's runs are pooled.

    Args:
        results: A run, or a sweep.
        column: A column of `agents`.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_transitions(sim.run("three_devices")).get_ylabel()
    'free-riding in a round'
    """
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
    axes.set(
        xlabel=f"{spoken(column, results)} in the next round",
        ylabel=f"{spoken(column, results)} in a round",
    )
    return from_log(fit_names(axes), results)


def _columns(
    results: Results, table: pd.DataFrame, names: dict[str, str], label: str, ax: Axes | None
) -> Axes:
    first = next(iter(names))
    if isinstance(results, Sweep):
        return lines(results, results.rounds, "round", first, None, spoken(first, results), ax)
    logged = [name for column, name in names.items() if table[column].notna().any()]
    long = table.rename(columns=names).melt("round", logged, "line", first)
    return lines(results, long, "round", first, "line", label, ax)
