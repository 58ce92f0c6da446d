"""What the report shows of a sweep."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from ..findings import of_sweeps as findings
from ..findings.of_runs import drawings_of, figures_of
from ..metrics.comparisons import intervals, level_for_pairs
from ..metrics.coverage import coverage_in_words, is_large
from ..metrics.labels import readable
from ..metrics.measures import collapsed_runs, comparable, measures_of, mixes_scores, mixes_units
from ..metrics.ranking import Aim, ranking
from ..metrics.words import amount, counted, in_words, with_interval
from ..plots import runs as plots
from ..plots import sweeps as sweep_plots
from ..store.sweeps import Sweep
from .html import Block, Grid, Picture, picture

_MOST_PLOTTED_CELLS = 40
_MOST_CELLS_OVER_TIME = 8
_MOST_CELLS_BY_GROUP = 4
_MOST_OPENED_RUNS = 1000
_MOST_WARNINGS = 20
_IF_THEY_OCCUR = "payments", "below_alone_share", "max_regret"
_VERDICTS = (
    "Each cell is set against the best, seed by seed, which takes out the luck that they share. "
    "It is a tie if the interval of the difference includes 0. These intervals are widened for the "
    "number of cells, so that they all hold at once with 95%. A cell whose seeds differ more can "
    "tie where one above it does not."
)


def sweep_blocks(sweep: Sweep, aim: Aim | None) -> Iterator[Block]:
    """From the answer to the details. Without an `aim`, the usual ones are used."""
    if sweep.finished.empty:
        yield Block("What to keep in mind", list(findings.missing_runs(sweep)), sweep.warnings)
        return
    if aim or findings.can_rank(sweep):
        yield _best(sweep, [aim] if aim else findings.usual_aims(sweep))
    yield Block("What to keep in mind", list(_left_out(sweep)), _warnings(sweep))
    runs = comparable(sweep)
    more = [it for it in (*measures_of(sweep).sides, *_IF_THEY_OCCUR) if findings.occurs(it, runs)]
    measures = [*findings.shown_measures(sweep), *more, *findings.measures_of_topics(runs)]
    measures = list(dict.fromkeys(measures))
    note = f"{findings.count_of_runs(sweep)} {findings.method_in_words(sweep)}"
    yield _by_cell("Each cell", sweep, runs, measures, note)
    for name, own, columns in findings.servers_in(runs, sweep):
        yield _by_cell(f"The server {name}", sweep, own, columns, "")
    if len(runs) <= _MOST_OPENED_RUNS:
        yield from _conduct(sweep)
    yield Block("Plots", figures=list(_pictures(sweep)))
    yield Block("Data, as the first run has it", next(sweep.runs())[1].manifest.get("data", []))


def _best(sweep: Sweep, aims: list[Aim]) -> Block:
    """A sentence for each aim, and the table of the first."""
    tables = [ranking(sweep, aim) for aim in aims]
    aim, table = aims[0], tables[0]
    rows = [_ranked_row(row, aim) for row in table.to_dict("records")]
    titles = ["cell", "verdict", in_words(aim.column, sweep), "less the best's", "seeds"]
    leader, figures = table.iloc[0], []
    marked = [0] if leader["verdict"] == "best" else []
    if marked and table["gap"].notna().any() and len(table) <= _MOST_PLOTTED_CELLS:
        level = level_for_pairs(sweep.finished["cell"].nunique())
        draw = partial(sweep_plots.plot_differences, sweep, leader["cell"], aim.column, level=level)
        figures = [picture(f"Each cell less the best, on the same seeds{_intervals(sweep)}.", draw)]
    return Block(
        "Which cell is best",
        [findings.best_in_words(*each, sweep) for each in zip(tables, aims, strict=True)],
        tables=[
            Grid([*titles, *(in_words(it, sweep) for it in aim.bounded)], rows, (0, 1), marked)
        ],
        note=f"Ranked by the {findings.aim_in_words(aim, sweep)}. {_VERDICTS}",
        figures=figures,
    )


def _ranked_row(row: dict[Any, Any], aim: Aim) -> list[str]:
    gap = {"mean": row["gap"], "low": row["gap_low"], "high": row["gap_high"]}
    return [
        readable(row["cell"]),
        f"breaks {row['breaks']}" if row["verdict"] == "ruled out" else row["verdict"],
        with_interval(row, aim.column),
        with_interval(gap, aim.column, is_difference=True),
        _seeds(row["seeds"], row["collapsed_seeds"]),
        *("" if math.isnan(row[column]) else amount(row[column]) for column in aim.bounded),
    ]


def _intervals(sweep: Sweep) -> str:
    return ", with intervals as in its table" * (sweep.finished["seed"].nunique() > 1)


def _seeds(played: int, collapsed: int) -> str:
    return f"{played} ({collapsed} collapsed)" if collapsed else str(played)


def _by_cell(
    heading: str, sweep: Sweep, runs: pd.DataFrame, measures: list[str], note: str
) -> Block:
    """A row for every planned cell."""
    finished = sweep.finished
    seeds = collapsed_runs(finished).groupby(finished["cell"]).agg(["size", "sum"])
    counts = {cell: _seeds(*row) for cell, *row in seeds.itertuples()}
    figures = {
        (row["cell"], row["measure"]): with_interval(row, row["measure"])
        for row in intervals(runs, measures).to_dict("records")
    }
    rows = [
        [
            readable(cell),
            counts.get(cell, "0"),
            *(figures.get((cell, it)) or "–" for it in measures),
        ]
        for cell in sweep.summary["cell"].unique()
    ]
    grid = Grid(["cell", "seeds", *(in_words(it, sweep) for it in measures)], rows, texts=(0,))
    return Block(heading, tables=grid.in_parts(2), note=note)


def _conduct(sweep: Sweep) -> Iterator[Block]:
    rows = [
        {"cell": labels["cell"], "seed": labels["seed"]} | figures_of(run)
        for labels, run in sweep.runs()
    ]
    runs = pd.DataFrame(rows)
    for kind in "mode", "strategy":  # one that a run never had counts with a share of 0
        shares = runs.filter(regex=f"^{kind} .*, share$").columns
        has_any = runs[shares].notna().any(axis=1)
        runs.loc[has_any, shares] = runs.loc[has_any, shares].fillna(0)
    if measures := runs.columns.drop(["cell", "seed"]).tolist():
        note = "At the end, as above. A figure counts only the seeds that have it."
        yield _by_cell("What the devices did", sweep, runs, measures, note)


def _left_out(sweep: Sweep) -> Iterator[str]:
    yield from findings.missing_runs(sweep)
    runs = sweep.finished
    seeds = runs.groupby("cell", sort=False).size()
    if (seeds == 1).all():
        yield "Each cell has one seed, so nothing here says how much is luck. --seeds adds more."
    elif len(lone := seeds[seeds == 1].index):
        yield f"Only one seed, and so no interval: {findings.cell_names(lone)}."
    if len(dead := runs.loc[collapsed_runs(runs), "cell"].unique()):
        yield (
            f"Some runs collapsed, and made no model: {findings.cell_names(dead)}. They count in "
            "every mean. Where they pay nothing either, no device counts as a free-rider."
        )
    if mixes_units(sweep):
        yield "Some cells buy samples and others updates. Each kind has measures of its own."
    if mixes_scores(sweep):
        yield "The cells differ in how they score a model, so their scores cannot be compared."
    if len(runs) > _MOST_OPENED_RUNS:
        yield f"Beyond {_MOST_OPENED_RUNS:,} runs, what single devices did is not summed up."
    elif coverage := coverage_in_words(sweep):
        yield f"The logs of single devices keep only {coverage}. Totals cover the whole market."


def _warnings(sweep: Sweep) -> list[str]:
    """The sweep's own, and then its runs', from the commonest."""
    cells: dict[str, list[str]] = {}
    for labels, run in sweep.runs():
        for warning in run.manifest["warnings"]:
            cells.setdefault(warning, []).append(labels["cell"])

    def where(own: list[str]) -> str:
        if len(own) == len(sweep.finished):
            return "in every run"
        named = dict.fromkeys(own)
        is_everywhere = len(named) == sweep.finished["cell"].nunique()
        which = "" if is_everywhere else f": {findings.cell_names(named)}"
        return f"in {counted(len(own), 'run')}{which}"

    common = sorted(cells, key=lambda warning: -len(cells[warning]))
    told = [f"{warning} ({where(cells[warning])})" for warning in common[:_MOST_WARNINGS]]
    if common[_MOST_WARNINGS:]:
        told.append(f"the runs' manifests have {len(common) - _MOST_WARNINGS} rarer ones")
    return [*sweep.warnings, *told]


def _pictures(sweep: Sweep) -> Iterator[Picture]:
    planned = sweep.summary
    cells, keys = planned["cell"].nunique(), sweep.keys
    is_grid = len(keys) == 2 and cells >= 6 and planned[keys].notna().all(axis=None)
    for measure in findings.shown_measures(sweep):
        words = in_words(measure, sweep)
        name = words[0].upper() + words[1:]
        if is_grid:
            draw = partial(sweep_plots.plot_phase_diagram, sweep, *keys, measure)
            yield picture(f"{name}: the mean over the seeds.", draw)
        elif cells <= _MOST_PLOTTED_CELLS:
            draw = partial(sweep_plots.plot_comparison, sweep, measure)
            yield picture(f"{name} at the end{_intervals(sweep)}.", draw)
        elif keys:
            key = max(keys, key=lambda each: planned[each].nunique())
            draw = partial(sweep_plots.plot_comparison, sweep, measure, key)
            yield picture(f"{name} by {key}, averaged over the other keys.", draw)
        if cells <= _MOST_CELLS_OVER_TIME and not mixes_units(sweep):
            yield picture(f"{name} over time.", partial(plots.plot_rounds, sweep, measure))
    if cells <= _MOST_CELLS_BY_GROUP and len(planned) <= _MOST_OPENED_RUNS:
        runs = [run for _, run in sweep.runs()]
        each = () if any(map(is_large, runs)) else (it for run in runs for it in drawings_of(run))
        for drawing in {it.caption: it for it in each if it.of_sweeps}.values():
            yield picture(drawing.caption, partial(drawing.draw, sweep))
