"""Several runs in one table, and on shared axes."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes

from ..metrics.findings import why_unfinished
from ..metrics.measures import contribution_unit, has_collapsed, is_share, outcome_column
from ..metrics.words import amount, in_words
from ..plots.lettering import literal, spoken
from ..plots.style import finish, in_percent, pen
from ..store.runs import Run
from ..store.stretches import spoken_rounds
from .html import Block, Grid, Picture, picture

_COMMON = ("free_rider_share", "server_utility", "device_utility", "welfare")


def side_by_side(runs: dict[str, Run]) -> Block:
    """Only finished runs are compared, since the others' figures are of an earlier time."""
    lacking = {title: why for title, run in runs.items() if (why := why_unfinished(run))}
    finished = {title: run for title, run in runs.items() if title not in lacking}
    return Block(
        "The runs side by side",
        lines=[f"{title} is left out. {why}" for title, why in lacking.items()],
        tables=[_table(finished)] if finished else (),
        note="One run is one draw. To tell a difference from luck, use a sweep with several seeds.",
        figures=list(_pictures(finished)) if len(finished) > 1 else (),
    )


def _table(runs: dict[str, Run]) -> Grid:
    named = {title: in_words(outcome_column(run), run) for title, run in runs.items()}
    outcomes, rows = list(dict.fromkeys(named.values())), []
    for title, run in runs.items():
        result = run.result()
        outcome = amount(result[outcome_column(run)])
        rows.append(
            [
                f"{title} (collapsed)" if has_collapsed(run) else title,
                spoken_rounds(run.window[0], run.window[-1]),
                *(outcome if it == named[title] else "–" for it in outcomes),
                f"{amount(result['total_contribution'])} {contribution_unit(run)}",
                *(amount(result[each]) for each in _COMMON),
            ]
        )
    titles = ["run", "mean over", *outcomes, "contributed", *map(in_words, _COMMON)]
    return Grid(titles, rows, texts=(0, 1))


def _pictures(runs: dict[str, Run]) -> Iterator[Picture]:
    """Runs share axes only where their figures are of one kind."""
    plots: dict[tuple[str, str], list[str]] = {}
    for title, run in runs.items():
        outcome = outcome_column(run)
        labels = {
            outcome: spoken(outcome, run),
            "total_contribution": f"{contribution_unit(run)} given",
        }
        for plot in (labels | {it: spoken(it) for it in ("free_rider_share", "welfare")}).items():
            plots.setdefault(plot, []).append(title)

    def draw(column: str, label: str, ax: Axes) -> Axes:
        for number, (title, run) in enumerate(runs.items()):
            if title in plots[column, label]:
                ax.plot(
                    run.rounds["round"], run.rounds[column], label=literal(title), **pen(number)
                )
        return finish(in_percent(ax) if is_share(column) else ax, "round", label, legend=True)

    for column, label in plots:
        yield picture(f"The {label} in each round.", partial(draw, column, label))
