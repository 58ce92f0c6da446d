"""Plots of a market with `[servers]`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from ..metrics import servers
from ..store.files import FolderError
from ..store.runs import SCORES, Run
from ..store.sweeps import per_run
from .devices import label_devices, one_run
from .lettering import literal, spoken
from .lines import Results, from_log, lines, with_gaps
from .marks import mark_events
from .style import COLOURS, add_note, axes_for, finish, in_percent

_MOST_ROWS = 300
_MORE_COLOURS = (
    "#332288",
    "#88CCEE",
    "#117733",
    "#DDCC77",
    "#882255",
    "#44AA99",
    "#999933",
    "#661100",
)
_OUT = "0.85"


def plot_membership(results: Results, ax: Axes | None = None) -> Axes:
    """Each server's share of the devices, and that of those who stayed out.

    Args:
        results: A run, or a sweep.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_membership(sim.run("two_pots")).get_ylabel()
    'share of devices'
    """
    table = servers.membership(results)
    table = table.sort_values("server", key=lambda it: it == servers.NO_SERVER, kind="stable")
    return in_percent(
        lines(
            results,
            with_gaps(results, table, "server"),
            "round",
            "share",
            "server",
            "share of devices",
            ax,
        )
    )


def plot_servers(results: Results, column: str = "accuracy", ax: Axes | None = None) -> Axes:
    """A column of `servers`, such as a price, with a line for each server.

    An accuracy is left out where the server got no data.

    Args:
        results: A run, or a sweep.
        column: A column of `servers`.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_servers(sim.run("two_pots"), "pot").get_ylabel()
    'pot'
    """
    table = per_run(lambda run: run.servers if "servers" in run.scenario else pd.DataFrame())(
        results
    )
    if column not in table:
        known = ", ".join(table.select_dtypes("number").columns)
        raise FolderError(f"servers has no column {column!r}; it has {known or 'no rows here'}")
    if column in SCORES:
        table = table.assign(**{column: table[column].where(table["total_claimed"] > 0)})
    label = spoken(column, results)
    return lines(results, with_gaps(results, table, "server"), "round", column, "server", label, ax)


def plot_who_went_where(run: Run, ax: Axes | None = None) -> Axes:
    """Each logged device's server in each round. Of over 300, evenly spread ones are shown.

    Args:
        run: One run.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_who_went_where(sim.run("two_pots")).get_ylabel()
    'device'
    """
    names = [*one_run(run).servers["server"].unique(), servers.NO_SERVER]
    rows = servers.servers_of(run.read_agents(["server"]))
    logged = np.unique(rows["device"])
    numbers = logged[:: -(-len(logged) // _MOST_ROWS)]
    rows = rows.assign(place=pd.Categorical(rows["server"], names).codes)
    grid = rows[rows["device"].isin(numbers)].pivot(index="device", columns="round", values="place")
    axes, rounds = axes_for(ax), grid.columns.to_numpy()
    edges = np.append(rounds[0] - (np.diff(rounds)[:1].sum() or 1), rounds) + 0.5
    colours = [*np.resize([*COLOURS[:-1], *_MORE_COLOURS], len(names) - 1).tolist(), _OUT]
    shades = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(names) - 0.5}
    axes.pcolormesh(edges, np.arange(len(grid) + 1) - 0.5, grid, rasterized=True, **shades)
    label_devices(axes, run, numbers)
    axes.invert_yaxis()
    mark_events(axes, run)
    keys = [
        Patch(color=it, label=literal(name, 28)) for name, it in zip(names, colours, strict=True)
    ]
    axes.legend(
        handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small"
    )
    if len(numbers) < len(logged):
        add_note(axes, f"{len(numbers):,} of the {len(logged):,} devices")
    finish(axes, "round", "device").grid(False)
    return from_log(axes, run)
