"""The figure that every run saves."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..metrics.changes import changes
from ..metrics.measures import buys_updates, contribution_unit, outcome_column
from ..store.runs import Run
from .lettering import literal, spoken
from .style import COLOURS, MOST_NAMED_CHANGES, finish, in_percent, mark_events, spread_out

_ROOM_FOR_A_NAME = 0.2
"""The part of the rounds that the first mechanism's name takes up."""


def plot_overview(run: Run) -> Figure:
    """Free-riding, contributions, accuracy and utility over the rounds.

    Args:
        run: One run.

    >>> len(analysis.plot_overview(sim.run("three_devices")).axes)
    4
    """
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    for axes, draw in zip(figure.subplots(2, 2).flat, PANELS.values(), strict=True):
        draw(run, axes)
        for line in axes.lines if len(run.rounds) == 1 else ():  # one point makes no line
            line.set_marker("o")
    return figure


def _riding(run: Run, axes: Axes) -> None:
    rounds = run.rounds
    _solid(axes, rounds, "free_rider_share", 1, "free-riding")
    if "shirker_share" in rounds:
        axes.plot(rounds["round"], rounds["shirker_share"], ":", color=COLOURS[6], label="shirking")
    for rows, look in _servers(run) or [(rounds, {"color": COLOURS[7], "label": "joined"})]:
        axes.plot(
            rounds["round"], rows["participants"] / rows["devices"].clip(lower=1), "--", **look
        )
    _name_the_rules(in_percent(axes), run)
    finish(axes, "round", "share of devices", legend=True)


def _quality(run: Run, axes: Axes) -> None:
    rounds, outcome = run.rounds, outcome_column(run)
    _solid(axes, rounds, outcome, 0, "all members" if _servers(run) else "measured")
    for rows, look in _servers(run):
        axes.plot(rounds["round"], rows[outcome].where(rows["total_claimed"] > 0), ".", **look)
    believes = "training" in run.scenario and not buys_updates(run)
    if believes:
        _dashed(axes, rounds, "expected_accuracy", 7, "expected")
    _name_the_rules(axes, run)
    finish(axes, "round", spoken(outcome, run), legend=believes or "servers" in run.scenario)


def _giving(run: Run, axes: Axes) -> None:
    rounds = run.rounds
    forged = bool((rounds["total_claimed"] != rounds["total_contribution"]).any())
    _solid(axes, rounds, "total_contribution", 2, "real")
    if forged:
        _dashed(axes, rounds, "total_claimed", 7, "claimed")
    axes.set_ylim(0, 1.08 * max(rounds["total_claimed"].max(), 1))
    mark_events(axes, run, named=False)
    finish(axes, "round", f"{contribution_unit(run)} contributed", legend=forged)


def _gains(run: Run, axes: Axes) -> None:
    rounds = run.rounds
    _solid(
        axes, rounds, "server_utility", 3, "all servers" if "servers" in run.scenario else "server"
    )
    _dashed(axes, rounds, "device_utility", 4, "all devices")
    if "device_utility_alone" in rounds:
        alone = rounds["device_utility_alone"]
        axes.plot(rounds["round"], alone, ":", color=COLOURS[6], label="all devices, alone")
    sizes = rounds[["server_utility", "device_utility"]].abs().max()
    scale = spread_out(axes, sizes)
    mark_events(axes, run, named=False)
    finish(axes, "round", f"utility{scale}", legend=True)


PANELS = {
    "Free-riding": _riding,
    "The model": _quality,
    "Contributions": _giving,
    "Utility": _gains,
}
"""Each draws a run on some axes."""


def _servers(run: Run) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """The first few `[servers]`: each one's rows, with blanks while it is closed, and its look."""
    each = run.servers.groupby("server", sort=False) if "servers" in run.scenario else ()
    return [
        (
            rows.set_index("round").reindex(run.rounds["round"]),
            {"color": COLOURS[colour], "label": f"at {literal(name, 16)}"},
        )
        for (name, rows), colour in zip(each, (2, 3, 4, 5), strict=False)
    ]


def _solid(axes: Axes, rounds: pd.DataFrame, column: str, colour: int, label: str) -> None:
    dots = {"marker": "o" if len(rounds) <= 40 else "", "markersize": 3}
    axes.plot(rounds["round"], rounds[column], color=COLOURS[colour], label=label, **dots)


def _dashed(axes: Axes, rounds: pd.DataFrame, column: str, colour: int, label: str) -> None:
    axes.plot(rounds["round"], rounds[column], "--", color=COLOURS[colour], label=label)


def _name_the_rules(axes: Axes, run: Run) -> None:
    """The first mechanism is named where that cannot be taken for the whole run's by mistake."""
    mark_events(axes, run)
    names = run.rounds["mechanism"]
    found = changes(run)
    has_room = not found or found[0].round > _ROOM_FOR_A_NAME * len(names)
    if len(names) and has_room and (len(found) <= MOST_NAMED_CHANGES or names.nunique() == 1):
        place = (0, 1), (2, 2), "axes fraction", "offset points"
        axes.annotate(literal(names.iloc[0], 20), *place, fontsize="small", color="0.25")
