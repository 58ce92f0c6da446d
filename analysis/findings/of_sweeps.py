"""A sweep in a few sentences."""

from collections.abc import Iterable, Iterator

import pandas as pd

from ..metrics.comparisons import intervals
from ..metrics.labels import readable
from ..metrics.measures import (
    DATA_ERRORS,
    MODEL_ERROR,
    collapsed_runs,
    comparable,
    measures_of,
    mixes_scores,
    mixes_units,
)
from ..metrics.ranking import Aim, ranking
from ..metrics.words import amount, counted, in_words, listing, with_interval
from ..store.stretches import spoken_rounds
from ..store.sweeps import Sweep
from .topics import TOPICS

_MOST_CELLS = 24
_MOST_FAILURES = 10


def sweep_findings(sweep: Sweep) -> list[str]:
    """Each cell's result, with 95% intervals over the seeds, and the best cell."""
    runs, lines = comparable(sweep), [count_of_runs(sweep), *missing_runs(sweep)]
    if runs.empty:
        return lines
    cells, seeds = list(runs.groupby("cell", sort=False)), sweep.summary["seed"].nunique()
    for cell, own in cells[:_MOST_CELLS]:
        short = f" ({len(own)} of {seeds} seeds)" if len(own) < seeds else ""
        lines.append(
            f"{readable(cell)}{short}: {_cell(own, sweep)}.{''.join(_servers(own, sweep))}"
        )
    if len(cells) > _MOST_CELLS:
        lines.append(f"The summary has {len(cells) - _MOST_CELLS} more cells.")
    lines.append(method_in_words(sweep))
    if len(cells) > 1 and can_rank(sweep):
        aim = usual_aims(sweep)[0]
        lines.append(best_in_words(ranking(sweep, aim), aim, sweep))
    return lines


def count_of_runs(sweep: Sweep) -> str:
    """How many were planned, and how many have a result."""
    runs = sweep.summary
    plan = f"{counted(runs['cell'].nunique(), 'cell')} × {counted(runs['seed'].nunique(), 'seed')}"
    return f"{len(sweep.finished)} of {len(runs)} runs finished ({plan})."


def missing_runs(sweep: Sweep) -> Iterator[str]:
    """Sentences on the runs that failed, and on those that were never played."""
    runs = sweep.summary
    failed = runs[runs["status"] == "failed"].to_dict("records")
    for row in failed[:_MOST_FAILURES]:
        yield f"Failed: {readable(row['cell'])}, seed {row['seed']}: {row['error']}"
    if failed[_MOST_FAILURES:]:
        yield f"Failed: {len(failed) - _MOST_FAILURES} more, whose errors are in the summary."
    if pending := (runs["status"] == "pending").sum():
        yield f"Not played to the end: {counted(pending, 'run')}, which --resume takes up."
    if len(empty := runs.loc[~runs["cell"].isin(sweep.finished["cell"]), "cell"].unique()):
        yield f"No result at all: {cell_names(empty)}."


def cell_names(cells: Iterable[object]) -> str:
    """Some cells in a sentence."""
    return listing(map(readable, cells), "; ")


def shown_measures(sweep: Sweep) -> list[str]:
    """The headline ones. Samples and updates are never set side by side."""
    if mixes_units(sweep):
        both = "accuracy", MODEL_ERROR, "free_rider_share", "payments", "welfare", "server_cost"
        return [it for it in both if it in sweep.summary]
    return measures_of(sweep).headline


def measures_of_topics(runs: pd.DataFrame) -> list[str]:
    """The columns of the features that some rows of a summary have.

    Shirking is left out where it only repeats free-riding.
    """
    found = [column for kind in TOPICS for column in kind.columns if occurs(column, runs)]
    return [each for each in found if not runs[each].equals(runs["free_rider_share"])]


def can_rank(sweep: Sweep) -> bool:
    """Whether a sweep has several cells, all with one score and one kind of contribution."""
    return sweep.summary["cell"].nunique() > 1 and not (mixes_scores(sweep) or mixes_units(sweep))


def usual_aims(sweep: Sweep) -> list[Aim]:
    """What "best" may mean, where the user has not said."""
    if mixes_units(sweep):
        return [Aim.of("device_utility")]  # the two kinds of server have no figure in common
    own = measures_of(sweep)
    sides = own.sides if own.goal == "welfare" else own.sides[1:]
    settings = " ".join([*sweep.keys, *map(str, sweep.summary[sweep.keys].to_numpy().flat)])
    is_reweighed = own.goal == "server_cost" and "_weight" in settings  # it then means other things
    goals = (own.outcome, "payments", *sides) if is_reweighed else (own.goal, *sides, own.outcome)
    return [Aim.of(each) for each in dict.fromkeys(goals)]


def aim_in_words(aim: Aim, sweep: Sweep) -> str:
    """An aim in words such as "highest welfare, subject to accuracy >= 0.9"."""
    limits = f", subject to {' and '.join(map(str, aim.constraints))}" if aim.constraints else ""
    summed = " of all servers" * (aim.column == "server_utility" and "servers" in sweep.scenario)
    return (
        f"{'lowest' if aim.minimise else 'highest'} {in_words(aim.column, sweep)}{summed}{limits}"
    )


