"""Running a sweep into its folder."""

import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ...analysis.store.folder import Folder, whole_file
from ...analysis.store.runs import load_run
from ...analysis.store.sweeps import Sweep, load_sweep
from ..errors import MarketWarning
from ..market.saving import require_same
from ..scenario.documents import python_objects
from ..scenario.loading import ScenarioLike, load_scenario
from ..scenario.plugins import is_placeholder
from ..scenario.scenario import Scenario
from . import cluster, processes
from .cells import Cell, check_cells, dotted, make_cells
from .jobs import Job

_SECONDS_BETWEEN_SUMMARIES = 5
Player = Callable[[list[Job], Path], Iterator[tuple[Job, str]]]
"""From jobs and the folder for shared calibrations to each job and its error, as they finish."""


def sweep(
    scenario: ScenarioLike,
    out: str | os.PathLike[str],
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    cells: Sequence[Mapping[str, Any]] | None = None,
    seeds: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Sweep:
    """Play every cell with every seed, into the folder `out`.

    `vary` maps dotted keys to their values, and adds to the scenario's `[sweep]` table. `cells` and
    `seeds` replace that table's. A run that fails is recorded in the summary, and the others go on.
    `progress` gets the number of runs that are done, and of all.
    """
    base = _with_plan(load_scenario(scenario), vary or {}, cells, seeds)
    assert base.sweep
    if workers is not None and (workers < 1 or scheduler):
        raise ValueError("workers must be at least 1, and cannot be combined with a scheduler")
    folder = Folder(Path(out).absolute())
    resuming = resume and folder.holds_run()
    if not resuming:
        folder.require_vacant()
    plan = make_cells(base)
    rows, jobs, inputs = {}, [], base.inputs()
    for number, cell in enumerate(plan):
        document, own = cell.scenario.document(), cell.scenario.inputs()
        inputs |= own
        for seed in range(base.seed, base.seed + base.sweep.seeds):
            path = folder.path / f"cell-{number:03}-seed-{seed}"
            jobs.append(Job(path, document | {"seed": seed}, own, base.origin, cell.scenario))
            pending = {"seed": seed, "status": "pending", "error": "", "run": path.name}
            rows[path] = {"cell": cell.label} | cell.keys | pending
    portable = all(_portable(cell) for cell in plan)
    if not portable and (scheduler or (workers or 1) > 1):
        raise ValueError(
            "the scenario holds objects that only this process has; put them in a file and name "
            "them by import path, or use workers=1"
        )

    with ExitStack() as stack:
        play = _player(stack, jobs, scheduler, workers if portable else 1)
        check_cells(plan, here=not scheduler)
        stack.enter_context(folder.locked())
        if resuming:
            folder.manifest("sweep")
            require_same(base, folder, inputs)
        else:
            folder.require_vacant()
        summary = _Summary(
            folder, rows, list(dict.fromkeys(key for cell in plan for key in cell.keys))
        )
        try:
            summary.save("running")
            folder.write_scenario(base.to_toml(), inputs)
            left = [job for job in jobs if summary.read(job.path, "") != "finished"]
            finishing = play(left, folder.path / ".calibration")
            report = progress or (lambda done, total: None)
            report(len(jobs) - len(left), len(jobs))
            for done, (job, error) in enumerate(finishing, 1):
                summary.read(job.path, error)
                summary.save_now_and_then()
                report(len(jobs) - len(left) + done, len(jobs))
        except BaseException:
            with suppress(OSError):  # on a full disk, the first error is the one to report
                summary.save("interrupted")
            raise
        all_finished = all(row["status"] == "finished" for row in rows.values())
        summary.save("finished" if all_finished else "failed")
    for message in summary.warnings:
        warnings.warn(f"in some runs, {message}", MarketWarning, stacklevel=2)
    return load_sweep(out)


class _Summary:
    """The sweep's summary and manifest."""

    def __init__(self, folder: Folder, rows: dict[Path, dict[str, Any]], keys: list[str]) -> None:
        self._folder, self._rows, self._keys, self._saved = folder, rows, keys, 0.0
        self.warnings: dict[str, None] = {}

    def read(self, path: Path, error: str) -> str:
        """Take in a run's result, if it has one. Returns its status."""
        row = self._rows[path]
        if error:
            row |= {"status": "failed", "error": error}
        elif Folder(path).holds_run() and Folder(path).manifest()["status"] == "finished":
            run = load_run(path)
            row |= {"status": "finished", **run.result()}
            self.warnings |= dict.fromkeys(run.manifest["warnings"])
        return row["status"]

    def save_now_and_then(self) -> None:
        if time.monotonic() > self._saved + _SECONDS_BETWEEN_SUMMARIES:
            self.save("running")

    def save(self, status: str) -> None:
        self._folder.write_manifest({"kind": "sweep", "status": status, "keys": self._keys})
        frame = pd.DataFrame(list(self._rows.values()))
        frame = frame[list(dict.fromkeys(["cell", *self._keys, *frame.columns]))]
        for key in self._keys:
            if frame[key].dtype == object:  # Parquet cannot mix numbers and text in a column
                frame[key] = frame[key].map(str, na_action="ignore")
        with whole_file(self._folder.path / "summary.parquet") as file:
            frame.to_parquet(file, index=False)
        self._saved = time.monotonic()


def _with_plan(
    scenario: Scenario, vary: Mapping[str, Any], cells: Any, seeds: int | None
) -> Scenario:
    plan = dict(vars(scenario.sweep)) if scenario.sweep else {"vary": {}}
    listed = {
        k: list(v) if isinstance(v, Iterable) and not isinstance(v, str) else v
        for k, v in dotted(vary)
    }
    plan["vary"] = dict(dotted(plan["vary"])) | listed
    plan |= {key: value for key, value in (("cells", cells), ("seeds", seeds)) if value is not None}
    return load_scenario(load_scenario(scenario, {"sweep": "none"}), {"sweep": plan})


def _portable(cell: Cell) -> bool:
    """Whether another process can rebuild the cell from its document."""
    objects = python_objects(cell.scenario.document())
    workers_import_the_script = hasattr(sys.modules["__main__"], "__file__")
    return not any(map(is_placeholder, objects)) if workers_import_the_script else not objects


def _player(
    stack: ExitStack, jobs: list[Job], scheduler: str | None, workers: int | None
) -> Player:
    """The way to play these jobs. `stack` ends its processes or its connection."""
    if scheduler:
        client = stack.enter_context(cluster.connect(scheduler))
        return lambda left, cache: cluster.play_on_cluster(_packed(left), client)
    trainings = [job.document["training"] for job in jobs if "training" in job.document]
    gpus = processes.visible_gpus() if any(each["hardware"] != "cpu" for each in trainings) else []
    workers = min(workers or len(gpus) or processes.cores(), len(jobs))
    if workers == 1:
        return _here
    pool = processes.Workers(processes.environments(workers, gpus), bool(trainings))
    stack.callback(pool.close)
    return lambda left, cache: pool.play(_packed(left), cache)


def _packed(jobs: list[Job]) -> list[Job]:
    return [replace(job, scenario=None) for job in jobs]


def _here(jobs: list[Job], cache: Path) -> Iterator[tuple[Job, str]]:
    for job in jobs:
        yield job, job.play(cache)
