"""A market's figures in each stretch between two changes of its rules."""

import pandas as pd

from ..store.runs import Run, stretches_of
from ..store.stretches import last_quarter
from ..store.sweeps import per_run


@per_run
def by_stretch(run: Run) -> pd.DataFrame:
    """One row per stretch: its `first` and `last` round, its `mechanism`, and the means of `rounds`
    over its last quarter. A stretch begins at each event, and at each change made from Python.

    Args:
        run: A run, or a sweep, whose runs' answers are stacked.

    >>> analysis.by_stretch(sim.run("spot_checks"))[["first", "last"]].to_numpy().tolist()
    [[1, 5], [6, 10]]
    """
    return pd.DataFrame(
        {"first": rows["round"].iloc[0], "last": rows["round"].iloc[-1]}
        | {"mechanism": rows["mechanism"].iloc[0]}
        | last_quarter(rows).drop(columns="round").mean(numeric_only=True).to_dict()
        for rows in stretches_of(run)
        if len(rows)
    )
