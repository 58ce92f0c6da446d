"""The look that all plots share."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import (
    FixedLocator,
    FuncFormatter,
    MaxNLocator,
    NullLocator,
    PercentFormatter,
    ScalarFormatter,
)
from matplotlib.transforms import ScaledTranslation

from .lettering import find_fonts, narrowed

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's palette, which colour-blind readers can tell apart, with grey for its yellow."""
NAME_OF_A_MARK = "mark"
_DASHES = ("-", "--", "-.", ":")
_OURS = "fedmarket"
_SIZE = 5.6, 3.4
_LINE = 0.18
"""Sizes are in inches."""
_MOST_NAMES_INSIDE, _LONGEST_NAME_INSIDE = 4, 24
_LETTERS_TO_AN_INCH, _LETTERS_OF_A_KEY = 16, 8
"""In small type. A key is the sample of a line in a legend, with the gaps around it."""
_FLAT = 1e-4
"""A line that moves by less than this part of its size is drawn flat, and not magnified."""


def pen(number: int) -> dict[str, Any]:
    """The colour and dashes of the n-th line, which differ from its neighbours' in grey too."""
    lap, place = divmod(number, len(COLOURS))
    return {"color": COLOURS[place], "linestyle": _DASHES[(lap + place) % len(_DASHES)]}


def new_axes(figure: Figure) -> Axes:
    """Axes of a size that suits a column of a paper. Their figure grows to fit long names."""
    figure.set_size_inches(_SIZE)
    figure.set_layout_engine("constrained")
    figure.set_gid(_OURS)
    return figure.subplots()


def axes_for(given: Axes | None) -> Axes:
    """The user's axes, or new ones."""
    if given is not None:
        return given
    from matplotlib import pyplot

    return new_axes(pyplot.figure())


def finish(axes: Axes, x: str, y: str, legend: bool = False, ceiling: float = np.inf) -> Axes:
    """Label the axes, and take the clutter away. No value on the vertical axis tops `ceiling`."""
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    axes.set_axisbelow(True)
    if x == "round":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _number_plainly(axes.xaxis, np.inf)
    _number_plainly(axes.yaxis, ceiling)
    return fit_names(axes, _add_legend(axes) if legend else 0)


def fit_names(axes: Axes, lines_below: int = 0) -> Axes:
    """Give every text its fonts and, if the figure is ours, make room for the names."""
    for text in axes.findobj(Text):
        find_fonts(text)
    figure = axes.get_figure()
    if isinstance(figure, Figure) and figure.get_gid() == _OURS:
        names = [label.get_text().splitlines() for label in axes.get_yticklabels()]
        longest = max((len(line) for lines in names for line in lines), default=0)
        row = _LINE * max(map(len, names), default=0) + 0.08
        width, height = max(_SIZE[0], 3.2 + 0.08 * longest), max(_SIZE[1], 0.8 + row * len(names))
        slanted = any(it.get_gid() == NAME_OF_A_MARK and it.get_rotation() for it in axes.texts)
        figure.set_size_inches(width, height + _LINE * (lines_below + 4 * slanted))
    return axes


def letters_across(axes: Axes) -> int:
    """About how many small letters span the axes. A user's may be a narrow panel."""
    return int(axes.bbox.width / axes.figure.dpi * _LETTERS_TO_AN_INCH)


def plain_numbers() -> FuncFormatter:
    """Ticks that read as they stand, with no offset or factor in a corner."""
    return FuncFormatter(lambda value, _: f"{float(f'{value:.12g}') + 0.0:,.12g}".replace("-", "−"))


def in_percent(axes: Axes) -> Axes:
    """For a vertical axis of shares."""
    axes.set_ylim(-0.04, 1.04)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return axes


