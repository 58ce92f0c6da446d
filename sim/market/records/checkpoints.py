"""The state after a round, as a run's folder keeps it: arrays, numbers and text."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from ....agents.beliefs.convergence import ConvergenceRate
from ....agents.beliefs.expectation import FittedBelief, as_expectation
from ....agents.beliefs.warm_start import WarmStart
from ....agents.beliefs.with_modes import WithModes
from ....agents.beliefs.with_time import WithTime
from ....agents.devices.curves import CURVES, Curve, WarmStartCurve
from ....agents.devices.modes import Modes, ModeTable
from ....agents.devices.profiles import Profiles
from ....analysis.store.folder import RunFolder
from ....analysis.store.runs import Run
from ...engine.population.kinds import Objects
from ...engine.record import Outcome
from ...errors import blame
from ...scenario.documents import as_written
from ...scenario.families import FAMILIES
from ...scenario.loading import load_scenario
from ...scenario.scenario import Scenario
from .migrations import migrated

Checkpoint = dict[str, Any]
"""`World.state()`, with `round`, `last_terms`, `warnings`, `interventions` and `played`."""


def played(outcome: Outcome) -> dict[str, Any]:
    """What the audit needs, beside the population, to pose a round's game again."""
    game = outcome.game
    return {
        "alone": _curve_table(game.truth.curve),
        "together": _belief_table(game.context.expected_accuracy),
        "holdings": dict(vars(game.truth.holdings)) if game.truth.holdings else {},
        "strategy": outcome.standing["strategy"].indices.to_numpy(),
        "choice": outcome.choice,
        "collected": outcome.collected,
        "tolerance": dict(vars(outcome.tolerance)),
        "reported_cost": game.reports.cost,
        "last_terms": outcome.last_terms,
        "last_choices": game.context.last_choices,
        "records": outcome.records,
        "modes": _modes_table(game.truth.modes) if game.truth.modes else {},
        "last_mode": game.reports.modes.mode if game.reports.modes else 0,
        "values": dict(vars(game.context.values)) if game.context.values else {},
    }


def modes_from(table: dict[str, Any]) -> Modes:
    """`modes` in `played`."""
    return replace(Modes(**table), table=ModeTable(**table["table"]))


def _modes_table(modes: Modes) -> dict[str, Any]:
    arrays = {name: getattr(modes, name) for name in Modes.__dataclass_fields__}
    return arrays | {"table": dict(vars(modes.table))}


def curve_from(table: dict[str, Any]) -> Curve:
    """One of the curves in `played`."""
    if "plateau" in table:
        return WarmStartCurve(curve_from(table["plateau"]), table["kept"], table["pace"])
    return CURVES[table["form"]](**table["parameters"])


def belief_from(table: dict[str, Any], scenario: Scenario, everyone: Profiles) -> Any:
    """`together` in `played`, as `Context.expected_accuracy`."""
    if "plateau" in table:
        plateau = as_expectation(belief_from(table["plateau"], scenario, everyone))
        return WarmStart(**table | {"plateau": plateau, "pace": ConvergenceRate(**table["pace"])})
    if "punctual" in table:
        punctual = as_expectation(belief_from(table["punctual"], scenario, everyone))
        return WithTime(punctual, table["cohort"], table["tries"])
    if "plain" in table:
        plain = as_expectation(belief_from(table["plain"], scenario, everyone))
        return WithModes(plain, table["guessing"], table["continues"])
    if "form" in table:
        return curve_from(table)
    assert scenario.training
    return FittedBelief(scenario.training.beliefs, table["fitted"], table["ceiling"], everyone)


def for_disk(checkpoint: Checkpoint) -> Checkpoint:
    """Objects that were set from Python become tables, as in a scenario."""
    rest = {key: value for key, value in checkpoint.items() if key != "objects"}
    return rest | {"objects": as_written(checkpoint["objects"])} if checkpoint["objects"] else rest


def files_of(objects: Objects) -> list[tuple[str, bytes]]:
    """The name and content of each plug-in file that these objects need."""
    members = ((key, member) for key, members in objects.items() for member in members)
    return [file for key, member in members for file in FAMILIES[key].sources(member).items()]


def scenario_of(run: Run, overrides: dict[str, Any] | None = None) -> Scenario:
    """A run's scenario. `overrides` apply only where it has to be read from the folder."""
    if "scenario" in run.held:
        return run.held["scenario"]
    assert run.path
    RunFolder(run.path).require_sound_copies()
    return load_scenario(run.path / "scenario.toml", overrides)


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


def _belief_table(belief: Any) -> dict[str, Any]:
    if isinstance(belief, WarmStart):
        parts = {"plateau": _belief_table(belief.plateau), "pace": dict(vars(belief.pace))}
        return vars(belief) | parts
    if isinstance(belief, WithTime):
        return vars(belief) | {"punctual": _belief_table(belief.punctual)}
    if isinstance(belief, WithModes):
        return vars(belief) | {"plain": _belief_table(belief.plain)}
    if isinstance(belief, FittedBelief):
        return {"fitted": dict(belief.fitted), "ceiling": belief.ceiling}
    return _curve_table(as_expectation(belief).curve)


def _curve_table(curve: Any) -> dict[str, Any]:
    if isinstance(curve, WarmStartCurve):
        return vars(curve) | {"plateau": _curve_table(curve.plateau)}
    forms = {kind: form for form, kind in CURVES.items()}
    return {"form": forms[type(curve)], "parameters": dict(vars(curve))}
