"""What devices did and got, by the columns that only some markets log.

For a sweep, each function stacks the answers of the runs that have its column.
"""

from collections.abc import Callable, Iterable
from functools import wraps

import numpy as np
import pandas as pd

from ..store.files import FolderError
from ..store.regrets import read_regret
from ..store.runs import Run
from ..store.sweeps import Sweep, per_run
from .coverage import device_names, logs
from .dynamics import watched_uploads

Question = Callable[[Run | Sweep], pd.DataFrame]
_MEANS = ("joined", "claimed", "contribution", "accuracy", "payment", "utility", "utility_alone")
_OPTIONAL_MEANS = (
    "flagged",
    "value",
    "reputation",
    "upload_time",
    "dropped_uploads",
    "rivalry_cost",
)
_BY_GROUP = ["round", "group"]
_GAINS = ["device", "choice", "mode", "deviation", "deviation_mode", "gain", "low", "high"]


def needs(column: str, feature: str) -> Callable[[Callable[[Run], pd.DataFrame]], Question]:
    """A decorator like `per_run`, for a question that only runs with this column can answer."""

    def decorate(question: Callable[[Run], pd.DataFrame]) -> Question:
        @wraps(question)
        def ask(results: Run | Sweep) -> pd.DataFrame:
            where_logged = per_run(
                lambda run: question(run) if logs(run, column) else pd.DataFrame()
            )
            table = where_logged(results)
            if "round" not in table:
                raise FolderError(f"{question.__name__} needs a run with {feature}")
            return table

        return ask

    return decorate


@per_run
def by_device(run: Run) -> pd.DataFrame:
    """One row per logged `device`, with its `name`, its `group` and its means over the `window`.

    A mean is over the logged rounds in which the device was there, from its `first_round` to its
    `last_round` in the window. `strategy`, and where logged `server`, `mode` and `epsilon`, are
    those of its last round.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> analysis.by_device(sim.run("three_devices"))["contribution"].tolist()
    [0.0, 0.0, 400.0]
    """
    means = [*_MEANS, "regret", *(each for each in _OPTIONAL_MEANS if logs(run, each))]
    latest = [
        "group",
        "strategy",
        *(each for each in ("server", "mode", "epsilon") if logs(run, each)),
    ]
    rows = run.read_agents([*latest, *means], run.window)
    rows = rows.astype(dict.fromkeys(means, float)).groupby("device")
    stay = rows["round"].agg(first_round="min", last_round="max")
    table = rows[latest].last().join([rows[means].mean(), stay]).reset_index()
    return _with_names(table, device_names(run, run.window))


@needs("value", "a valuation")
def values_by_group(run: Run) -> pd.DataFrame:
    """By round and `group`: how many `uploads` were valued, their mean `value`, and the mean
    `expected_value`.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> changes = {"valuation": "shapley"}
    >>> result = sim.run(sim.load_scenario("three_devices", changes))
    >>> print(analysis.values_by_group(result).tail(2).round(3))
       round group  uploads  value  expected_value
    2      3   all        1   0.85            0.85
    3      4   all        1   0.85            0.85
    """
    rows = run.read_agents(["group", "claimed", "value", "expected_value"])
    groups = rows[(rows["claimed"] > 0) & rows["value"].notna()].groupby(_BY_GROUP, sort=False)
    means = {name: (name, "mean") for name in ("value", "expected_value")}
    return groups.agg(uploads=("device", "size"), **means).reset_index()


@needs("reputation", "reputation_auction")
def reputations(run: Run) -> pd.DataFrame:
    """By round and `group`: the mean `reputation`, and the share of devices that `joined`.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> changes = {"mechanism": {"name": "reputation_auction", "budget": 100}}
    >>> result = sim.run(sim.load_scenario("three_devices", changes))
    >>> print(analysis.reputations(result).tail(2).round(3))
       round group  reputation  joined
    2      3   all         0.5     0.0
    3      4   all         0.5     0.0
    """
    rows = run.read_agents(["group", "reputation", "joined"]).dropna(subset="reputation")
    return rows.groupby(_BY_GROUP, sort=False)[["reputation", "joined"]].mean().reset_index()


@needs("mode", "modes")
def mode_mix(run: Run) -> pd.DataFrame:
    """By round and `mode`, the `share` of the logged devices that were in it.

    The others count as "(stayed out)", "(offered nothing)", or "(no mode)" if they have none.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> print(analysis.mode_mix(sim.run("spot_checks")).tail(2).round(3))
        round    mode  share
    18      9  honest    1.0
    19     10  honest    1.0
    """
    rows = run.read_agents(["mode", "joined", "claimed"])
    shares = pd.crosstab(rows["round"], modes_in(rows), normalize="index").reset_index()
    return shares.melt("round", var_name="mode", value_name="share")


def modes_in(rows: pd.DataFrame) -> pd.Series:
    """The mode of each row of `agents`, with a word for those that used none."""
    modes = rows["mode"].fillna("").replace("", "(no mode)")
    return modes.where(rows["claimed"] > 0, "(offered nothing)").where(
        rows["joined"], "(stayed out)"
    )