def spread_out(axes: Axes, sizes: pd.Series) -> str:
    """Make the vertical axis symlog, if lines of these sizes would hide each other.

    Returns what its label must then add.
    """
    sizes = sizes[(sizes > 0) & np.isfinite(sizes)]
    if not sizes.max() > 20 * sizes.min():
        return ""
    smallest = max(sizes.min(), sizes.max() / 1e4)
    linear_within = 10 ** np.floor(np.log10(smallest))
    axes.set_yscale("symlog", linthresh=linear_within)
    axes.update_datalim([(0, 0), (0, linear_within)], updatex=False)  # so that it has ticks
    axes.autoscale(axis="y")
    axes.yaxis.set_major_formatter(plain_numbers())
    return f"\n(symlog: linear within ±{linear_within:g})"


def tick_log_axis(axis: Axis) -> None:
    """Give a logarithmic axis several ticks, also where it spans little more than one decade."""
    low, high = axis.get_view_interval()
    if high < 300 * low:
        steps = [it * 10.0**power for power in range(-20, 20) for it in (1, 2, 5)]
        inside = [it for it in steps if low <= it <= high]
        axis.set_major_locator(FixedLocator(inside) if inside[2:] else MaxNLocator(5))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(plain_numbers())


def add_note(axes: Axes, note: str) -> None:
    """Say above a plot what it leaves out."""
    notes = filter(None, (axes.get_title(loc="right"), note))
    names = [it for it in axes.texts if it.get_gid() == NAME_OF_A_MARK]
    pad = max((70 if it.get_rotation() else 16 for it in names), default=6)
    axes.set_title("\n".join(notes), fontsize="small", loc="right", color="0.25", pad=pad)


def say_instead(axes: Axes, why: str) -> None:
    """Fill a plot that has nothing to show."""
    axes.text(0.5, 0.6, why, transform=axes.transAxes, ha="center", color="0.25")


def _number_plainly(axis: Axis, ceiling: float) -> None:
    """An axis whose data are never below 0, or above the ceiling, gets no ticks there."""
    if type(axis.get_major_formatter()) is not ScalarFormatter:
        return
    axis.set_major_formatter(plain_numbers())
    (low, high), (least, most) = axis.get_view_interval(), axis.get_data_interval()
    if low > high:
        return
    middle, before = (low + high) / 2, (low, high)
    if high - low < _FLAT * abs(middle):
        low, high = middle - abs(middle) / 100, middle + abs(middle) / 100
    if least == most == 0:
        high = 1.04
    low = max(low, -0.04 * high) if least >= 0 else low
    high = min(high, ceiling + 0.04 * (ceiling - low)) if most <= ceiling else high
    if (low, high) != before:
        axis.set_view_interval(low, high, True)


def _add_legend(axes: Axes) -> int:
    """It stands below the axes, where it covers nothing. Returns how many lines it takes there.

    A user's figure with no layout engine would cut it off, so there a small one stands inside.
    """
    (keys, labels), across = axes.get_legend_handles_labels(), letters_across(axes)
    names = [narrowed(each, max(across - _LETTERS_OF_A_KEY, 12)) for each in labels]
    labels = ["\n".join(lines) for lines in names]
    widths = [max(map(len, lines), default=0) for lines in names]
    if not names:
        return 0
    is_small = len(names) <= _MOST_NAMES_INSIDE and max(widths) <= _LONGEST_NAME_INSIDE
    if is_small and not axes.figure.figure.get_layout_engine():
        axes.legend(keys, labels, fontsize="small", edgecolor="none", framealpha=0.8)
        return 0
    fits_a_row = sum(widths) + len(names) * _LETTERS_OF_A_KEY <= across
    columns = len(names) if fits_a_row else max(across // (max(widths) + _LETTERS_OF_A_KEY), 1)
    below = ScaledTranslation(0, -0.45, axes.figure.dpi_scale_trans)
    place = {"bbox_to_anchor": (0, 0), "bbox_transform": axes.transAxes + below}
    axes.legend(
        keys, labels, loc="upper left", ncols=columns, fontsize="small", frameon=False, **place
    )
    return -(-sum(map(len, names)) // columns)
