"""Plots of a consortium's owners."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..metrics.consortium_words import sureness
from ..store.consortia import Consortium
from .lettering import literal
from .style import COLOURS, axes_for, finish

_LABELS = {
    "scores": "{metric} on its own held-out rows",
    "gain": "{metric} with everyone, less alone",
    "effect": "what the others gain from its joining",
    "value": "value: its fair share of everyone's gains",
    "payment": "payment: above 0 it is paid, and below 0 it pays",
}
_BY_SIGN = {1: COLOURS[0], -1: COLOURS[1], 0: COLOURS[7]}
_APART = 0.17


def plot_owners(consortium: Consortium, measure: str = "gain", ax: Axes | None = None) -> Axes:
    """Each owner's figure with its 95% interval, in grey where that cannot be told from 0.

    Args:
        consortium: A consortium's results.
        measure: `gain`, `effect`, `value` or `payment`; or `scores`, for alone and together.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> x = np.random.default_rng(0).normal(size=(420, 10))
    >>> data = {"large": (x[:400], x[:400].sum(1) > 0), "small": (x[400:], x[400:].sum(1) > 0)}
    >>> analysis.plot_owners(sim.consortium(data, metric="auc")).get_xlabel()
    'AUC with everyone, less alone'
    """
    if measure not in _LABELS:
        raise ValueError(f"measure must be one of {', '.join(_LABELS)}, not {measure!r}")
    owners, axes = consortium.owners, axes_for(ax)
    places = np.arange(len(owners), dtype=np.float64)

    def draw(column: str, rows: np.ndarray, shift: float, **style: Any) -> None:
        mean, low, high = (owners[column + end].to_numpy()[rows] for end in ("", "_low", "_high"))
        margins = np.abs([mean - low, high - mean])
        axes.errorbar(mean, places[rows] + shift, xerr=margins, markersize=5, capsize=2, **style)

    if measure == "scores":
        draw("alone", places >= 0, -_APART, fmt="s", color=COLOURS[4], label="alone")
        draw("together", places >= 0, _APART, fmt="o", color=COLOURS[0], label="with everyone")
    else:
        signs = np.sign(sureness(consortium, owners, measure))
        is_shown = ~(owners["left_out"].to_numpy() & (measure == "payment"))
        for sign in np.unique(signs[is_shown]).tolist():
            draw(measure, (signs == sign) & is_shown, 0, fmt="o", color=_BY_SIGN[sign])
        for place in places[~is_shown]:
            axes.text(0, place, " stays alone", va="center", fontsize="small", color="0.35")
        axes.axvline(0, color="0.35", linewidth=0.8)
    axes.set_yticks(places, [literal(name) for name in owners["name"]])
    axes.set_ylim(len(owners) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    finish(axes, literal(_LABELS[measure].format(metric=consortium.manifest["metric"]), 60), "")
    if measure == "scores":
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
        axes.legend(ncols=2, fontsize="small", frameon=False, **place)
    return axes
