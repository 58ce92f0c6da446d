"""One HTML file that shows runs or sweeps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w
from matplotlib.axes import Axes

from ..metrics.findings import amount, run_findings, sweep_findings
from ..metrics.measures import buys_updates, headline_measures, outcome_column
from ..plots import runs as plots
from ..plots import sweeps as sweep_plots
from ..plots.style import finish, literal, pen, spoken
from ..store.runs import Run
from ..store.stretches import spoken_rounds
from ..store.sweeps import Sweep
from .html import picture, render

Drawing = tuple[str, Callable[..., Axes]]
"""A caption, and the plot that takes `ax`."""
_MOST_LOG_ROWS = 10_000_000
_MOST_CELLS = 40


@dataclass(frozen=True)
class Answers:
    """An audit, as the report shows it."""

    title: str
    rows: Sequence[tuple[str, str, str]]
    """Each question, its short answer, and the figures behind it."""
    notes: Sequence[str]


def render_report(results: Sequence[Run | Sweep], audits: Mapping[int, Sequence[Answers]]) -> str:
    """The page. `audits` holds those of each result, by its place in `results`."""
    names = [Path(each.path or f"run {place + 1}") for place, each in enumerate(results)]
    short = len({name.name for name in names}) == len(names)
    titles = [name.name if short else str(name) for name in names]
    sections = [
        _section(title, result) | {"audits": audits.get(place, ())}
        for place, (title, result) in enumerate(zip(titles, results, strict=True))
    ]
    runs = {
        title: each
        for title, each in zip(titles, results, strict=True)
        if isinstance(each, Run) and len(each.rounds)
    }
    return render(
        "page",
        title=", ".join(titles),
        sections=sections,
        comparison=_comparison(runs) if len(runs) > 1 else None,
    )


def _section(title: str, result: Run | Sweep) -> dict[str, Any]:
    if isinstance(result, Sweep):
        lines, drawings, warnings = sweep_findings(result), _sweep_drawings(result), []
    else:
        lines, drawings, warnings = (
            run_findings(result),
            _run_drawings(result),
            result.manifest["warnings"],
        )
    scenario = tomli_w.dumps(result.scenario) if result.path else ""
    return {
        "title": title,
        "findings": lines,
        "warnings": warnings,
        "data": [] if isinstance(result, Sweep) else result.manifest.get("data", []),
        "figures": [picture(*each) for each in drawings],
        "scenario": scenario,
    }


def _run_drawings(run: Run) -> Iterator[Drawing]:
    rounds, log = run.rounds, run.scenario.get("log", {})
    if rounds.empty:
        return
    for_samples, outcome = not buys_updates(run), outcome_column(run)
    yield "Who joins, and who free-rides.", partial(plots.plot_free_riding, run)
    if for_samples:
        yield (
            "The model's accuracy, against what the devices expected.",
            partial(plots.plot_accuracy, run),
        )
    else:
        yield f"The {spoken(outcome)}.", partial(plots.plot_rounds, run, outcome)
    logged = rounds["devices"].clip(upper=log.get("devices")).sum() / log.get("every", 1)
    if logged > _MOST_LOG_ROWS or run.read_agents([], run.window).empty:
        for column in ("total_contribution", "welfare"):
            yield (
                f"The {spoken(column)}. The log does not suit plots of single devices.",
                partial(plots.plot_rounds, run, column),
            )
        return
    yield "What each group gives.", partial(plots.plot_contributions, run)
    yield "Who gets the welfare.", partial(plots.plot_welfare, run)
    yield (
        "Each device's contribution in each round. Grey is absent.",
        partial(plots.plot_heat_map, run),
    )
    window = spoken_rounds(run.window[0], run.window[-1])
    reward = "accuracy" if for_samples else "payment"
    yield (
        f"Reward against contribution, over {window}.",
        partial(plots.plot_reward, run, reward),
    )
    yield f"How evenly the work is shared, over {window}.", partial(plots.plot_lorenz, run)
    if "imitation" in run.scenario:
        yield "The strategies that devices follow.", partial(plots.plot_strategy_mix, run)
    if log.get("every", 1) == 1 and rounds["free_rider_share"].iloc[:-1].any():
        yield (
            "How long free-riding lasts, allowing for spells that the log cuts short.",
            partial(plots.plot_spells, run),
        )


def _sweep_drawings(sweep: Sweep) -> Iterator[Drawing]:
    finished = sweep.finished
    if finished.empty:
        return
    cells, outcome = finished["cell"].nunique(), outcome_column(sweep)
    for measure in headline_measures(outcome):
        name = spoken(measure).capitalize()
        if len(sweep.keys) == 2 and cells >= 6 and finished[sweep.keys].notna().all(axis=None):
            yield (
                f"{name}: the mean over the seeds.",
                partial(sweep_plots.plot_phase_diagram, sweep, *sweep.keys, measure),
            )
        elif cells <= _MOST_CELLS:
            yield (
                f"{name} at the end, with 95% intervals over the seeds.",
                partial(sweep_plots.plot_comparison, sweep, measure),
            )
        else:
            key = max(sweep.keys, key=lambda each: finished[each].nunique())
            yield (
                f"{name} by {key}, averaged over the other keys.",
                partial(sweep_plots.plot_comparison, sweep, measure, key),
            )
        if cells <= 8:
            yield f"{name} over time.", partial(plots.plot_rounds, sweep, measure)


def _comparison(runs: dict[str, Run]) -> dict[str, Any]:
    measures = headline_measures()

    def draw(measure: str, ax: Axes) -> Axes:
        for number, (title, run) in enumerate(runs.items()):
            ax.plot(run.rounds["round"], run.rounds[measure], label=literal(title), **pen(number))
        return finish(ax, "round", spoken(measure), legend=True)

    return {
        "columns": [*map(spoken, measures), "mean over"],
        "rows": [
            (
                title,
                [
                    *(amount(run.result()[each]) for each in measures),
                    spoken_rounds(run.window[0], run.window[-1]),
                ],
            )
            for title, run in runs.items()
        ],
        "figures": [
            picture(f"{spoken(each).capitalize()} in each run.", partial(draw, each))
            for each in measures
        ],
    }
