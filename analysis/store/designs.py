"""A search's results."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from .folder import Folder, has_ended, is_sealed
from .frames import read_table

BEST_COLUMNS = ("measure", "mean", "seeds", "low", "high")
"""The columns of `Design.best` that follow the trial and its keys."""


@dataclass(frozen=True)
class Design:
    """What `design` tried, and what it found.

    >>> over, few = {"curve.k": [1, 2]}, {"seeds": 1, "fresh_seeds": 2, "workers": 1}
    >>> found = sim.design("three_devices", "runs/k", over=over, maximise="welfare", **few)
    >>> found.keys, len(found.trials)
    (['curve.k'], 2)
    """

    path: Path
    manifest: dict[str, Any] = field(repr=False)
    scenario: dict[str, Any] = field(repr=False)
    best: pd.DataFrame = field(repr=False)
    """The figures to report: for each winning `trial` and `measure`, the `mean` over the fresh
    seeds, from `low` to `high`. The trial of `best.toml` comes first. Empty until the end."""
    trials: pd.DataFrame = field(repr=False)
    """One row per trial: its keys, and its means over the seeds that the search went by."""
    runs: pd.DataFrame = field(repr=False)
    """One row per run that has ended. `fresh` marks those that `best` comes from."""

    @property
    def keys(self) -> list[str]:
        """The dotted keys that were searched."""
        return list(self.manifest["question"]["over"])

    @property
    def warnings(self) -> list[str]:
        """What to know before quoting it."""
        return self.manifest["warnings"]


def load_design(path: str | os.PathLike[str]) -> Design:
    """Open a search's folder, finished or not.

    Args:
        path: The folder.

    >>> over, few = {"curve.k": [1, 2]}, {"seeds": 1, "fresh_seeds": 2, "workers": 1}
    >>> found = sim.design("three_devices", "runs/k", over=over, maximise="welfare", **few)
    >>> analysis.load_design("runs/k").keys
    ['curve.k']
    """
    folder = Folder(Path(path).absolute())
    manifest = folder.manifest("search")
    sealed = is_sealed(manifest)
    trials, runs = (read_table(folder.path / f"{it}.parquet", sealed) for it in ("trials", "runs"))
    if has_ended(manifest):
        best = read_table(folder.path / "best.parquet", sealed)
    else:
        best = pd.DataFrame(columns=["trial", *manifest["question"]["over"], *BEST_COLUMNS])
    return Design(folder.path, manifest, folder.scenario(), best, trials, runs)
