"""A mechanism's own columns, such as a price."""

from ..store.runs import Run
from .measures import DATA_ERRORS, MODEL_ERROR

_OF_THE_MARKET = {
    *("round", "devices", "participants", "total_contribution", "total_claimed", "accuracy"),
    *("expected_accuracy", "free_rider_share", "shirker_share", "forged_share", "payments"),
    *("server_utility", "device_utility", "device_utility_alone", "welfare", "max_regret"),
    *("total_regret", "regretful", "gain_above_alone", "loss_below_alone", "below_alone_share"),
    *("expected_below_alone_share", "charged", "at_capacity", "communication_rounds"),
    *("duration", "cost_of_time", "dropped_uploads", "belief_error", "own_belief_error"),
    *(MODEL_ERROR, "server_cost", *DATA_ERRORS.values()),
}
TASK_FIGURES = ("loss", "rmse")
"""What training logs beside the score. Without it, a mechanism may take these names."""


def terms_of(run: Run) -> list[str]:
    """The columns that a run's mechanisms add. Among `[servers]`, they are in that table."""
    if "servers" in run.scenario:
        return [it for it in run.servers.select_dtypes("number").columns if it not in run.rounds]
    known = _OF_THE_MARKET.union(TASK_FIGURES if "training" in run.scenario else ())
    return [it for it in run.rounds.select_dtypes("number").columns if it not in known]
