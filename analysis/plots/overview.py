"""The figure that every run saves."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..metrics.measures import (
    contribution_unit,
    has_beliefs,
    measures_of,
    outcome_column,
    possible_range,
)
from ..store.runs import Run
from .lettering import literal, spoken
from .marks import mark_events
from .style import COLOURS, finish, in_percent, spread_out


def plot_overview(run: Run) -> Figure:
    """Free-riding, contributions, accuracy and utility over the rounds.

    Args:
        run: One run.

    >>> len(analysis.plot_overview(sim.run("three_devices")).axes)
    4
    """
    figure = Figure(figsize=(10, 6.2), layout="constrained")
    panels = _riding, _quality, _giving, _gains
    for axes, draw in zip(figure.subplots(2, 2).flat, panels, strict=True):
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
    believes = has_beliefs(run)
    if believes:
        _dashed(axes, rounds, "expected_accuracy", 7, "expected")
    _name_the_rules(axes, run)
    has_legend = believes or "servers" in run.scenario
    finish(axes, "round", spoken(outcome, run), has_legend, possible_range(outcome)[1])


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
    server, label = measures_of(run).sides[0], "all servers" if _servers(run) else "server"
    _solid(axes, rounds, server, 3, label if server == "server_utility" else f"paid by {label}")
    _dashed(axes, rounds, "device_utility", 4, "all devices")
    if "device_utility_alone" in rounds:
        alone = rounds["device_utility_alone"]
        axes.plot(rounds["round"], alone, ":", color=COLOURS[6], label="all devices, alone")
    sizes = rounds[[server, "device_utility"]].abs().max()
    scale = spread_out(axes, sizes)
    mark_events(axes, run, named=False)
    finish(axes, "round", f"utility{scale}", legend=True)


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
    mark_events(axes, run, start=next(iter(run.rounds["mechanism"]), ""))
