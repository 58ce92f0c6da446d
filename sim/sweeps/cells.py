"""A sweep's cells, each checked before any is played."""

import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..engine.components import result_columns
from ..engine.lifecycle import check_start
from ..environments.fingerprints import Fingerprints
from ..errors import ScenarioError, blame, warn
from ..limits import MOST_SWEEP_RUNS
from ..scenario.documents import as_written
from ..scenario.loading import load_scenario
from ..scenario.merging import dotted
from ..scenario.plugins import is_placeholder
from ..scenario.scenario import Scenario
from .confounds import moved_costs, moved_scores, moved_shares, overridden, picked_anyway


@dataclass(frozen=True)
class Cell:
    """One combination of settings."""

    label: str
    keys: dict[str, Any]
    """The varied keys, with values that a table can hold."""
    scenario: Scenario


def make_cells(scenario: Scenario) -> list[Cell]:
    """Each listed cell with each point of the grid."""
    plan = scenario.sweep
    assert plan
    grid = dict(dotted(plan.vary))
    for key, values in grid.items():
        if not isinstance(values, list | tuple) or not values:
            raise ScenarioError(f"{scenario.origin}: sweep.vary.{key} must be a list of values")
    runs = math.prod(map(len, grid.values())) * max(len(plan.cells), 1) * plan.seeds
    if runs > MOST_SWEEP_RUNS:
        raise ScenarioError(f"the sweep has {runs:,} runs; the limit is {MOST_SWEEP_RUNS:,}")

    cells: dict[str, Cell] = {}
    shown = {key: labels_of(key, values) for key, values in grid.items()}
    points = itertools.product(*(range(len(values)) for values in grid.values()))
    for listed, point in itertools.product(plan.cells or [{}], points):
        own, places = dict(dotted(listed)), dict(zip(grid, point, strict=True))
        varied = {key: grid[key][place] for key, place in places.items()}
        name, changes = own.pop("name", None), own | varied
        keys = {key: _shown(key, value) for key, value in own.items()}
        keys |= {key: shown[key][place] for key, place in places.items()}
        parts = [f"{key}={value}" for key, value in keys.items() if name is None or key in varied]
        label = ", ".join(parts if name is None else [str(name), *parts]) or "base"
        with blame(f"the cell {label}"):
            if "seed" in changes:
                raise ValueError("seed cannot be varied; give the number of seeds instead")
            if label in cells or own.keys() & varied.keys():
                raise ValueError("is listed twice, or sets a key that is also varied")
            cells[label] = Cell(label, keys, load_scenario(scenario, changes | {"sweep": "none"}))
    return list(cells.values())


class Start(NamedTuple):
    """What a cell trains on, where, and which numbers its result will have."""

    fingerprints: Fingerprints
    on_gpu: bool
    columns: list[str]


def check_cells(
    cells: list[Cell], here: bool, noun: str = "cell"
) -> tuple[dict[str, Start], list[str]]:
    """Refuse a cell that could not start, and warn of keys that do not vary as they seem to.

    Unless the cells are played `here`, this machine's lack of a GPU is no fault. Returns how each
    cell starts, by its label, and the warnings that compare cells.
    """
    starts, shares, cautions = {}, {}, []
    for cell in cells:
        scenario = cell.scenario
        with blame(f"the {noun} {cell.label}: {scenario.origin}"):
            population, source = check_start(checkable(scenario, here))
            columns = result_columns(scenario, population)
        starts[cell.label] = Start(source.fingerprints, source.hardware != "cpu", columns)
        cautions += source.cautions
        for name, group in scenario.devices.items():
            is_dealt = scenario.training and not scenario.has_owners
            if is_dealt and group.value(scenario.share_key) is None:
                own = population[scenario.share_key][population.rows_of(name)]
                shares.setdefault(name, set()).update(own[:1].tolist())
    scenarios = [cell.scenario for cell in cells]
    varied = dict.fromkeys(key for cell in cells for key in cell.keys)
    found = [*moved_shares(shares), *moved_costs(scenarios), *moved_scores(scenarios)]
    found += overridden(varied, scenarios)
    found += picked_anyway(varied, scenarios)
    for message in dict.fromkeys([*cautions, *found]):
        warn(message)
    return starts, list(dict.fromkeys(found))


def fingerprints_of(scenario: Scenario) -> Fingerprints:
    """What one run trains on. A user's function may make other data for each seed."""
    return check_start(checkable(scenario, here=False))[1].fingerprints


def checkable(scenario: Scenario, here: bool) -> Scenario:
    """Unless it is played `here`, it is checked as if it needed no GPU."""
    elsewhere = {"training.hardware": "cpu"} if scenario.training and not here else {}
    return load_scenario(scenario, elsewhere)


def labels_of(key: str, values: Sequence[Any]) -> list[Any]:
    """A key's values as a table shows them. Objects of one class also get their place."""
    labels = [_shown(key, value) for value in values]

    def told_apart(label: Any, value: Any) -> Any:
        if not is_placeholder(label) and "python-object:" not in str(label):
            return label
        place = next(place for place, each in enumerate(values, 1) if each is value)
        return f"{label} #{place}" if labels.count(label) > 1 else label

    return list(map(told_apart, labels, values))


def _shown(key: str, value: Any) -> Any:
    """A varied value as one cell of the summary."""
    value = as_written(value, key.rpartition(".")[2])
    if isinstance(value, dict) and list(value) == ["name"]:
        return value["name"]
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value
