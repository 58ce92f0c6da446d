"""What the dashboard draws."""

import numpy as np
from matplotlib.figure import Figure

from ...analysis.plots.style import COLOURS, finish
from .live import LiveMarket


def plot_prospects(market: LiveMarket, row: int) -> Figure:
    """Why a device chose as it did: what it expected of each contribution."""
    record = market.core.latest
    assert record
    truth, (tries, utility) = record.game.truth, market.prospects(row)
    figure = Figure((5.6, 2.5), layout="constrained")
    axes, alone = figure.subplots(), truth.utility_alone[row]
    axes.plot(
        tries, utility, "-" if len(tries) > 12 else "s", color=COLOURS[0], label="if it joins"
    )
    axes.axhline(alone, linestyle="--", color=COLOURS[7], label="alone")
    chose = "its choice" if record.choice[row] >= 0 else "it stayed out"
    chose = "its false claim" if record.collected[row] < record.choice[row] else chose
    axes.plot(
        max(record.choice[row], 0), record.expected_utility[row], "o", color=COLOURS[1], label=chose
    )
    if record.game.mechanism.buys == "samples":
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
    return figure
