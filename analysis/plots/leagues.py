"""A plot of a league."""

import numpy as np
from matplotlib.axes import Axes

from ..store.leagues import League
from .style import COLOURS, axes_for, finish, literal, spoken


def plot_league(league: League, world: str | None = None, ax: Axes | None = None) -> Axes:
    """Each entrant's goal less the leader's, on the same seeds, with its 95% interval.

    The default is the first world of the table: the mean over all of them.
    """
    worlds = league.table["world"].unique().tolist()
    if (world := world or next(iter(worlds), None)) not in worlds:
        raise ValueError(f"no entrant is ranked in {world!r}; the worlds are {', '.join(worlds)}")
    rows = league.table.loc[league.table["world"] == world]
    axes, places, gaps = axes_for(ax), np.arange(len(rows)), rows["gap"].fillna(0)
    axes.axvline(0, color="0.35", linewidth=0.8)
    margins = (rows["gap_high"] - gaps).fillna(0)
    axes.errorbar(gaps, places, xerr=margins, fmt="o", color=COLOURS[0], capsize=3)
    axes.set_yticks(places, [literal(name) for name in rows["entrant"]])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    return finish(axes, f"{spoken(league.goal)}, less the leader's", "")
