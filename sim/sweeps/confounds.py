"""Warnings for a sweep whose cells differ in more, or in less, than the keys that it varies."""

from collections.abc import Iterable, Iterator
from typing import Any

from ..scenario.documents import as_written
from ..scenario.families import FAMILIES, METRIC
from ..scenario.merging import as_table
from ..scenario.scenario import Scenario

_SHAPE_THE_CURVE = ("quality", "right_labels", "capacity", "local_steps", "tests_on")
_OF_THE_FEDERATION = ("beliefs", "calibration_federations")
"""Keys of `[training]` that leave a device's curve alone as it is."""


def moved_shares(shares: dict[str, set[float]]) -> Iterator[str]:
    """`shares` has the sizes that each group's devices got by default, over all cells."""
    for name in (name for name, sizes in shares.items() if len(sizes) > 1):
        yield (
            f"the default capacity of the group {name} differs between cells; state it to hold it "
            "still"
        )


def moved_scores(cells: list[Scenario]) -> Iterator[str]:
    """Cells whose accuracies are different things."""
    trained = (each.training for each in cells if each.training)
    if len({(each.task, repr(METRIC.dump(each.metric))) for each in trained}) > 1:
        yield (
            "the cells differ in their task or metric, so their accuracies, and the utilities that "
            "follow from them, are not on one scale, and no cell is called best"
        )


def moved_costs(cells: list[Scenario]) -> Iterator[str]:
    """Costs that are derived from one `local_optimum` with different curves or payoffs."""
    derivations: dict[tuple[str, str], set[str]] = {}
    for scenario in cells:
        document = scenario.document()
        for name, group in scenario.devices.items():
            if group.value("local_optimum") is not None:
                own = document["devices"][name]
                inputs = [own.get(key) for key in ("payoff", "payoff_scale", "cost_exponent")]
                trained = [own.get(key) for key in _SHAPE_THE_CURVE]
                training = document.get("training", {}) | dict.fromkeys(_OF_THE_FEDERATION)
                curve = document.get("curve", (training, trained))
                target = name, repr(own.get("local_optimum"))
                derivations.setdefault(target, set()).add(repr((inputs, curve)))
    for name, _ in (target for target, variants in derivations.items() if len(variants) > 1):
        yield (
            f"the cost of the group {name} is derived from local_optimum, so it differs between "
            "cells; give a cost to hold it still"
        )


def overridden(keys: Iterable[str], cells: list[Scenario]) -> Iterator[str]:
    """Varied keys that an event makes the same again in cells that differed in them."""
    rounds = sorted({stage.round for each in cells for stage in each.stages[1:]})
    last_round = max(each.rounds for each in cells)
    rounds = [number for number in rounds if number <= last_round]
    for key in keys:
        if not rounds or key.startswith("events"):
            continue
        at_start = {_value(each, key) for each in cells}
        for number in rounds:
            if len({_value(each.at(number), key) for each in cells}) < len(at_start):
                yield (
                    f"the event at round {number} overrides {key}, so the cells no longer differ "
                    "in it, and results are read after that; vary the event's own key, as in "
                    f"events.0.{key}, or set events=[]"
                )
                break


def picked_anyway(keys: Iterable[str], cells: list[Scenario]) -> Iterator[str]:
    """Varied parameters whose value `[stackelberg]` picks in the end."""
    picked = {
        f"{f'servers.{name}.' if name else ''}mechanism.{own.stackelberg.parameter}"
        for each in cells
        for name, own in each.at(each.rounds).by_server.items()
        if own.stackelberg
    }
    for key in (key for key in keys if key in picked):
        yield (
            f"[stackelberg] picks {key}, so varying it does nothing where that table holds; set "
            "stackelberg=none to compare fixed values"
        )


def _value(settings: Scenario, key: str) -> str:
    """What a dotted key holds, as text."""
    value: Any = settings
    name = ""
    for part in key.split("."):
        if isinstance(value, tuple) and part.isdigit():
            value = dict(enumerate(value)).get(int(part))
        else:
            value, name = (as_table(value, name) or {}).get(part), part
    return repr(as_written(value, name)) if name in FAMILIES else repr(value)
