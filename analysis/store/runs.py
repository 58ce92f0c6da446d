"""A run's results as DataFrames."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from .files import FolderError
from .folder import RunFolder, logged_rounds
from .stretches import last_quarter, stretches, turning_points

SCORES = ("accuracy", "expected_accuracy", "model_error")
"""The columns that say how good a server's model is."""
Reader = Callable[[str, Sequence[str] | None, Iterable[int] | None], pd.DataFrame]


@dataclass(frozen=True)
class Run:
    """One run. Its tables are read when first used.

    >>> float(sim.run("three_devices").result()["accuracy"].round(2))
    0.85
    """

    path: Path | None
    """Its folder, if it was saved."""
    scenario: dict[str, Any] = field(repr=False)
    """The scenario that was played, as `scenario.toml` states it."""
    manifest: dict[str, Any] = field(repr=False)
    """Its status, versions, hardware and warnings."""
    _read: Reader = field(repr=False)
    _columns: Sequence[str] | None = field(default=None, repr=False)
    held: dict[str, Any] = field(default_factory=dict, repr=False)
    """What the process that played the run still holds of it: objects that no file could.
    Its contents are not public."""

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """One row per round."""
        return self._read("rounds", None, None)

    @cached_property
    def agents(self) -> pd.DataFrame:
        """One row per device and logged round."""
        return self._read("agents", self._columns, None)

    @cached_property
    def servers(self) -> pd.DataFrame:
        """One row per open server and round, if the scenario has `[servers]`."""
        if "servers" not in self.scenario:
            raise FolderError("this run has one server, whose figures are in rounds")
        return self._read("servers", None, None)

    @cached_property
    def training(self) -> pd.DataFrame:
        """One row per communication round, if the scenario has `training.log_accuracy`."""
        if not self.scenario.get("training", {}).get("log_accuracy"):
            raise FolderError("this run did not set training.log_accuracy = true")
        return self._read("training", None, None)

    def read_agents(
        self, columns: Sequence[str] | None = None, rounds: Iterable[int] | None = None
    ) -> pd.DataFrame:
        """Part of `agents`, without loading the rest. `round` and `device` always come along."""
        return self._read("agents", columns, rounds)

    @cached_property
    def window(self) -> list[int]:
        """The rounds that every result is a mean over: the last quarter of the last stretch.

        A stretch begins at each event, and at each change made from Python. With an event at
        round 16 of 30, the window is rounds 27 to 30.
        """
        return last_quarter(stretches_of(self)[-1])["round"].tolist()

    def result(self) -> pd.Series:
        """The run's result: the mean of each number in `rounds` over the `window`.

        Among `[servers]`, each one's means follow, under names such as `north.accuracy`.
        """
        means = self.rounds.tail(len(self.window)).drop(columns="round").mean(numeric_only=True)
        if "servers" not in self.scenario:
            return means
        each = means_by_server(self, self.window).iterrows()
        return pd.concat([means, *(own.dropna().add_prefix(f"{name}.") for name, own in each)])

    @classmethod
    def in_memory(
        cls, scenario: dict[str, Any], manifest: dict[str, Any], tables: dict[str, pa.Table]
    ) -> "Run":
        """A run that was never saved."""
        return cls(None, scenario, manifest, partial(_from_memory, tables))


def means_by_server(run: Run, rounds: Sequence[int]) -> pd.DataFrame:
    """Each server's means over some rounds.

    An accuracy is over those in which it got any data, if there are any. A round with no model
    says nothing of how good its models are.
    """
    rows = run.servers[run.servers["round"].isin(rounds)].drop(columns="round")
    means = rows.groupby("server", sort=False).mean(numeric_only=True)
    scores = [name for name in SCORES if name in rows]
    means.update(rows[rows["total_claimed"] > 0].groupby("server")[scores].mean())
    return means


def stretches_of(run: Run) -> list[pd.DataFrame]:
    """The rows of `rounds`, cut at each event and at each change made from Python."""
    return stretches(run.rounds, turning_points(run.scenario, run.manifest))


def load_run(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    rounds: Iterable[int] | None = None,
) -> Run:
    """Open a run's folder as it is now, finished or not. No code in it is run.

    Args:
        path: The folder.
        columns: The columns of `agents` to read, beside `round` and `device`. By default all.
        rounds: The rounds to read. By default all. Reading one that is lost is a `FolderError`.

    >>> result = sim.run("three_devices", "runs/three")
    >>> list(analysis.load_run("runs/three", columns=["payment"]).agents)
    ['round', 'device', 'payment']
    """
    folder = RunFolder(Path(path).absolute())
    manifest = folder.manifest("run")
    outline = folder.outline()
    scenario = folder.scenario_as_played(outline)
    # The checkpoint is never ahead of the tables, so it shows when their end is lost.
    last = max(outline.get("round", 0), folder.tables["rounds"].last_round())
    finished = set(range(1, last + 1))
    read = partial(_from_folder, folder, scenario, _among(finished, rounds))
    read("agents", columns, ())  # a wrong column fails here, not at first use
    return Run(Path(path), scenario, manifest, read, columns)


def _from_memory(
    tables: dict[str, pa.Table],
    name: str,
    columns: Sequence[str] | None,
    rounds: Iterable[int] | None,
) -> pd.DataFrame:
    frame = tables[name].select(_chosen(columns, tables[name].column_names)).to_pandas()
    return frame if rounds is None else frame[frame["round"].isin(rounds)].reset_index(drop=True)


def _from_folder(
    folder: RunFolder,
    scenario: dict[str, Any],
    wanted: set[int],
    name: str,
    columns: Sequence[str] | None,
    rounds: Iterable[int] | None,
) -> pd.DataFrame:
    table, chosen = folder.tables[name], _among(wanted, rounds)
    required = chosen
    if name != "rounds":
        played = folder.tables["rounds"].read(chosen, chosen, ["round", "total_claimed"])
        claims = {row["round"]: row["total_claimed"] for row in played.to_pylist()}
        required = logged_rounds(name, scenario, claims)
    return table.read(chosen, required, _chosen(columns, table.schema().names)).to_pandas()


def _among(known: set[int], rounds: Iterable[int] | None) -> set[int]:
    return known if rounds is None else known.intersection(rounds)


def _chosen(columns: Sequence[str] | None, present: list[str]) -> list[str]:
    if columns is None:
        return present
    columns = [columns] if isinstance(columns, str) else columns
    if missing := [name for name in columns if name not in present]:
        raise FolderError(f"agents has no column {missing[0]!r}; it has {', '.join(present)}")
    return list(dict.fromkeys(["round", "device", *columns]))
