"""A tournament's results."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from .files import FolderError
from .folder import Folder, has_ended, is_sealed
from .frames import read_table

ALL_WORLDS = "all worlds"
"""The `world` of the rows that are means over the worlds."""
FILES = {name: f"{name}.parquet" for name in ("pairs", "entries", "runs")}
FILES["table"] = "league.parquet"


@dataclass(frozen=True)
class League:
    """How some mechanisms compare. docs/reference/tournament.md lists the columns.

    >>> only = {"worlds": ["three_devices"], "only": True, "only_worlds": True}
    >>> few = {"seeds": 1, "fresh_seeds": 2, "workers": 1}
    >>> league = sim.tournament(["local", "equal_share"], "runs/league", **only, **few)
    >>> league.table["entrant"].iloc[0]
    'equal_share'
    """

    path: Path
    manifest: dict[str, Any] = field(repr=False)
    table: pd.DataFrame = field(repr=False)
    """One row per world and entrant, from the best: its places, ties and means."""
    pairs: pd.DataFrame = field(repr=False)
    """Each entrant less each rival on the same seeds, by world and measure."""
    entries: pd.DataFrame = field(repr=False)
    """How each entrant was tuned in each world, or why it was left out."""
    runs: pd.DataFrame = field(repr=False)
    """One row per run that was scored."""

    @property
    def goal(self) -> str:
        """The column that entrants were tuned for, and are ranked by."""
        return self.manifest["rules"]["maximise"]

    @property
    def warnings(self) -> list[str]:
        """What to know before quoting it."""
        return self.manifest["warnings"]


def load_league(path: str | os.PathLike[str]) -> League:
    """Open a tournament's folder, as it was when the tournament last came to its end.

    Args:
        path: The folder.

    >>> only = {"worlds": ["three_devices"], "only": True, "only_worlds": True}
    >>> few = {"seeds": 1, "fresh_seeds": 2, "workers": 1}
    >>> league = sim.tournament(["local", "equal_share"], "runs/league", **only, **few)
    >>> analysis.load_league("runs/league").table.equals(league.table)
    True
    """
    folder = Folder(Path(path).absolute())
    manifest = folder.manifest("tournament")
    if not (has_ended(manifest) or (folder.path / FILES["table"]).exists()):
        raise FolderError(f"{folder.path} has no league yet; resume its tournament")
    tables = {
        name: read_table(folder.path / file, is_sealed(manifest)) for name, file in FILES.items()
    }
    return League(folder.path, manifest, **tables)
