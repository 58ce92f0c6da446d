"""Running a sweep into its folder."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...analysis.store.folder import Folder
from ...analysis.store.sweeps import Sweep, load_sweep
from ..errors import warn
from ..scenario.loading import ScenarioLike, load_scenario
from ..scenario.merging import dotted
from ..scenario.scenario import Scenario
from .cells import Cell, check_cells, make_cells
from .extending import is_finished, numbered_cells, require_seeds, require_todays_rules, run_name
from .jobs import Job
from .players import player
from .summary import Summary, mixed_versions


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
    """Play every cell with every seed. A run that fails is recorded, and the others go on.

    Args:
        scenario: A preset's name, a TOML file, a run's folder, a dictionary or a `Scenario`.
        out: The folder for the results, which must be new or empty.
        vary: Dotted keys, each with a list of values. It adds to the scenario's `[sweep]`.
        cells: Dictionaries of dotted keys, in the place of the scenario's.
        seeds: How many seeds each cell is played with.
        workers: How many local processes play. By default, one for each core or GPU.
        scheduler: The address of a Dask scheduler, to play on a cluster.
        resume: Whether a stored sweep goes on, also with more rounds, seeds, values or cells.
        progress: Gets how much is done, and of how much.

    >>> vary = {"curve.k": [1, 2]}
    >>> swept = sim.sweep("three_devices", "runs/k", vary=vary, seeds=2, workers=1)
    >>> swept.summary["cell"].tolist()
    ['curve.k=1', 'curve.k=1', 'curve.k=2', 'curve.k=2']
    """
    base = _with_plan(load_scenario(scenario), vary or {}, cells, seeds)
    folder = Folder(Path(out).absolute())
    resuming = resume and folder.holds_run()
    if not resuming:
        folder.require_vacant()
    plan = make_cells(base)

    with ExitStack() as stack:
        scenarios, runs = [cell.scenario for cell in plan], len(plan) * len(_seeds(base))
        play = player(stack, scenarios, runs, folder.path, scheduler, workers)
        starts, confounds = check_cells(plan, here=not scheduler)
        stack.enter_context(folder.locked())
        if resuming:
            numbered = numbered_cells(folder, plan)
            require_seeds(folder, _seeds(base))
        else:
            numbered = [cell.label for cell in plan]
            folder.require_vacant()
        summary = Summary(folder, plan, numbered, confounds)
        inputs, left, total = base.inputs(), [], 0
        for cell, job in _jobs(base, plan, numbered):
            summary.expect(job.name, cell, job.document["seed"])
            inputs, total = inputs | job.inputs, total + 1
            if is_finished(folder.path, job, starts[cell.label].fingerprints):
                summary.take(job.name, "")
            else:
                left.append(replace(job, on_gpu=starts[cell.label].on_gpu))
        if resuming and left:
            require_todays_rules(folder.path, (job for _, job in _jobs(base, plan, numbered)))
        try:
            summary.save("running")
            folder.write_scenario(base.to_toml(), inputs)
            report = progress or (lambda done, total: None)
            report(total - len(left), total)
            for done, (job, error) in enumerate(play(left), total - len(left) + 1):
                summary.take(job.name, error)
                summary.save_now_and_then()
                report(done, total)
        except BaseException:
            with suppress(OSError):  # on a full disk, the first error is the one to report
                summary.save("interrupted")
            raise
        summary.save("finished" if summary.all_finished else "failed")
    for message in summary.warnings:
        warn(f"in some runs, {message}")
    if mixed := mixed_versions(summary.versions):
        warn(mixed)
    return load_sweep(out)


def _seeds(base: Scenario) -> range:
    assert base.sweep
    return range(base.seed, base.seed + base.sweep.seeds)


def _jobs(base: Scenario, plan: list[Cell], numbered: list[str]) -> Iterator[tuple[Cell, Job]]:
    numbers = {label: number for number, label in enumerate(numbered)}
    for cell in plan:
        document, inputs = cell.scenario.document(), cell.scenario.inputs()
        for seed in _seeds(base):
            name = run_name(numbers[cell.label], seed)
            yield cell, Job(name, document | {"seed": seed}, inputs, base.origin, cell.scenario)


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
