"""Comparing cells across seeds. The seed is the unit of replication: one run gives one number."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..store.sweeps import Sweep
from .measures import DATA_ERRORS, Measures
from .student import t_margin

Results = Sweep | pd.DataFrame
"""A sweep, or any table with one row per group and seed, such as a filtered summary."""
_USUAL = tuple(Measures().headline)
_ROUNDING = 1e-9


def intervals(
    results: Results,
    measures: str | Sequence[str] = _USUAL,
    by: str | Sequence[str] = "cell",
    level: float = 0.95,
) -> pd.DataFrame:
    """For each group and measure, the `mean` over `seeds`, from `low` to `high` by Student's t.

    If a group has several rows for a seed, they are averaged first. One seed gives no interval.
    All seeds share one data set, so an interval is widened by its measure's `_data_error`, where
    the table has such a column.

    Args:
        results: A sweep, or a table with a row for each run and a column `seed`.
        measures: Columns of the sweep's summary.
        by: The column, or columns, whose values are compared.
        level: The intervals' confidence, between 0 and 1.

    >>> vary = {"curve.k": [1, 2]}
    >>> swept = sim.sweep("three_devices", "runs/k", vary=vary, seeds=2, workers=1)
    >>> print(analysis.intervals(swept, "accuracy").round(3))
            cell   measure   mean  seeds    low   high
    0  curve.k=1  accuracy  0.850      2  0.850  0.850
    1  curve.k=2  accuracy  0.824      2  0.824  0.824
    """
    by, runs = listed(by), results.finished if isinstance(results, Sweep) else results
    table = _summarise(_per_seed(runs, listed(measures), by), by, level)
    known = {column: name for name, column in DATA_ERRORS.items() if column in runs}
    if not known.keys() & set(map(DATA_ERRORS.get, listed(measures))):
        return table
    errors = _summarise(_per_seed(runs, list(known), by).replace({"measure": known}), by, level)
    error = table[[*by, "measure"]].merge(errors, how="left")["mean"].fillna(0)
    margin = np.hypot(table["high"] - table["mean"], stats.norm.ppf((1 + level) / 2) * error)
    return table.assign(low=table["mean"] - margin, high=table["mean"] + margin)


def level_for(count: int) -> float:
    """The level at which so many intervals all hold with 95%, by Bonferroni's inequality."""
    return 1 - 0.05 / max(count, 1)


def level_for_pairs(count: int) -> float:
    """The level at which intervals for every pair of so many things all hold at once."""
    return level_for(math.comb(count, 2))


def paired_differences(
    results: Results,
    baseline: Any,
    measures: str | Sequence[str] = _USUAL,
    by: str = "cell",
    within: str | Sequence[str] = (),
    level: float = 0.95,
) -> pd.DataFrame:
    """Each value of `by` less the `baseline` on the same seeds, with intervals as in `intervals`.

    Seeds that either side lacks are left out.

    Args:
        results: A sweep, or a table with a row for each run and a column `seed`.
        baseline: The value of `by` that the others are compared with.
        measures: Columns of the sweep's summary.
        by: The column whose values are compared.
        within: Columns whose values are kept apart.
        level: The intervals' confidence, between 0 and 1.

    >>> vary = {"curve.k": [1, 2]}
    >>> swept = sim.sweep("three_devices", "runs/k", vary=vary, seeds=2, workers=1)
    >>> analysis.paired_differences(swept, 1, "welfare", by="curve.k")["seeds"].tolist()
    [2]
    """
    within = listed(within)
    values = _per_seed(results, listed(measures), [*within, by])
    is_base = values[by] == baseline
    if not is_base.any():
        raise ValueError(f"{by} is never {baseline!r}; it takes {values[by].unique().tolist()}")
    pairs = values[~is_base].merge(
        values[is_base], on=[*within, "seed", "measure"], suffixes=("", "_base")
    )
    pairs["value"] -= pairs["value_base"]
    return _summarise(pairs, [*within, by], level)


def verdict_of(low: float, high: float, size: float) -> str:
    """A difference is "higher", "lower" or a "tie", by its interval.

    `size` is that of the figures compared. A difference that is only their rounding is a tie.
    """
    least = _ROUNDING * max(size, 1)
    return "higher" if low > least else "lower" if high < -least else "tie"


def require_columns(table: pd.DataFrame, names: Iterable[str]) -> None:
    """Name a missing column, and those that there are."""
    if missing := [name for name in names if name not in table]:
        raise ValueError(f"there is no column {missing[0]!r}; there are {', '.join(table.columns)}")


def listed(names: str | Iterable[str]) -> list[str]:
    """One name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)


def _per_seed(results: Results, measures: list[str], by: list[str]) -> pd.DataFrame:
    table = results.finished if isinstance(results, Sweep) else results
    require_columns(table, [*by, "seed", *measures])
    keys = [*by, "seed"]
    means = table.groupby(keys, sort=False, dropna=False)[measures].mean()
    means.columns = pd.Index(measures, name="measure")
    return means.stack(future_stack=True).rename("value").reset_index().dropna(subset="value")  # pyright: ignore


def _summarise(values: pd.DataFrame, by: list[str], level: float) -> pd.DataFrame:
    groups = values.groupby([*by, "measure"], sort=False, dropna=False)["value"]
    table = groups.agg(mean="mean", seeds="size", error="sem").reset_index()
    margin = t_margin(table.pop("error"), table["seeds"], level)
    return table.assign(low=table["mean"] - margin, high=table["mean"] + margin)
