"""A plot of a league."""

import pandas as pd
from matplotlib.axes import Axes

from ..store.leagues import League
from .lettering import literal, spoken
from .sweeps import forest


def plot_league(league: League, world: str | None = None, ax: Axes | None = None) -> Axes:
    """Each entrant's goal less the leader's, on the same seeds, with the table's interval.

    Args:
        league: A tournament's results.
        world: The world to show. By default the table's first: the mean over all.
        ax: The matplotlib axes to draw on. By default, new ones. They are returned.

    >>> only = {"worlds": ["three_devices"], "only": True, "only_worlds": True}
    >>> few = {"seeds": 1, "fresh_seeds": 2, "workers": 1}
    >>> league = sim.tournament(["local", "equal_share"], "runs/league", **only, **few)
    >>> analysis.plot_league(league).get_xlabel()
    "welfare, less the leader's"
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
