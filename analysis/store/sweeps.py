"""A sweep's results."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import pandas as pd

from .files import DamageError, FolderError
from .folder import Folder, is_sealed
from .frames import read_table
from .runs import Run, load_run

Options = ParamSpec("Options")


@dataclass(frozen=True)
class Sweep:
    """Many runs, by cell and seed.

    >>> vary = {"curve.k": [1, 2]}
    >>> swept = sim.sweep("three_devices", "runs/k", vary=vary, seeds=2, workers=1)
    >>> len(swept.finished), swept.keys
    (4, ['curve.k'])
    """

    path: Path
    keys: list[str]
    """The varied keys."""
    summary: pd.DataFrame = field(repr=False)
    """One row per run: its cell, keys, seed and status, and its result."""
    scenario: dict[str, Any] = field(repr=False)
    warnings: Sequence[str] = field(default=(), repr=False)
    """The warnings about the sweep as a whole. Each run's own are in its manifest."""

    @property
    def finished(self) -> pd.DataFrame:
        """The rows of `summary` that have a result."""
        return self.summary.loc[self.summary["status"] == "finished"]

    @cached_property
    def rounds(self) -> pd.DataFrame:
        """The `rounds` tables of all finished runs, with their cell, keys and seed."""
        return self.collect(lambda run: run.rounds)

    @cached_property
    def first_runs(self) -> list[Run]:
        """The first finished run of each cell."""
        rows = self.finished.drop_duplicates("cell").to_dict("records")
        return [self._open(row) for row in rows]

    def runs(self) -> Iterator[tuple[dict[str, Any], Run]]:
        """Each finished run, after its cell, keys and seed."""
        for row in self.finished.to_dict("records"):
            yield {key: row[key] for key in ("cell", *self.keys, "seed")}, self._open(row)

    def collect(self, question: Callable[[Run], pd.DataFrame]) -> pd.DataFrame:
        """One table from each finished run, stacked under its cell, keys and seed."""
        parts = []
        for labels, run in self.runs():
            answer = question(run)
            own = {key: value for key, value in labels.items() if key not in answer}
            parts.append(pd.concat([pd.DataFrame(own, index=answer.index), answer], axis=1))
        if not parts:
            raise FolderError(f"{self.path} has no finished run")
        return pd.concat(parts, ignore_index=True)

    def _open(self, row: Mapping[Any, Any]) -> Run:
        path = self.path / Path(row["run"]).name
        if not Folder(path).holds_run():
            raise DamageError(f"{path} is missing")
        # A run may have been extended by itself since. The sweep holds what its summary does.
        rounds = range(1, int(row["window_end"]) + 1) if "window_end" in row else None
        return load_run(path, rounds=rounds)


def load_sweep(path: str | os.PathLike[str]) -> Sweep:
    """Open a sweep's folder, finished or not.

    Args:
        path: The folder.

    >>> vary = {"curve.k": [1, 2]}
    >>> swept = sim.sweep("three_devices", "runs/k", vary=vary, seeds=2, workers=1)
    >>> len(analysis.load_sweep("runs/k").summary)
    4
    """
    folder = Folder(Path(path).absolute())
    manifest, scenario = folder.manifest("sweep"), folder.scenario()
    summary = read_table(folder.path / "summary.parquet", is_sealed(manifest))
    return Sweep(folder.path, manifest["keys"], summary, scenario, manifest.get("warnings", ()))


def per_run(
    question: Callable[Concatenate[Run, Options], pd.DataFrame],
) -> Callable[Concatenate[Run | Sweep, Options], pd.DataFrame]:
    """Let a question about a run be put to a sweep as well."""

    @wraps(question)
    def ask(results: Run | Sweep, /, *args: Options.args, **kwargs: Options.kwargs) -> pd.DataFrame:
        if isinstance(results, Sweep):
            return results.collect(lambda run: question(run, *args, **kwargs))
        if not isinstance(results, Run):
            raise TypeError(
                "this takes a run or a sweep; open a folder with load_run or load_sweep"
            )
        return question(results, *args, **kwargs)

    return ask
