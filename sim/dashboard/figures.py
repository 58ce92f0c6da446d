"""What the dashboard draws."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...agents.base import Floats
from ...agents.competition.either import prospect_of
from ...agents.game.options import Range
from ...analysis.plots.style import COLOURS, finish
from ...analysis.report.html import Picture, as_image
from ..engine.record import AnyRecord

_INCHES = 4.4, 2.7


def tile(caption: str, draw: Callable[[Axes], object]) -> Picture:
    """A plot that can still be read at the width of a phone."""
    figure = Figure(_INCHES, layout="constrained")
    draw(figure.subplots())
    return Picture(caption, as_image(figure))


def plot_prospects(record: AnyRecord, row: int, axes: Axes) -> None:
    """Why a device chose as it did: what it expected of each contribution."""
    truth, (tries, utility) = record.outcome.game.truth, _prospects(record, row)
    alone = record.standing["utility_alone"][row]
    axes.plot(
        tries, utility, "-" if len(tries) > 12 else "s", color=COLOURS[0], label="if it joins"
    )
    axes.axhline(alone, linestyle="--", color=COLOURS[7], label="alone")
    chose = "its choice" if record.outcome.choice[row] >= 0 else "it stayed out"
    chose = (
        "its false claim"
        if record.outcome.effort.collected[row] < record.outcome.choice[row]
        else chose
    )
    axes.plot(
        max(record.outcome.choice[row], 0),
        record.expected_utility[row],
        "o",
        color=COLOURS[1],
        label=chose,
    )
    if record.outcome.game.by_server[""].mechanism.buys == "samples":
        axes.axvline(
            truth.local_optimum[row], linestyle=":", color=COLOURS[2], label="local optimum"
        )
    top = max(np.max(utility, initial=alone), record.expected_utility[row])
    bottom = min(
        record.expected_utility[row], alone, max(np.min(utility, initial=alone), -abs(top))
    )
    margin = 0.1 * (top - bottom) or 0.1
    axes.set_ylim(bottom - margin, top + margin)
    finish(axes, "contribution", "expected utility", legend=True)


def _prospects(record: AnyRecord, row: int) -> tuple[Floats, Floats]:
    """What a device could give, and its expected utility of each."""
    own, others = prospect_of(record.outcome.game, record.outcome.choice, np.array([row]), 0)
    best = own.best_response(others)[0]
    marks = np.array([best[0], record.outcome.choice[row], own.truth.local_optimum[0]])
    tries = own.options.grid(400, max(2.5 * marks.max(), 20))[:, 0]
    if isinstance(own.options, Range):
        tries = np.append(tries, own.options.nearest(marks))
    tries = np.unique(tries[tries >= 0])
    return tries, own.value(tries[:, None], others)[:, 0]