@needs("epsilon", "a mode that has a rho")
def privacy_spent(run: Run) -> pd.DataFrame:
    """By round and `group`: the largest finite `epsilon` so far, at δ = 1e-5, and how many of its
    `devices` are `unprotected`, because they have trained with no noise.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> changes = {"devices.all.modes.private.rho": 1}
    >>> result = sim.run(sim.load_scenario("three_devices", changes))
    >>> print(analysis.privacy_spent(result).tail(2).round(3))
       round group  devices  epsilon  unprotected
    2      3   all        3   12.871            0
    3      4   all        3   15.456            0
    """
    rows = run.read_agents(["group", "epsilon"])
    exposed = np.isinf(rows["epsilon"])
    rows = rows.assign(unprotected=exposed, epsilon=rows["epsilon"].mask(exposed))
    figures = {"epsilon": ("epsilon", "max"), "unprotected": ("unprotected", "sum")}
    return (
        rows.groupby(_BY_GROUP, sort=False).agg(devices=("device", "size"), **figures).reset_index()
    )


@needs("upload_time", "speeds, a deadline or a cohort")
def upload_times(run: Run) -> pd.DataFrame:
    """By round and `group`, among the devices that claimed anything: the mean `upload_time`, the
    `uploads` that were in time, the `dropped_uploads`, and the `late_share` of both.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> changes = {"devices.all.speed": 100, "server.deadline": 5}
    >>> result = sim.run(sim.load_scenario("three_devices", changes))
    >>> analysis.upload_times(result)["late_share"].max().item()
    0.0
    """
    rows = run.read_agents(["group", "claimed", "upload_time", "uploads", "dropped_uploads"])
    groups = rows[rows["claimed"] > 0].groupby(_BY_GROUP, sort=False)
    table = groups.agg({"upload_time": "mean", "uploads": "sum", "dropped_uploads": "sum"})
    sent = table["uploads"] + table["dropped_uploads"]
    return table.assign(late_share=table["dropped_uploads"] / sent).reset_index()


@needs("flagged", "a detector")
def flags(run: Run) -> pd.DataFrame:
    """By round and `kind` of upload, "forged" or "real": the `uploads`, and the share `flagged`.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> print(analysis.flags(sim.run("spot_checks")).tail(2).round(3))
       round  kind  uploads  flagged
    8      9  real       20      0.0
    9     10  real       20      0.0
    """
    rows = watched_uploads(run)
    kinds = rows.assign(kind=np.where(rows["forged"], "forged", "real")).groupby(["round", "kind"])
    return kinds["flagged"].agg(uploads="size", flagged="mean").reset_index()


@needs("alias_of", "principals or false names")
def by_principal(run: Run) -> pd.DataFrame:
    """By round and `principal`: its logged `devices` and `names`, `payment` and `utility`.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> changes = {"devices.all.principal": ["firm", "firm", ""]}
    >>> result = sim.run(sim.load_scenario("three_devices", changes))
    >>> print(analysis.by_principal(result).tail(1).round(3))
       round principal  devices  names  payment  utility
    3      4      firm        2      2      0.0      1.7
    """
    return earnings(run, None)


def earnings(run: Run, rounds: Iterable[int] | None) -> pd.DataFrame:
    """`by_principal` for some rounds, or for all."""
    rows = run.read_agents(["principal", "alias_of", "payment", "utility"], rounds)
    rows = rows[rows["principal"].fillna("") != ""]
    rows = rows.assign(devices=rows["alias_of"].isna().astype(int), names=1)
    sums = rows.groupby(["round", "principal"])[["devices", "names", "payment", "utility"]].sum()
    return sums.reset_index()


@per_run
def measured_regret(run: Run) -> pd.DataFrame:
    """What `audit --train` found. It has no rows before that.

    One row per tried `device`, with its `name`, its `choice` and `mode`, its best `deviation` and
    `deviation_mode`, and the `gain` from that. All intervals, `low` to `high`, hold at once at 95%.
    Among `[servers]`, it also has `server` and `deviation_server`.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> training = {"dataset": "digits", "model": "logistic", "communication_rounds": 2}
    >>> devices = {"all": {"count": 2, "cost": 0.001, "capacity": 50}}
    >>> keys = {"rounds": 1, "mechanism": "equal_share", "training": training}
    >>> result = sim.run(keys | {"devices": devices})
    >>> found = sim.audit(result, train=True, replicates=4)
    >>> analysis.measured_regret(result)["device"].tolist()
    [0, 1]
    """
    gains = (read_regret(run) or {}).get("gains", ())
    where = ["server", "deviation_server"] if "servers" in run.scenario else []
    table = pd.DataFrame(list(gains), columns=[*_GAINS, *where])
    return _with_names(table, device_names(run, run.window[-1:]) if gains else {})


def _with_names(table: pd.DataFrame, names: dict[int, str]) -> pd.DataFrame:
    table.insert(1, "name", [names.get(number, "") for number in table["device"]])
    return table
