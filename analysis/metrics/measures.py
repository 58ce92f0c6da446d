"""Which columns sum up a market, which depends on what it buys."""

import math
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..store.runs import Run
from ..store.sweeps import Sweep

MODEL_ERROR = "model_error"
"""The column that the built-in mechanisms for updates log, and no others."""
DATA_ERRORS = {
    name: f"{name}_data_error"
    for name in ("accuracy", "server_utility", "device_utility", "welfare")
}
"""By measure, the column with its standard error for being measured on one data set."""
_METRICS = {"auc": "AUC", "macro_f1": "macro F1", "r2": "R²"}
"""Those whose titles are not their names."""
_OF_THE_SCORE = ("training.metric", "training.task")
_SHARES = ("share", "accuracy", "survival", "flagged", "participation", "belief_error")
"""How the names of columns from 0 to 1 end."""
_GAINS = (
    "exploitability",
    "breakaway_gain",
    *(f"max_{it}_gain" for it in ("misreport", "group", "names", "split", "copy", "plan")),
)
_COUNTS = (
    *_GAINS,
    *("devices", "participants", "total_contribution", "total_claimed", "contribution", "claimed"),
    *("regretful", "loss_below_alone", *DATA_ERRORS.values()),
    *("charged", "at_capacity", "max_regret", "total_regret", "measured_regret", "epsilon"),
    *("duration", "cost_of_time", "dropped_uploads", "communication_rounds", MODEL_ERROR),
    *("loss", "rmse"),
)
_UNWANTED = (
    *_GAINS,
    *("free_rider_share", "shirker_share", "forged_share", "below_alone_share", "diverged"),
    *("expected_below_alone_share", "max_regret", "total_regret", "payments", "collapsed"),
    *("duration", "cost_of_time", "dropped_uploads", "belief_error", "own_belief_error"),
    *(MODEL_ERROR, "server_cost", "regretful", "loss_below_alone", "loss", "rmse"),
)


def possible_range(column: str, is_difference: bool = False) -> tuple[float, float]:
    """The least and the most that a column can hold, or a difference between two of its values."""
    column = column.rpartition(".")[2]  # a server's is as the market's
    if column.endswith(_SHARES) or column in ("collapsed", "diverged"):
        return -1 if is_difference else 0, 1
    return 0 if column in _COUNTS and not is_difference else -math.inf, math.inf


def is_share(column: str) -> bool:
    """Whether a column is a share of the devices or of their uploads."""
    return column.endswith("_share")


def less_is_better(column: str) -> bool:
    """Whether a column of a sweep's summary is a cost, an error or a fault."""
    return column.rpartition(".")[2] in _UNWANTED


@dataclass(frozen=True)
class Measures:
    """The columns that sum up one kind of market. The defaults are for one that buys samples."""

    unit: str = "samples"
    """What a contribution counts."""
    outcome: str = "accuracy"
    """How good the model is, or how much was bought where nothing says that."""
    goal: str = "welfare"
    sides: tuple[str, ...] = ("server_utility", "device_utility")
    """How the server and the devices fare."""

    @classmethod
    def among(cls, columns: Container[str], trained: bool, for_updates: bool = False) -> "Measures":
        """Those of a market with these columns.

        Without training, updates make no model. The server's utility is then only its payments,
        and so neither that nor the welfare is a measure.
        """
        if not (for_updates or MODEL_ERROR in columns):
            return cls()
        goal = "server_cost" if "server_cost" in columns else "welfare" if trained else "payments"
        if trained:
            return cls("local updates", goal=goal)
        outcome = MODEL_ERROR if MODEL_ERROR in columns else "total_contribution"
        return cls("local updates", outcome, goal, ("payments", "device_utility"))

    @property
    def headline(self) -> list[str]:
        """The columns by which runs are first compared."""
        four = self.outcome, "free_rider_share", "total_contribution", self.goal
        return list(dict.fromkeys(four))

    @property
    def every(self) -> list[str]:
        """The headline, and the two sides."""
        return list(dict.fromkeys([*self.headline, *self.sides]))


def measures_of(results: Run | Sweep) -> Measures:
    """The measures of a run, or of a sweep's runs."""
    return Measures.among(_columns(results), "training" in results.scenario, buys_updates(results))


def buys_updates(results: Run | Sweep) -> bool:
    """Whether contributions are local updates."""
    if MODEL_ERROR in _columns(results):
        return True
    first = results if isinstance(results, Run) else next((it for _, it in results.runs()), None)
    return first is not None and first.manifest.get("buys") == "updates"


def has_beliefs(run: Run) -> bool:
    """Whether devices predicted a real training, as they do where it is on samples."""
    return "training" in run.scenario and not buys_updates(run)


def contribution_unit(results: Run | Sweep) -> str:
    """What a contribution counts."""
    return measures_of(results).unit


def outcome_column(results: Run | Sweep) -> str:
    """The column that says how good the model is."""
    return measures_of(results).outcome


def mixes_scores(results: object) -> bool:
    """Whether this is a sweep whose cells differ in their task or their metric."""
    return len(set(map(repr, _scores(results)))) > 1


def _scores(results: object) -> list[tuple[str, Any]]:
    """The task and the metric of each run that may have its own."""
    each = [results]
    if isinstance(results, Sweep) and any(key.startswith(_OF_THE_SCORE) for key in results.keys):
        each = results.first_runs or each
    tables = (getattr(it, "scenario", {}).get("training", {}) for it in each)
    return [(it.get("task", ""), it.get("metric", "accuracy")) for it in tables]


def score_name(results: object) -> str:
    """What the column `accuracy` holds, such as "AUC". It is "score" where cells differ in that."""
    (_, metric), *_ = scores = _scores(results)
    if len(set(map(repr, scores))) > 1:
        return "score"
    name = metric["name"] if isinstance(metric, dict) else metric
    return _METRICS.get(name) or name.rpartition(":")[2].replace("_", " ")


def comparable(sweep: Sweep) -> pd.DataFrame:
    """The finished runs. One that buys updates and trains nothing has no accuracy, and not 0.

    Nor are its welfare and server's utility set beside those of runs that buy samples.
    """
    runs = sweep.finished
    if MODEL_ERROR not in runs or "training" in sweep.scenario:
        return runs
    made_no_model = runs[MODEL_ERROR].notna() & (runs["accuracy"] == 0)
    void = ["accuracy", *(["welfare", "server_utility"] if mixes_units(sweep) else [])]
    return runs.assign(**{name: runs[name].mask(made_no_model) for name in void})


def mixes_units(sweep: Sweep) -> bool:
    """Whether some cells buy samples and others updates."""
    return MODEL_ERROR in sweep.summary and bool(sweep.finished[MODEL_ERROR].isna().any())


def collapsed_runs(runs: pd.DataFrame) -> pd.Series:
    """For each row of a sweep's summary, whether its run made no model."""
    if "collapsed" in runs:
        return runs["collapsed"] == 1
    return runs["total_contribution" if MODEL_ERROR in runs else "accuracy"] == 0  # format 1


def has_collapsed(run: Run) -> bool:
    """Whether more than half of the window's rounds made no model at all."""
    rows = run.rounds.tail(len(run.window))
    made = rows["accuracy" if outcome_column(run) == "accuracy" else "total_contribution"]
    return bool((made == 0).mean() > 0.5)


def _columns(results: Run | Sweep) -> Container[str]:
    return (results.summary if isinstance(results, Sweep) else results.rounds).columns
