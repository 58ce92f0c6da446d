"""Choosing where runs are played: in this process, in local ones, or on a cluster."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..limits import MOST_WORKERS_ON_WINDOWS
from ..scenario.documents import python_objects
from ..scenario.plugins import is_placeholder
from ..scenario.scenario import Scenario
from . import cluster, processes
from .jobs import Job

Player = Callable[[list[Job]], Iterator[tuple[Job, str]]]
"""From jobs to each job and its error, as they finish. It may be called again and again."""


def player(
    stack: ExitStack,
    scenarios: Sequence[Scenario],
    at_once: int,
    home: Path,
    scheduler: str | None,
    workers: int | None,
) -> Player:
    """The way to play such scenarios, `at_once` at most. `stack` ends what it starts."""
    if workers is not None and (workers < 1 or scheduler):
        raise ValueError("workers must be at least 1, and cannot be combined with a scheduler")
    if not all(map(_portable, scenarios)):
        if scheduler or (workers or 1) > 1:
            raise ValueError(
                "the scenario holds objects that only this process has; put them in a file and "
                "name them by import path, or use workers=1"
            )
        workers = 1
    if scheduler:
        remote = cluster.Cluster(stack.enter_context(cluster.connect(scheduler)), home)
        return lambda left: remote.play(packed(left))
    # Calibrations are shared within one call, since code and files may change before the next.
    cache = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fedmarket-")))
    trainings = [each.training for each in scenarios if each.training]
    gpus = processes.visible_gpus() if any(each.hardware != "cpu" for each in trainings) else []
    may_use_cores = len(trainings) < len(scenarios) or any(
        each.hardware != "cuda" for each in trainings
    )
    usual = max(len(gpus), processes.cores() if may_use_cores else 1)
    most = MOST_WORKERS_ON_WINDOWS if sys.platform == "win32" else at_once
    if min(workers or 0, at_once) > most:
        raise ValueError(f"workers must be at most {most} on Windows, which waits for no more")
    count = min(workers or usual, at_once, most)
    if count == 1:
        return lambda left: ((job, job.play(home, cache)) for job in left)
    pool = processes.Workers(
        processes.environments(count, gpus, shared=bool(workers)), bool(trainings)
    )
    stack.callback(pool.close)
    return lambda left: pool.play(packed(left), home, cache)


def packed(jobs: list[Job]) -> list[Job]:
    """The jobs as they travel."""
    return [replace(job, scenario=None) for job in jobs]


def _portable(scenario: Scenario) -> bool:
    """Whether another process can rebuild it from its document."""
    objects = python_objects(scenario.document())
    workers_import_the_script = hasattr(sys.modules["__main__"], "__file__")
    return not any(map(is_placeholder, objects)) if workers_import_the_script else not objects
