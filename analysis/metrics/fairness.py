"""How the models that devices received compare with those they would have had alone."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ..store.files import FolderError
from ..store.runs import Run
from .coverage import logs
from .devices import needs

_COLUMNS = [
    "round",
    "joined",
    "received",
    "correlation",
    "beats_alone_share",
    "gain",
    "gain_spread",
]


@needs("received_accuracy", "[training] and a mechanism that buys samples, played by this release")
def fairness(run: Run) -> pd.DataFrame:
    """By round, the usual measures of collaborative fairness, over the logged devices that joined.

    `beats_alone_share` is the share of the `joined` whose model beats their `accuracy_alone`.
    The others are over the devices that `received` a model: Pearson's `correlation` of their
    accuracies alone and received, their mean `gain`, and its standard deviation, `gain_spread`.
    The correlation is NaN where either side does not vary, as when all have one model and one test.
    A member with false names counts once, with its best model.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> training = {"model": "logistic", "communication_rounds": 5, "personalise": "ditto"}
    >>> strategy = {"name": "fixed", "contribution": 200}
    >>> devices = {"count": 3, "cost": 1e-5, "capacity": [10, 30, 200], "strategy": strategy}
    >>> devices["falls_back"] = False
    >>> keys = {"rounds": 1, "mechanism": "equal_share", "devices": {"all": devices}}
    >>> table = analysis.fairness(sim.run(keys | {"training": training}))
    >>> bool(table["correlation"].item() > 0.9)
    True
    """
    return fairness_in(run, None)


def fairness_in(run: Run, rounds: Iterable[int] | None) -> pd.DataFrame:
    """`fairness` for some rounds, or for all."""
    by_round = models_of_members(run, rounds).groupby("round")
    pairs = ["accuracy_alone", "received_accuracy"]
    found = [(number, *_measures(*each[pairs].to_numpy().T)) for number, each in by_round]
    return pd.DataFrame(found, columns=_COLUMNS)


def models_of_members(run: Run, rounds: Iterable[int] | None) -> pd.DataFrame:
    """By `round` and joined `member`: its `group`, `accuracy_alone` and `received_accuracy`."""
    if run.scenario["training"].get("continues"):
        raise FolderError(
            "fairness needs a run in which each round trains anew. Where training continues, a "
            "device alone goes on from the federation's model, so there is no fair comparison"
        )
    aliases = ["alias_of"] * logs(run, "alias_of")
    columns = ["group", "joined", "accuracy_alone", "received_accuracy", *aliases]
    rows = run.read_agents(columns, rounds)
    rows["member"] = rows["alias_of"].fillna(rows["device"]) if aliases else rows["device"]
    rows = rows[rows["joined"] & rows["received_accuracy"].notna()]
    best = {"group": "first", "accuracy_alone": "max", "received_accuracy": "max"}
    return rows.groupby(["round", "member"]).agg(best).reset_index()


def _measures(alone: np.ndarray, received: np.ndarray) -> tuple[float, ...]:
    joined, beats = len(alone), float((received > alone).mean())
    if not (pair := np.array([alone, received])[:, received > 0]).size:
        return joined, 0, np.nan, beats, np.nan, np.nan
    correlation = np.corrcoef(pair)[0, 1] if (np.ptp(pair, axis=1) > 1e-12).all() else np.nan
    gain = pair[1] - pair[0]
    return joined, len(gain), correlation, beats, gain.mean(), gain.std()
