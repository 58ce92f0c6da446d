"""A search's folder. docs/reference/searches.md describes it."""

import json
import math
import shutil
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from ...analysis.metrics.comparisons import intervals
from ...analysis.store.designs import BEST_COLUMNS
from ...analysis.store.files import DamageError, write_whole
from ...analysis.store.folder import Folder
from ...analysis.store.frames import read_table, write_table
from ..market.records.stored import refuse_changes
from .cautions import cautions
from .question import Question
from .space import Point
from .trials import Trial

_MAY_CHANGE = ("trials", "fresh_seeds")
_RUN_COLUMNS = ("seed", "fresh", "status", "error", "run")


def stored_points(folder: Folder, question: Question) -> tuple[list[Point], set[int]]:
    """The settings that an earlier call has proposed, and which of them it has seen fail.

    A call with another question is refused. If the manifest is lost, the search begins again.
    """
    try:
        manifest = folder.manifest("search") if folder.holds_run() else None
    except DamageError:
        manifest = None
    if not manifest:
        return [], set()
    before, now = (_as_text(each) for each in (manifest["question"], question.described()))
    changes = [
        f"{key}: was {before.get(key)}, is now {now.get(key)}"
        for key in now | before
        if before.get(key) != now.get(key) and key not in _MAY_CHANGE
    ]
    if (begun := len(manifest["points"])) > question.effort.trials:
        changes.append(f"trials: is now {question.effort.trials}, but {begun} were begun")
    refuse_changes(folder.path, changes)
    if "failed" not in manifest:  # format 2
        trials = read_table(folder.path / "trials.parquet", sealed=False)
        return manifest["points"], set(trials["trial"][trials["status"] == "failed"].tolist())
    return manifest["points"], set(manifest["failed"])


def discard(folder: Folder, trials: Sequence[Trial]) -> None:
    """Delete the runs of trials that an undisturbed search would not have proposed."""
    for trial in trials:
        for run in folder.path.glob(trial.run_name("*")):
            shutil.rmtree(run)


def save_start(folder: Folder, question: Question, trials: Sequence[Trial]) -> None:
    """Save the scenario, and take away an answer that more trials may outdate."""
    folder.path.mkdir(parents=True, exist_ok=True)
    save_progress(folder, question, trials, "running")
    folder.write_scenario(question.space.base.to_toml(), question.inputs)
    for pattern in ("best.toml", "best.parquet", "front-[0-9]*[0-9].toml", "report.html"):
        for file in folder.path.glob(pattern):
            file.unlink()


def save_progress(
    folder: Folder,
    question: Question,
    trials: Sequence[Trial],
    status: str,
    warnings: Sequence[str] = (),
) -> None:
    """Write the tables of the runs and of the trials, and the manifest."""
    versions = {json.dumps(it.versions) for trial in trials for it in trial.endings.values()}
    manifest = {
        "kind": "search",
        "status": status,
        "question": question.described(),
        "warnings": list(warnings),
        "versions": [json.loads(each) for each in sorted(versions - {"{}"})],
        "points": [trial.point for trial in trials],
        "failed": [it.number for it in trials if it.has_failed or it.error(question.trial_seeds)],
    }
    # Until the tables are there, the folder must not pass for a finished one.
    folder.write_manifest(manifest | {"status": "running"})
    write_table(folder.path / "runs.parquet", _runs(question, trials))
    write_table(folder.path / "trials.parquet", _trials(question, trials))
    if status != "running":
        contents = {"contents": folder.digest_of_contents()} if status == "finished" else {}
        folder.write_manifest(manifest | contents)


def save_answer(
    folder: Folder, question: Question, trials: Sequence[Trial], winners: Sequence[Trial]
) -> None:
    """Write the winners' scenarios and figures, and mark the search as over."""
    for place, trial in enumerate(winners):
        scenario = question.space.scenario(trial.point).to_toml().encode()
        if place == 0:
            write_whole(folder.path / "best.toml", scenario)
        if len(question.goals.directions) > 1:
            write_whole(folder.path / f"front-{trial.number:03}.toml", scenario)
    write_table(folder.path / "best.parquet", _on_fresh_seeds(question, winners))
    has_failed = any(each.error for trial in trials for each in trial.endings.values())
    status = "failed" if has_failed or not winners else "finished"
    save_progress(folder, question, trials, status, list(cautions(question, trials, winners)))


def _runs(question: Question, trials: Sequence[Trial]) -> pd.DataFrame:
    rows = [row for trial in trials for row in _rows_of(question, trial)]
    return _beginning_with(["trial", *question.space.axes, *_RUN_COLUMNS], rows)


def _rows_of(question: Question, trial: Trial) -> Iterator[dict[str, Any]]:
    for seed, ending in sorted(trial.endings.items()):
        status = "failed" if ending.error else "finished"
        about = seed, seed in question.fresh_seeds, status, ending.error, trial.run_name(seed)
        own = dict(zip(_RUN_COLUMNS, about, strict=True))
        yield {"trial": trial.number, **trial.labels, **own, **ending.figures}


def _trials(question: Question, trials: Sequence[Trial]) -> pd.DataFrame:
    seeds, rows = question.trial_seeds, []
    for trial in trials:
        means = trial.means(seeds)
        is_feasible = trial.status(seeds) == "finished" and not question.goals.violation(means)
        about = {"status": trial.status(seeds), "error": trial.error(seeds)}
        rows.append({"trial": trial.number, **trial.labels, **about, "feasible": is_feasible})
        rows[-1] |= means
    first = ["trial", *question.space.axes, "status", "error", "feasible", *question.goals.columns]
    return _beginning_with(first, rows)


def _on_fresh_seeds(question: Question, winners: Sequence[Trial]) -> pd.DataFrame:
    """The winners' figures on the fresh seeds. As in a trial, a figure needs every seed."""
    rows, seeds = [], question.fresh_seeds
    for trial in winners:
        if whole := [name for name, mean in trial.means(seeds).items() if not math.isnan(mean)]:
            runs = pd.DataFrame([each.figures for each in trial.ended(seeds)])
            found = intervals(runs.assign(seed=seeds, trial=trial.number), whole, by="trial")
            rows += [trial.labels | row for row in found.to_dict("records")]
    first = ["trial", *question.space.axes, *BEST_COLUMNS]
    return _beginning_with(first, rows)


def _beginning_with(columns: list[str], rows: list[dict[str, Any]]) -> pd.DataFrame:
    others = (name for row in rows for name in row)
    return pd.DataFrame(rows, columns=list(dict.fromkeys([*columns, *others])))


def _as_text(question: dict[str, Any]) -> dict[str, str]:
    return {key: json.dumps(each, ensure_ascii=False) for key, each in question.items()}
