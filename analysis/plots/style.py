"""The look that all plots share."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..metrics.changes import changes
from ..store.runs import Run
from ..store.sweeps import Sweep

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's palette, which colour-blind readers can tell apart, with grey for its yellow."""
MOST_NAMED_CHANGES = 4
_DASHES = ("-", "--", "-.", ":")


def pen(number: int) -> dict[str, Any]:
    """The colour and dashes of the n-th line, which differ from its neighbours' in grey too."""
    lap, place = divmod(number, len(COLOURS))
    return {"color": COLOURS[place], "linestyle": _DASHES[(lap + place) % len(_DASHES)]}


def axes_for(given: Axes | None) -> Axes:
    """The user's axes, or new ones of a size that suits a column of a paper."""
    if given is not None:
        return given
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(5.6, 3.4), layout="constrained")[1]


def spoken(column: str) -> str:
    """A column's name as an axis label."""
    return literal(column.replace("free_rid", "free-rid").replace("_", " "))


def literal(text: object) -> str:
    """A user's name as matplotlib must get it to show it as typed, and to list it in a legend."""
    escaped = str(text).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def finish(axes: Axes, x: str, y: str, legend: bool = False) -> Axes:
    """Label the axes, and take the clutter away."""
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    axes.set_axisbelow(True)
    if x == "round":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if legend and axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize="small", edgecolor="none", framealpha=0.8)
    return axes


def mark_events(axes: Axes, run: Run | Sweep, named: bool = True) -> None:
    """A dotted line before the first round of each change, with what changed."""
    shown = changes(run)
    for change in shown:
        axes.axvline(change.round - 0.5, color="0.35", linestyle=":", linewidth=1)
        if (
            named
            and len(shown) <= MOST_NAMED_CHANGES
            and (isinstance(run, Run) or not change.is_mechanism)
        ):
            axes.annotate(
                literal(change.label),
                (change.round - 0.5, 1),
                (2, 2),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                fontsize="small",
                color="0.25",
            )
