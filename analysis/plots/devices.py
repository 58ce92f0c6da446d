"""Plots of one run that show single devices."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ..metrics.coverage import device_names, logs
from ..metrics.devices import measured_regret
from ..metrics.fairness import models_of_members
from ..metrics.measures import contribution_unit, possible_range
from ..store.files import FolderError
from ..store.runs import Run
from ..store.sweeps import Sweep
from .lettering import literal, spoken
from .lines import from_log
from .marks import mark_events
from .style import axes_for, finish, pen, plain_numbers, say_instead
from .sweeps import forest

_MOST_ROWS = 300
_MOST_NAMED_ROWS = 40


def plot_heat_map(run: Run, column: str = "contribution", ax: Axes | None = None) -> Axes:
    """A column of `agents` by logged device and round. Over 300, neighbours are averaged.

    Args:
        run: One run.
        column: A column of `agents`.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_heat_map(sim.run("three_devices")).get_ylabel()
    'device'
    """
    rows = one_run(run).read_agents([column])
    numbers, places = np.unique(rows["device"], return_inverse=True)
    width = max(-(-len(numbers) // _MOST_ROWS), 1)
    grid = rows[column].astype(float).groupby([places // width, rows["round"]]).mean().unstack()
    axes, rounds = axes_for(ax), grid.columns.to_numpy()
    edges = np.append(rounds[0] - (np.diff(rounds)[:1].sum() or 1), rounds) + 0.5
    colours = colormaps["viridis"].with_extremes(bad="0.9")
    floor = 0 if column in ("contribution", "claimed") else None
    ceiling = 1 if floor == 0 and not (grid > 0).any(axis=None) else None
    row_edges = np.arange(len(grid) + 1) * width - 0.5
    mesh = axes.pcolormesh(
        edges, row_edges, grid, cmap=colours, vmin=floor, vmax=ceiling, rasterized=True
    )
    axes.figure.colorbar(mesh, ax=axes, label=spoken(column, run), format=plain_numbers())
    label_devices(axes, run, numbers)
    axes.invert_yaxis()
    mark_events(axes, run)
    finish(axes, "round", "device" if width == 1 else f"device (means of {width:,})").grid(False)
    return from_log(axes, run)


def plot_reward(run: Run, reward: str = "accuracy", ax: Axes | None = None) -> Axes:
    """Each joined device's reward against its contribution, as means over the `window`.

    The accuracy is that of the model which the device uses. That may be its own.

    Args:
        run: One run.
        reward: `"accuracy"` or `"payment"`.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> analysis.plot_reward(sim.run("three_devices")).get_ylabel()
    'accuracy enjoyed'
    """
    rows = one_run(run).read_agents(["joined", "group", "contribution", reward], run.window)
    means = (
        rows[rows["joined"]]
        .groupby(["group", "device"], sort=False)[["contribution", reward]]
        .mean()
    )
    axes = _dots(means.reset_index(), "contribution", reward, ax)
    if means.empty:
        say_instead(axes, "no logged device joined")
    verb = "enjoyed" if reward == "accuracy" else "received"
    labels = f"{contribution_unit(run)} given", f"{spoken(reward, run)} {verb}"
    finish(axes, *labels, legend=True, ceiling=possible_range(reward)[1])
    return from_log(axes, run)


def plot_fairness(run: Run, ax: Axes | None = None) -> Axes:
    """The model that each joined device received against its own alone, over the `window`.

    A device above the diagonal gained. Rounds in which it got no model are left out.

    Args:
        run: One run with training.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> training = {"dataset": "digits", "model": "logistic", "communication_rounds": 2}
    >>> devices = {"all": {"count": 2, "cost": 0.001, "capacity": 50}}
    >>> keys = {"rounds": 1, "mechanism": "equal_share", "training": training}
    >>> analysis.plot_fairness(sim.run(keys | {"devices": devices})).get_xlabel()
    'accuracy alone'
    """
    if not logs(one_run(run), "received_accuracy"):
        raise FolderError("plot_fairness needs a run with [training] that buys samples")
    rows, pair = models_of_members(run, run.window), ["accuracy_alone", "received_accuracy"]
    by_member = rows[rows["received_accuracy"] > 0].groupby(["group", "member"], sort=False)
    means = by_member[pair].mean().reset_index()
    axes = _dots(means, pair[0], pair[1], ax)
    if means.empty:
        say_instead(axes, "no logged device got a model")
    else:
        ends = np.quantile(means[pair].to_numpy(), [0, 1])
        axes.plot(ends, ends, color="0.6", linewidth=0.8)
    score = spoken("accuracy", run)
    return from_log(finish(axes, f"{score} alone", f"{score} received", legend=True), run)


def plot_measured_regret(run: Run, ax: Axes | None = None) -> Axes:
    """What each device that `audit --train` tried would gain by its best other choice.

    Args:
        run: One run that `audit --train` has measured.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> training = {"dataset": "digits", "model": "logistic", "communication_rounds": 2}
    >>> devices = {"all": {"count": 2, "cost": 0.001, "capacity": 50}}
    >>> keys = {"rounds": 1, "mechanism": "equal_share", "training": training}
    >>> result = sim.run(keys | {"devices": devices})
    >>> found = sim.audit(result, train=True, replicates=4)
    >>> analysis.plot_measured_regret(result).get_xlabel()
    'gain from another choice'
    """
    gains = measured_regret(one_run(run))
    if gains.empty:
        raise FolderError("this run has no measured regret; fedmarket audit --train measures it")
    pairs = zip(gains["device"], gains["name"], strict=True)
    names = [literal(name or f"device {number}") for number, name in pairs]
    axes = forest(gains.assign(mean=gains["gain"]), names, "gain from another choice", "", ax)
    axes.axvline(0, color="0.35", linewidth=0.8)
    return axes


def _dots(table: pd.DataFrame, x: str, y: str, ax: Axes | None) -> Axes:
    """A point for each row, with a colour and a shape for each `group`."""
    axes, many = axes_for(ax), len(table) > 2000
    for number, (group, own) in enumerate(table.groupby("group", sort=False)):
        marks = {
            "marker": "." if many else "os^Dv"[number % 5],
            "markersize": 1 if many else 5,
            "alpha": 0.2 if many else 0.8,
            "color": pen(number)["color"],
        }
        axes.plot(own[x], own[y], linestyle="", label=literal(group), rasterized=many, **marks)
    return axes


def label_devices(axes: Axes, run: Run, numbers: np.ndarray) -> None:
    """The rows are the logged devices, whose numbers may have gaps."""
    names = device_names(run) if len(numbers) <= _MOST_NAMED_ROWS else {}
    if names:
        labels = [literal(names.get(number, number), 28) for number in numbers.tolist()]
        axes.set_yticks(range(len(numbers)), labels, fontsize="small")
        return

    def number_at(place: float, _: object) -> str:
        return f"{numbers[int(place)]:,}" if 0 <= place < len(numbers) else ""

    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(FuncFormatter(number_at))


def one_run(run: Run) -> Run:
    """Refuse a sweep."""
    if isinstance(run, Sweep):
        raise TypeError("this plot shows single devices; give it one of sweep.runs()")
    return run
