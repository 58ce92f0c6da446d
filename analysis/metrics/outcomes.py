"""What a market produced, and who got it. For a sweep, each function stacks every run's answer."""

import warnings

import numpy as np
import pandas as pd

from ..store.runs import Run
from ..store.sweeps import per_run
from .coverage import sample_in_words
from .settling import settling

_LORENZ_POINTS = 201


@per_run
def accuracy_and_belief(run: Run) -> pd.DataFrame:
    """By round: `accuracy`, `expected_accuracy`, and their difference, the `surprise`.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> print(analysis.accuracy_and_belief(sim.run("three_devices")).tail(2).round(3))
       round  accuracy  expected_accuracy  surprise
    2      3      0.85               0.85       0.0
    3      4      0.85               0.85       0.0
    """
    table = run.rounds.loc[:, ["round", "accuracy", "expected_accuracy"]]
    return table.assign(surprise=table["accuracy"] - table["expected_accuracy"])


@per_run
def contributions_by_group(run: Run) -> pd.DataFrame:
    """By round and `group`: the logged `devices`, their mean `contribution` and `local_optimum`.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> print(analysis.contributions_by_group(sim.run("three_devices")).tail(2).round(3))
       round group  devices  contribution  local_optimum
    2      3   all        3       133.333          175.0
    3      4   all        3       133.333          175.0
    """
    rows = run.read_agents(["group", "contribution", "local_optimum"]).groupby(
        ["round", "group"], sort=False
    )
    means = {name: (name, "mean") for name in ("contribution", "local_optimum")}
    return rows.agg(devices=("device", "size"), **means).reset_index()


@per_run
def welfare_split(run: Run) -> pd.DataFrame:
    """By round, the `utility` of each `party`: the server, and each group. They add up to welfare.

    If the log holds only a sample of the devices, they are one party.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> print(analysis.welfare_split(sim.run("three_devices")).tail(2).round(3))
       round         party  utility
    6      3  devices: all      2.5
    7      4  devices: all      2.5
    """
    rounds = run.rounds
    devices = rounds.assign(party="devices", utility=rounds["device_utility"])
    if not sample_in_words(run):
        sums = (
            run.read_agents(["group", "utility"])
            .groupby(["round", "group"], sort=False)["utility"]
            .sum()
        )
        devices = sums.reset_index().assign(party=lambda table: "devices: " + table["group"])
    server = rounds.assign(party="server", utility=rounds["server_utility"])
    parties = [server[server["round"].isin(devices["round"])], devices]
    return pd.concat(
        [each.loc[:, ["round", "party", "utility"]] for each in parties], ignore_index=True
    )


@per_run
def gini(run: Run, column: str = "contribution") -> pd.DataFrame:
    """By round, the `gini` coefficient of a column that is never negative.

    It is missing where all is 0: a market with nothing to share is not an equal one.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.
        column: A column of `agents`.

    >>> print(analysis.gini(sim.run("three_devices")).tail(2).round(3))
       round   gini
    2      3  0.667
    3      4  0.667
    """

    def coefficient(values: pd.Series) -> float:
        ordered, count = np.sort(values.to_numpy(dtype=float)), len(values)
        spread = (2 * np.arange(count) - count + 1) @ ordered
        return float(spread / (count * ordered.sum())) if ordered.any() else np.nan

    rows = _to_share(run, column, None)
    return rows.groupby("round")[column].apply(coefficient).rename("gini").reset_index()


@per_run
def lorenz(run: Run, column: str = "contribution") -> pd.DataFrame:
    """The `share` of a column that the lowest `population` share of devices holds.

    Each device counts with its mean over the run's `window`. The curve has up to 201 points,
    and no `share` if all is 0.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.
        column: A column of `agents`.

    >>> print(analysis.lorenz(sim.run("three_devices")).tail(2).round(3))
       population  share
    2       0.667    0.0
    3       1.000    1.0
    """
    rows = _to_share(run, column, run.window)
    ordered = np.sort(rows.groupby("device")[column].mean().to_numpy(dtype=float))
    exact, population = (
        np.linspace(0, 1, n) for n in (len(ordered) + 1, min(len(ordered) + 1, _LORENZ_POINTS))
    )
    held = np.append(0, ordered.cumsum()) / ordered.sum() if ordered.any() else exact * np.nan
    return pd.DataFrame({"population": population, "share": np.interp(population, exact, held)})


@per_run
def reward_correlation(run: Run) -> pd.DataFrame:
    """By round, Pearson's `correlation` of each `reward` with the real contribution of the joined.

    The rewards are `accuracy` and `payment`. A row is left out where either side does not vary.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> changes = {"mechanism": {"name": "posted_price", "price": 0.001}}
    >>> result = sim.run(sim.load_scenario("three_devices", changes))
    >>> print(analysis.reward_correlation(result).tail(2).round(3))
       round   reward  correlation
    2      3  payment          1.0
    3      4  payment          1.0
    """
    rows, found = run.read_agents(["joined", "contribution", "accuracy", "payment"]), []
    for number, joined in rows[rows["joined"]].groupby("round"):
        for reward in ("accuracy", "payment"):
            pair = joined[["contribution", reward]].to_numpy().T
            if (np.ptp(pair, axis=1) > 1e-12 * np.abs(pair).max(axis=1)).all():
                found.append((number, reward, np.corrcoef(pair)[0, 1]))
    return pd.DataFrame(found, columns=["round", "reward", "correlation"])


@per_run
def time_to_settle(run: Run) -> pd.DataFrame:
    """One row: `settled_at` and `cycle_period`, each missing where it does not apply.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> print(analysis.time_to_settle(sim.run("three_devices")).tail(2).round(3))
       settled_at  cycle_period
    0           1          <NA>
    """
    return pd.DataFrame([vars(settling(run))], dtype="Int64")


def _to_share(run: Run, column: str, rounds: list[int] | None) -> pd.DataFrame:
    rows = run.read_agents([column], rounds)
    if sample := sample_in_words(run):
        warnings.warn(
            f"the log has only {sample}, which can miss the few that hold most of the {column}; "
            "the whole market may be far less equal",
            stacklevel=4,
        )
    if (rows[column] < 0).any():
        raise ValueError(f"{column} has negative values, for which shares of a total mean nothing")
    return rows
