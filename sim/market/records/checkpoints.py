"""The state after a round, as a run's folder keeps it: arrays, numbers and text."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from ....analysis.store.folder import RunFolder
from ....analysis.store.runs import Run
from ...engine.population.kinds import Objects
from ...engine.record import AnyRecord, Record
from ...errors import blame
from ...scenario.documents import as_written
from ...scenario.families import FAMILIES
from ...scenario.loading import load_scenario
from ...scenario.merging import merge, nest
from ...scenario.migrations import for_reading
from ...scenario.scenario import Scenario
from .migrations import is_outdated, kept_time, migrated
from .packing import packed

Checkpoint = dict[str, Any]
"""`lifecycle.saved`, with `format`, `warnings`, `interventions` and `played`."""


def played(record: AnyRecord) -> dict[str, Any]:
    """What the audit needs, beside the population, to pose a round's game again."""
    game, each = (
        record.outcome.game,
        {name: _of_server(it) for name, it in record.by_server.items()},
    )
    last = [own.context.last_choices for own in game.by_server.values()]
    return each.get("", {"servers": each}) | {
        "alone": packed(game.truth.curve),
        "holdings": packed(game.truth.holdings),
        "choice": record.outcome.choice,
        "collected": record.outcome.effort.collected,
        "tolerance": dict(vars(record.tolerance)),
        "reported_cost": game.reports.cost,
        "last_choices": np.max(np.array(last), axis=0),
        "last_mode": game.reports.modes.mode,
        "records": record.records,
    }


def played_by_server(played: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The part of `played` that each server has to itself."""
    return played.get("servers") or {"": played}


def _of_server(record: Record) -> dict[str, Any]:
    game = record.outcome.game
    return {
        "together": packed(game.context.expected_accuracy),
        "modes": packed(game.truth.modes),
        "values": packed(game.context.values),
        "last_terms": record.last_terms,
        "models": record.outcome.settlement.models,
        "trained": trained_in(record),
    }


def trained_in(record: Record) -> dict[str, Any]:
    """A round's models, with the `devices` that got theirs as it is. Empty if it made none."""
    outcome, report = record.outcome, record.outcome.measurement.training
    if not (report and report.trained):
        return {}
    gets_it = outcome.received_accuracy == outcome.model_accuracy
    return {**report.trained, "devices": outcome.game.truth.device[gets_it & (outcome.choice >= 0)]}


def for_disk(checkpoint: Checkpoint) -> Checkpoint:
    """Objects that were set from Python become tables, as in a scenario."""
    rest = {key: value for key, value in checkpoint.items() if key != "objects"}
    return rest | {"objects": as_written(checkpoint["objects"])} if checkpoint["objects"] else rest


def files_of(objects: Objects) -> list[tuple[str, bytes]]:
    """The name and content of each plug-in file that these objects need."""
    members = ((key, member) for key, members in objects.items() for member in members)
    return [file for key, member in members for file in FAMILIES[key].sources(member).items()]


def scenario_of(
    run: Run, checkpoint: Checkpoint, overrides: dict[str, Any] | None = None
) -> Scenario:
    """A run's scenario. `overrides` apply only where it has to be read from the folder."""
    if "scenario" in run.held:
        return run.held["scenario"]
    assert run.path
    RunFolder(run.path).require_sound_copies()
    file = run.path / "scenario.toml"
    if not is_outdated(checkpoint):
        return load_scenario(file, overrides)
    with blame(str(file)):
        document = for_reading(run.scenario, run.path, kept_time(checkpoint["played"]))
        document = merge(document, nest(overrides or {}))
    return Scenario.build(document, str(file), run.path.absolute())


def last_checkpoint(run: Run, needed: Collection[str] = FAMILIES) -> Checkpoint:
    """A run's latest checkpoint. Of the objects in it, only the `needed` keys are sure to come."""
    if run.path is None:
        return run.held["checkpoint"]
    return with_objects(
        migrated(RunFolder(run.path).state()), run.path, needed, run.held.get("objects")
    )


def with_objects(
    stored: Checkpoint,
    folder: Path,
    needed: Collection[str] = FAMILIES,
    held: Objects | None = None,
) -> Checkpoint:
    """Undo `for_disk`. Objects that this process still holds need not be made again."""
    return stored | {"objects": held or _parsed(stored.get("objects", {}), needed, folder)}


def _parsed(tables: dict[str, list[Any]], needed: Collection[str], folder: Path) -> Objects:
    with blame(str(folder)):
        return {
            key: [FAMILIES[key].parse(each, folder) for each in tables[key]]
            for key in tables
            if key in needed
        }
