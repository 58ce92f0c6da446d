"""Which columns sum up a market, which depends on what it buys."""

from collections.abc import Container

from ..store.runs import Run
from ..store.sweeps import Sweep

_MODEL_ERROR = "model_error"
"""The column that markets for updates log, and no others."""


def headline_measures(outcome: str = "accuracy") -> tuple[str, ...]:
    """The four columns by which runs are compared."""
    return outcome, "free_rider_share", "total_contribution", "welfare"


def buys_updates(results: Run | Sweep) -> bool:
    """Whether contributions are local updates."""
    return _MODEL_ERROR in _columns(results)


def contribution_unit(results: Run | Sweep) -> str:
    """What a contribution counts."""
    return "local updates" if buys_updates(results) else "samples"


def outcome_column(results: Run | Sweep) -> str:
    """The column that says how good the model is."""
    return outcome_among(_columns(results), trained="training" in results.scenario)


def outcome_among(columns: Container[str], trained: bool) -> str:
    """`accuracy`, or `model_error` in a market for updates that trains nothing."""
    return _MODEL_ERROR if _MODEL_ERROR in columns and not trained else "accuracy"


def has_collapsed(run: Run) -> bool:
    """Whether more than half of the window's rounds made no model at all."""
    rows = run.rounds.tail(len(run.window))
    made = rows["total_contribution" if outcome_column(run) == _MODEL_ERROR else "accuracy"]
    return bool((made == 0).mean() > 0.5)


def _columns(results: Run | Sweep) -> Container[str]:
    return (results.summary if isinstance(results, Sweep) else results.rounds).columns
