"""The figure that every run saves."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..metrics.changes import changes
from ..metrics.measures import buys_updates, contribution_unit, outcome_column
from ..store.runs import Run
from .style import COLOURS, MOST_NAMED_CHANGES, finish, literal, mark_events


def plot_overview(run: Run) -> Figure:
    """Free-riding, contributions, accuracy and utility over the rounds."""
    rounds, outcome = run.rounds, outcome_column(run)
    figure = Figure(figsize=(10, 5.6), layout="constrained")
    riding, quality, giving, gains = figure.subplots(2, 2).flat
    x, dots = rounds["round"], {"marker": "o" if len(rounds) <= 40 else "", "markersize": 3}

    riding.plot(x, rounds["free_rider_share"], color=COLOURS[1], label="free-riding", **dots)
    joined = rounds["participants"] / rounds["devices"].clip(lower=1)
    riding.plot(x, joined, "--", color=COLOURS[7], label="joined")
    riding.set_ylim(-0.04, 1.04)
    riding.yaxis.set_major_formatter(PercentFormatter(1))
    finish(riding, "round", "share of devices", legend=True)

    trained = "training" in run.scenario
    quality.plot(x, rounds[outcome], color=COLOURS[0], label="measured", **dots)
    believes = trained and not buys_updates(run)
    if believes:
        quality.plot(x, rounds["expected_accuracy"], "--", color=COLOURS[7], label="expected")
    finish(quality, "round", outcome.replace("_", " "), legend=believes)

    forged = bool((rounds["total_claimed"] != rounds["total_contribution"]).any())
    giving.plot(x, rounds["total_contribution"], color=COLOURS[2], label="real", **dots)
    if forged:
        giving.plot(x, rounds["total_claimed"], "--", color=COLOURS[7], label="claimed")
    giving.set_ylim(0, 1.08 * max(rounds["total_claimed"].max(), 1))
    finish(giving, "round", f"{contribution_unit(run)} contributed", legend=forged)

    gains.plot(x, rounds["server_utility"], color=COLOURS[3], label="server", **dots)
    gains.plot(x, rounds["device_utility"], "--", color=COLOURS[4], label="all devices")
    sizes = rounds[["server_utility", "device_utility"]].abs().max()
    if sizes.max() > 20 * sizes.min() > 0:
        gains.set_yscale("symlog", linthresh=sizes.min() / 10)
    finish(gains, "round", "utility", legend=True)

    all_named = len(changes(run)) <= MOST_NAMED_CHANGES
    for axes in figure.axes:
        named = axes in (riding, quality)
        mark_events(axes, run, named)
        if named and len(rounds) and (all_named or rounds["mechanism"].nunique() == 1):
            first = literal(rounds["mechanism"].iloc[0])
            axes.annotate(
                first,
                (0, 1),
                (2, 2),
                "axes fraction",
                "offset points",
                fontsize="small",
                color="0.25",
            )
    return figure
