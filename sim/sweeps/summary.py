"""A sweep's summary and manifest, kept up with its runs."""

import time
from typing import Any

import pandas as pd

from ...analysis.metrics.measures import has_collapsed
from ...analysis.store.files import FolderError, whole_file
from ...analysis.store.folder import Folder
from ...analysis.store.runs import load_run
from .cells import Cell

_SECONDS_BETWEEN_SAVES = 5


class Summary:
    """One row for each run, in the order in which they were planned."""

    def __init__(self, folder: Folder, cells: list[Cell], numbered: list[str]) -> None:
        """`numbered` has each cell's label at the number in its folders' names."""
        self._folder, self._numbered, self._saved = folder, numbered, 0.0
        self._keys = list(dict.fromkeys(key for cell in cells for key in cell.keys))
        self._rows: dict[str, dict[str, Any]] = {}
        self.warnings: dict[str, None] = {}
        self._versions: dict[str, set[str]] = {}

    @property
    def all_finished(self) -> bool:
        """Whether every run has its result."""
        return all(row["status"] == "finished" for row in self._rows.values())

    def mixed_versions(self) -> str | None:
        """A warning, if the finished runs were not all played with the same packages."""
        mixed = [
            f"{name} {' and '.join(sorted(found))}"
            for name, found in self._versions.items()
            if len(found) > 1
        ]
        if not mixed:
            return None
        return (
            f"the runs were played with different versions ({'; '.join(mixed)}), so they can "
            "differ for that reason alone; play the sweep into another folder to be sure"
        )

    def expect(self, name: str, cell: Cell, seed: int) -> None:
        """Add a run that is still to be played, by its folder's name."""
        pending = {"seed": seed, "status": "pending", "error": "", "run": name}
        self._rows[name] = {"cell": cell.label} | cell.keys | pending

    def take(self, name: str, error: str) -> None:
        """Enter a run that has ended: its error, or else its result."""
        try:
            self._rows[name] |= (
                {"status": "failed", "error": error} if error else self._result(name)
            )
        except FolderError as damage:
            self._rows[name] |= {"status": "failed", "error": str(damage)}

    def save_now_and_then(self) -> None:
        """Save, unless that was done moments ago."""
        if time.monotonic() > self._saved + _SECONDS_BETWEEN_SAVES:
            self.save("running")

    def save(self, status: str) -> None:
        """Write both files."""
        entries = {"kind": "sweep", "status": status, "keys": self._keys, "cells": self._numbered}
        self._folder.write_manifest(entries)
        frame = pd.DataFrame(list(self._rows.values()))
        frame = frame[list(dict.fromkeys(["cell", *self._keys, *frame.columns]))]
        for key in self._keys:
            if frame[key].dtype == object:  # Parquet cannot mix numbers and text in a column
                frame[key] = frame[key].map(str, na_action="ignore")
        with whole_file(self._folder.path / "summary.parquet") as file:
            frame.to_parquet(file, index=False)
        self._saved = time.monotonic()

    def _result(self, name: str) -> dict[str, Any]:
        run = load_run(self._folder.path / name)
        self.warnings |= dict.fromkeys(run.manifest["warnings"])
        for package, version in run.manifest["versions"].items():
            self._versions.setdefault(package, set()).add(version)
        return {
            "status": "finished",
            **run.result(),
            "collapsed": float(has_collapsed(run)),
            "window_start": run.window[0],
            "window_end": run.window[-1],
        }
