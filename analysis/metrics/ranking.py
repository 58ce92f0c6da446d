"""Which of a sweep's cells is best, and how sure that is."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from ..store.sweeps import Sweep
from .comparisons import (
    intervals,
    level_for,
    level_for_pairs,
    listed,
    paired_differences,
    require_columns,
    verdict_of,
)
from .constraints import Constraint
from .measures import collapsed_runs, comparable, less_is_better

_GAPS = {"mean": "gap", "low": "gap_low", "high": "gap_high", "seeds": "pairs"}
_PLACES = {"best": 0, "incomplete": 2, "ruled out": 3, "no result": 4}
"""By verdict. All the others share place 1, and so stand in the order of their means."""


@dataclass(frozen=True)
class Aim:
    """A column to push up or down, within constraints."""

    column: str
    minimise: bool
    constraints: tuple[Constraint, ...] = ()

    @classmethod
    def of(
        cls, column: str, subject_to: str | Iterable[str] = (), minimise: bool | None = None
    ) -> Self:
        """From what a user gave."""
        bounds = tuple(map(Constraint.parse, listed(subject_to)))
        return cls(column, less_is_better(column) if minimise is None else minimise, bounds)

    @property
    def bounded(self) -> list[str]:
        """The columns of the constraints."""
        return list(dict.fromkeys(each.column for each in self.constraints))


def best(
    sweep: Sweep,
    column: str,
    subject_to: str | Iterable[str] = (),
    *,
    minimise: bool | None = None,
) -> pd.DataFrame:
    """A sweep's cells by a column of its summary, from the best down. Unranked cells come last.

    Each row has the `cell`, its keys, its `seeds`, and its `mean` from `low` to `high`. `gap`, from
    `gap_low` to `gap_high`, is its difference from the best on the `pairs` of seeds that both
    played. Intervals are Student's, widened so that all the cells' own hold at once with 95%, and
    so do those of all the pairs of cells.
    docs/reference/statistics.md defines each `verdict`.

    Raises `ValueError` if no cell can be the best.

    Args:
        sweep: The sweep.
        column: The column of its summary to rank by.
        subject_to: Bounds on other columns' means, such as `"accuracy>=0.9"`.
        minimise: Whether less is better. By default, for costs, errors, regrets and bad shares.

    >>> vary = {"curve.k": [1, 2]}
    >>> swept = sim.sweep("three_devices", "runs/k", vary=vary, seeds=2, workers=1)
    >>> analysis.best(swept, "welfare")["verdict"].tolist()
    ['best', 'worse']
    """
    if not isinstance(sweep, Sweep):
        raise TypeError("best takes a sweep; open its folder with load_sweep")
    table = ranking(sweep, Aim.of(column, subject_to, minimise))
    first = table.iloc[0]
    if first["verdict"] == "ruled out":
        raise ValueError(f"no cell meets the constraints; {first['cell']} breaks {first['breaks']}")
    if first["verdict"] != "best":
        raise ValueError(f"no run of {sweep.path} has finished with a figure for {column}")
    return table


def ranking(sweep: Sweep, aim: Aim) -> pd.DataFrame:
    """The table of `best`, also where no cell is."""
    if sweep.finished.empty:
        raise ValueError(f"no run of {sweep.path} has finished")
    runs = comparable(sweep)
    require_columns(runs.select_dtypes("number"), [aim.column, *aim.bounded])
    table = _cells(sweep, runs, aim).sort_values("mean", ascending=aim.minimise, kind="stable")
    allowed = table.loc[(table["breaks"] == "") & (table["seeds"] > 0)]
    leaders = allowed.loc[allowed["seeds"] == allowed["seeds"].max()].to_dict("records")
    leader = leaders[0] if leaders else None
    table = table.join(_gaps(runs, aim, leader), on="cell")
    size = runs[aim.column].abs().replace(math.inf, 0).max()
    table["verdict"] = [_verdict(row, leader, aim, size) for row in table.to_dict("records")]
    table = table.sort_values("verdict", key=lambda it: it.map(_PLACES).fillna(1), kind="stable")
    first = ["cell", *sweep.keys, "verdict", "mean", "low", "high", "seeds", *_GAPS.values()]
    return table[list(dict.fromkeys([*first, *table.columns]))].reset_index(drop=True)


def _cells(sweep: Sweep, runs: pd.DataFrame, aim: Aim) -> pd.DataFrame:
    """Every planned cell, with its own figures."""
    cells = sweep.summary.drop_duplicates("cell")[["cell", *sweep.keys]]
    level = level_for(runs["cell"].nunique())
    own = intervals(runs, aim.column, level=level).drop(columns="measure").set_index("cell")
    bounded = runs.groupby("cell")[aim.bounded].mean()
    breaks = {
        cell: " and ".join(str(it) for it in aim.constraints if it.excess(means.to_dict()) > 0)  # pyright: ignore[reportArgumentType]
        for cell, means in bounded.iterrows()
    }
    table = cells.join(own, on="cell").join(bounded.drop(columns=cells, errors="ignore"), on="cell")
    collapses = collapsed_runs(runs).groupby(runs["cell"]).sum()
    return table.assign(
        seeds=table["seeds"].fillna(0).astype(int),
        collapsed_seeds=table["cell"].map(collapses).fillna(0).astype(int),
        breaks=[breaks.get(cell, "") for cell in table["cell"]],
    )


def _gaps(runs: pd.DataFrame, aim: Aim, leader: dict[Any, Any] | None) -> pd.DataFrame:
    if leader is None:
        return pd.DataFrame(columns=list(_GAPS.values()), dtype=float)
    level = level_for_pairs(runs["cell"].nunique())
    gaps = paired_differences(runs, leader["cell"], aim.column, level=level).set_index("cell")
    return gaps[list(_GAPS)].rename(columns=_GAPS)


def _verdict(row: dict[Any, Any], leader: dict[Any, Any] | None, aim: Aim, size: float) -> str:
    if not row["seeds"]:
        return "no result"
    if row["breaks"] or leader is None:
        return "ruled out"
    if row["cell"] == leader["cell"]:
        return "best"
    if row["seeds"] < leader["seeds"]:
        return "incomplete"
    if math.isinf(row["gap"]):
        return "worse"
    if math.isnan(row["gap_low"]):
        return "unsure"
    behind = "higher" if aim.minimise else "lower"
    return "worse" if verdict_of(row["gap_low"], row["gap_high"], size) == behind else "tie"
