"""A run in a few sentences, computed from its log."""

from collections.abc import Iterator

import pandas as pd

from ..store.runs import Run, stretches_of
from ..store.stretches import last_quarter, spoken_rounds
from ..store.sweeps import Sweep
from .comparisons import intervals
from .measures import buys_updates, contribution_unit, headline_measures, outcome_column

_MOST_CELLS = 24
_CHEATING = ("shirker_share", "forged_share")


def amount(value: float) -> str:
    """A figure with about four significant digits."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def summary(results: Run | Sweep) -> list[str]:
    """The main findings in a few sentences, as the command line prints them."""
    return sweep_findings(results) if isinstance(results, Sweep) else run_findings(results)


def run_findings(run: Run) -> list[str]:
    """What happened between the events, and what to keep in mind when reading it."""
    rounds = run.rounds
    if rounds.empty:
        return ["No round has finished yet."]
    parts = stretches_of(run)
    lines = [_stretch(rows, outcome_column(run), contribution_unit(run)) for rows in parts[-6:]]
    lines.append(
        f"Each figure but the first round's is a mean over the last quarter of "
        f"{'its stretch' if len(parts) > 1 else 'the run'}. The run's result is over "
        f"{spoken_rounds(run.window[0], run.window[-1])}."
    )
    result = run.result()
    if (shirkers := result.get("shirker_share", 0)) > result["free_rider_share"]:
        lines.append(
            f"At the end, {shirkers:.0%} of the devices shirked, but only "
            f"{result['free_rider_share']:.0%} gained by it and so count as free-riding."
        )
    if (forged := result.get("forged_share", 0)) > 0:
        lines.append(f"At the end, {forged:.0%} of what was claimed was forged.")
    if result["below_alone_share"] > 0:
        lines.append(
            f"At the end, {result['below_alone_share']:.0%} of the devices that joined were worse "
            f"off than alone; {result['expected_below_alone_share']:.0%} expected to be."
        )
    if result["at_capacity"] > 0:
        lines.append(
            f"At the end, capacity held back {amount(result['at_capacity'])} of the devices."
        )
    lines += _on_beliefs(run)
    if diverged := rounds["diverged"].sum():
        lines.append(f"Training diverged in {diverged} rounds, which count with accuracy 0.")
    if interventions := run.manifest.get("interventions"):
        first = interventions[0]
        lines.append(
            f"The scenario alone does not repeat this run: in round {first['round']}, "
            f"{first['what']}. The manifest lists all that Python did."
        )
    if len(rounds) < run.scenario["rounds"]:
        lines.append(
            f"This covers {len(rounds)} of the scenario's {run.scenario['rounds']} rounds."
        )
    return lines


def _on_beliefs(run: Run) -> Iterator[str]:
    """How well the devices predicted training, in the rounds in which anything was trained."""
    if "training" not in run.scenario or buys_updates(run):
        return
    trained = run.rounds[run.rounds["total_claimed"] > 0]
    if trained.empty:
        return
    too_high = 100 * (trained["expected_accuracy"] - trained["accuracy"])
    names = trained["beliefs"].dropna().unique() if "beliefs" in trained else ()
    named = f" ({', then '.join(names)})" if len(names) else ""
    yield (
        f"The devices' beliefs{named} missed the accuracy by {too_high.abs().mean():.1f} points a "
        f"round, and on balance were {abs(too_high.mean()):.1f} too "
        f"{'high' if too_high.mean() > 0 else 'low'}."
    )
    if "own_belief_error" in trained and trained["own_belief_error"].notna().any():
        yield (
            "They missed the accuracy on a device's own data by "
            f"{100 * trained['own_belief_error'].mean():.1f} points."
        )


def sweep_findings(sweep: Sweep) -> list[str]:
    """Each cell's result, with 95% intervals over the seeds."""
    finished = sweep.finished
    lines = [f"{len(finished)} of {len(sweep.summary)} runs finished."]
    for row in sweep.summary[sweep.summary["status"] == "failed"].head(10).to_dict("records"):
        lines.append(f"Failed: {row['cell']}, seed {row['seed']}: {row['error']}")
    if finished.empty:
        return lines
    cells = list(finished.groupby("cell", sort=False))
    lines += [
        f"{cell}: {_cell(runs, outcome_column(sweep))}." for cell, runs in cells[:_MOST_CELLS]
    ]
    if len(cells) > _MOST_CELLS:
        lines.append(f"The summary has {len(cells) - _MOST_CELLS} more cells.")
    spread = (
        "± is a 95% interval over the seeds, where they differ"
        if finished["seed"].nunique() > 1
        else "one seed gives no interval"
    )
    return [*lines, f"Each figure is a mean over {_windows(finished)}; {spread}."]


def _cell(runs: pd.DataFrame, outcome: str) -> str:
    """One cell's figures. A mean over collapsed and living markets describes neither."""
    measures = [*headline_measures(outcome), *(each for each in _CHEATING if _occurs(each, runs))]
    collapsed = _collapsed(runs, outcome)
    if not collapsed.any():
        return _figures(runs, measures)
    count = f"{collapsed.sum()} of {len(runs)} seeds collapsed"
    if collapsed.all():
        return f"{count}; {_figures(runs, measures)}"
    return (
        f"{count}, which makes the mean {_spoken(outcome)} {amount(runs[outcome].mean())}. "
        f"Without them: {_figures(runs.loc[~collapsed], measures)}"
    )


def _collapsed(runs: pd.DataFrame, outcome: str) -> pd.Series:
    if "collapsed" in runs:
        return runs["collapsed"] == 1
    return runs["accuracy" if outcome == "accuracy" else "total_contribution"] == 0  # format 1


def _occurs(column: str, rows: pd.DataFrame) -> bool:
    return column in rows and bool((rows[column] > 0).any())


def _figures(runs: pd.DataFrame, measures: list[str]) -> str:
    figures = []
    for row in intervals(runs, measures).to_dict("records"):
        margin = row["high"] - row["mean"]
        spread = f" ± {amount(float(format(margin, '.2g')))}" if margin > 0 else ""
        figures.append(f"{_spoken(row['measure'])} {amount(row['mean'])}{spread}")
    return ", ".join(figures)


def _windows(runs: pd.DataFrame) -> str:
    if "window_start" not in runs:
        return "the last quarter of all rounds, as this older summary has it; --resume renews it"
    windows = runs[["window_start", "window_end"]].drop_duplicates().astype(int)
    if len(windows) > 1:
        return "its run's own last rounds, from window_start to window_end in the summary"
    return spoken_rounds(*windows.iloc[0])


def _spoken(column: str) -> str:
    return column.replace("_", " ")


def _stretch(rows: pd.DataFrame, outcome: str, unit: str) -> str:
    first, end = rows.iloc[0], last_quarter(rows).mean(numeric_only=True)

    def change(name: str, column: str, style: str) -> str:
        before, after = format(first[column], style), format(end[column], style)
        if before == after:
            return f"{name} stayed at {after}"
        return (
            f"{name} {'rose' if end[column] > first[column] else 'fell'} from {before} to {after}"
        )

    return (
        f"Rounds {first['round']} to {rows['round'].iloc[-1]}, {first['mechanism']}: "
        f"{change('free-riding', 'free_rider_share', '.0%')}, and "
        f"{change(_spoken(outcome), outcome, '.3f')}.\n"
        f"  {amount(end['participants'])} of {amount(end['devices'])} devices joined and gave "
        f"{amount(end['total_contribution'])} {unit}. Utility: server "
        f"{amount(end['server_utility'])}, devices {amount(end['device_utility'])}."
    )
