"""A plot of a league."""

import pandas as pd
from matplotlib.axes import Axes

from ..store.leagues import League
from .lettering import literal, spoken
from .sweeps import forest


def plot_league(league: League, world: str | None = None, ax: Axes | None = None) -> Axes:
    """Each entrant's goal less the leader's, on the same seeds, with the table's interval.

    The default is the first world of the table: the mean over all of them.
    """
    worlds = league.table["world"].unique().tolist()
    if (world := world or next(iter(worlds), None)) not in worlds:
        raise ValueError(f"no entrant is ranked in {world!r}; the worlds are {', '.join(worlds)}")
    rows = league.table.loc[league.table["world"] == world]
    gaps = pd.DataFrame({"mean": rows["gap"], "low": rows["gap_low"], "high": rows["gap_high"]})
    names = [literal(name) for name in rows["entrant"]]
    axes = forest(gaps.fillna(0), names, f"{spoken(league.goal)}, less the leader's", "", ax)
    axes.axvline(0, color="0.35", linewidth=0.8)
    return axes
