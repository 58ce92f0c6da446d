"""A consortium's results."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from .files import FolderError
from .folder import Folder
from .frames import read_table

FILES = {name: f"{name}.parquet" for name in ("owners", "coalitions", "splits", "scores")}


@dataclass(frozen=True)
class Consortium:
    """Who should join, and for what pay. docs/reference/consortium.md lists the columns.

    >>> x = np.random.default_rng(0).normal(size=(420, 10))
    >>> data = {"large": (x[:400], x[:400].sum(1) > 0), "small": (x[400:], x[400:].sum(1) > 0)}
    >>> sim.consortium(data).coalitions["members"].tolist()
    ['large', 'small', 'large + small']
    """

    path: Path | None
    manifest: dict[str, Any] = field(repr=False)
    owners: pd.DataFrame = field(repr=False)
    """One row per owner: its scores, its value, its federation and its payment."""
    coalitions: pd.DataFrame = field(repr=False)
    """One row per coalition that every seed trained: its worth, and its gain from leaving."""
    splits: pd.DataFrame = field(repr=False)
    """The splits into federations that were weighed, from the best down."""
    scores: pd.DataFrame = field(repr=False)
    """One row per seed, coalition and member. All else follows from these."""

    @property
    def warnings(self) -> list[str]:
        """What to know before quoting it."""
        return self.manifest["warnings"]


def load_consortium(path: str | os.PathLike[str]) -> Consortium:
    """Open a consortium's folder.

    Args:
        path: The folder.

    >>> x = np.random.default_rng(0).normal(size=(420, 10))
    >>> data = {"large": (x[:400], x[:400].sum(1) > 0), "small": (x[400:], x[400:].sum(1) > 0)}
    >>> found = sim.consortium(data, "runs/who")
    >>> analysis.load_consortium("runs/who").owners.equals(found.owners)
    True
    """
    folder = Folder(Path(path).absolute())
    manifest = folder.manifest("consortium")
    if manifest["status"] != "finished":
        raise FolderError(f"{folder.path} has no answer yet; repeat its command with --resume")
    tables = {name: read_table(folder.path / file, sealed=True) for name, file in FILES.items()}
    return Consortium(folder.path, manifest, **tables)