def best_in_words(table: pd.DataFrame, aim: Aim, sweep: Sweep) -> str:
    """The winner of a `ranking`, and whether the seeds set it apart."""
    first, title = table.iloc[0].to_dict(), f"The {aim_in_words(aim, sweep)}"
    if first["verdict"] != "best":
        why = "meets that" if first["verdict"] == "ruled out" else "has that figure"
        return f"{title}: no cell {why}."
    if len(table) > 1 and (table["mean"] == first["mean"]).all():
        return f"{title}: every cell has {amount(first['mean'])}."
    picked = (
        ", in an interval that allows for the choice among cells"
        if table["high"].count() > 1
        else ""
    )
    said = [f"{title}: {readable(first['cell'])}, with {with_interval(first, aim.column)}{picked}."]
    cells = {verdict: own["cell"].tolist() for verdict, own in table.groupby("verdict")}
    ranked = table.iloc[1:].query("verdict in ('tie', 'unsure')")
    if len(equal := ranked.loc[ranked["mean"] == first["mean"], "cell"]):
        said.append(f"So has {cell_names(equal)}.")
    if "unsure" in cells and len(equal) < len(table) - 1:
        said.append("One seed cannot tell that from luck.")
    elif "tie" in cells:
        said.append(f"{first['seeds']} seeds cannot tell it from {cell_names(cells['tie'])}.")
    elif "worse" in cells:
        second = table.iloc[1]
        lead = {"mean": abs(second["gap"]), "low": abs(second[["gap_low", "gap_high"]]).min()}
        lead["high"] = 2 * lead["mean"] - lead["low"]
        said.append(
            f"On the same {first['seeds']} seeds it beats the next, {readable(second['cell'])}, "
            f"by {with_interval(lead, aim.column, is_difference=True)}."
        )
    if left_out := [*cells.get("incomplete", ()), *cells.get("no result", ())]:
        said.append(f"Not ranked, for lack of results: {cell_names(left_out)}.")
    if first["collapsed_seeds"]:
        said.append(f"It collapsed on {first['collapsed_seeds']} of its {first['seeds']} seeds.")
    return " ".join(said)


def method_in_words(sweep: Sweep) -> str:
    """Which rounds and seeds the figures are of."""
    spread = (
        "± and brackets give 95% intervals over the seeds"
        if sweep.finished["seed"].nunique() > 1
        else "one seed gives no interval"
    )
    said = f"Each figure is a mean over {_windows(sweep.finished)}; {spread}."
    if "training" in sweep.scenario and DATA_ERRORS["accuracy"] not in sweep.finished:
        return f"{said} An earlier release gave all seeds one test set, whose luck they leave out."
    return said


def _cell(runs: pd.DataFrame, sweep: Sweep) -> str:
    """One cell's figures. A mean over collapsed and living markets describes neither."""
    headline = [it for it in shown_measures(sweep) if runs[it].notna().any()]
    measures = [*headline, *measures_of_topics(runs)]
    collapsed, outcome = collapsed_runs(runs), headline[0]
    if not collapsed.any():
        return _figures(runs, measures, sweep)
    count = f"{collapsed.sum()} of {len(runs)} seeds collapsed"
    if collapsed.all():
        return f"{count}; {_figures(runs, measures, sweep)}"
    return (
        f"{count}, which makes the mean {in_words(outcome, sweep)} "
        f"{amount(runs[outcome].mean())}. "
        f"Without them: {_figures(runs.loc[~collapsed], measures, sweep)}"
    )


def servers_in(runs: pd.DataFrame, sweep: Sweep) -> Iterator[tuple[str, pd.DataFrame, list[str]]]:
    """For each of the `[servers]`: its name, these runs with its figures, and their columns."""
    known = runs.dropna(axis=1, how="all").columns.difference(sweep.keys, sort=False)
    figures, measures = [it.split(".") for it in known if it.count(".") == 1], measures_of(sweep)
    for name in (name for name, column in figures if column == "participants"):
        terms = [it for own, it in figures if own == name and it not in runs][:2]
        columns = ["participants", measures.outcome, *terms, measures.sides[0]]
        yield name, runs.assign(**{each: runs[f"{name}.{each}"] for each in columns}), columns


def _servers(runs: pd.DataFrame, sweep: Sweep) -> Iterator[str]:
    for name, own, columns in servers_in(runs, sweep):
        yield f"\n  {name}: {_figures(own, columns, sweep)}."


def occurs(column: str, runs: pd.DataFrame) -> bool:
    """Whether any run has a figure other than 0 in a column."""
    return column in runs and bool(runs[column].fillna(0).any())


def _figures(runs: pd.DataFrame, measures: list[str], sweep: Sweep) -> str:
    rows = intervals(runs, measures).to_dict("records")
    return ", ".join(
        f"{in_words(it['measure'], sweep)} {with_interval(it, it['measure'])}" for it in rows
    )


def _windows(runs: pd.DataFrame) -> str:
    if "window_start" not in runs:
        return "the last quarter of all rounds, as this older summary has it; --resume renews it"
    windows = runs[["window_start", "window_end"]].drop_duplicates().astype(int)
    if len(windows) > 1:
        return "its run's own last rounds, from window_start to window_end in the summary"
    return spoken_rounds(*windows.iloc[0])
