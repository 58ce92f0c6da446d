"""The rounds in which a run's rules changed: by the scenario's events, or from Python."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..store.runs import Run
from ..store.stretches import turning_points
from ..store.sweeps import Sweep
from .labels import spelt
from .words import amount, listing

Path = tuple[str, ...]
_OWNERS = {"devices": "{}", "device": "device {}", "servers": "{}"}
"""The tables whose keys are the user's names, and what each name is called."""
_REPLACES = {"cost": "local_optimum", "local_optimum": "cost", "count": "share", "share": "count"}


class Setting(NamedTuple):
    """One key that changed, in words."""

    owner: str
    key: str
    text: str
    label: str
    """For a plot, where it is the main change of its round."""


@dataclass(frozen=True)
class Change:
    """What is different from a round on."""

    round: int
    label: str
    """A word or two, for a plot."""
    settings: str
    """What changed, as in "detector: fine 4". A new mechanism of the market is left out."""


def changes(results: Run | Sweep) -> list[Change]:
    """One for each round after the first in which the rules changed.

    A sweep has those of the rounds in which every cell's changed, with a label where that is alike.
    """
    if isinstance(results, Run):
        return list(_of_run(results))
    each = [{it.round: it.label for it in _of_run(run)} for run in results.first_runs]
    labels = {at: {own[at] for own in each} for at in each[0] if all(at in own for own in each)}
    return [Change(at, found.pop() if len(found) == 1 else "", "") for at, found in labels.items()]


def _of_run(run: Run) -> Iterator[Change]:
    """A new mechanism is named as the log has it, since Python may have overridden an event."""
    names = run.rounds.set_index("round")["mechanism"].to_dict()
    by_round, has_servers = _changed_keys(run.scenario), "servers" in run.scenario
    has_groups = len(run.scenario.get("devices", ())) > 1
    for number in turning_points(run.scenario, run.manifest):
        if number == 1 or number not in names:
            continue
        is_renamed = names[number] != names.get(number - 1, names[number]) and not has_servers
        keys = by_round.get(number, {} if is_renamed else {("Python",): ""})
        told = [
            _in_words(path, value, has_groups)
            for path, value in keys.items()
            if not (path[0] == "mechanism" and (is_renamed or not (path[1:] or has_servers)))
        ]
        if is_renamed or told:
            yield Change(number, names[number] if is_renamed else _label(told), _in_full(told))


def _changed_keys(scenario: Mapping[str, Any]) -> dict[int, dict[Path, Any]]:
    """By round, the keys to which events give a new value. A stored event may restate others."""
    state, found = dict(_keys({key: it for key, it in scenario.items() if key != "events"})), {}
    tables = {path[:end] for path in state for end in range(len(path))}
    for event in sorted(scenario.get("events", []), key=lambda each: each["round"]):
        new = found.setdefault(event["round"], {})
        stated = _keys({key: it for key, it in event.items() if key != "round"})
        for path, value in sorted(stated, key=lambda each: len(each[0])):
            if state.get(path) != value:
                if path in tables:  # a new name, or "none", takes the table's keys away
                    state = {key: it for key, it in state.items() if key[: len(path)] != path}
                state.pop((*path[:-1], _REPLACES.get(path[-1], "")), None)
                tables.update(path[:end] for end in range(len(path)))
                new[path] = state[path] = value
    return found


def _keys(table: Mapping[str, Any], above: Path = ()) -> Iterator[tuple[Path, Any]]:
    """A table's `name` counts as its own value. A strategy or a distribution is one value."""
    for key, value in table.items():
        if isinstance(value, dict) and value and not (key == "strategy" or "distribution" in value):
            yield from _keys(value, (*above, key))
        else:
            yield above if key == "name" and above[-1:] != ("attributes",) else (*above, key), value


def _in_words(path: Path, value: Any, has_groups: bool) -> Setting:
    table, *keys = path
    is_owned = table in _OWNERS and bool(keys)
    owner = _OWNERS[table].format(keys.pop(0)) if is_owned else table
    keys = [each for each in keys if each != "mechanism"]
    if not keys:  # a new mechanism or detector, or none
        text = {"": "", "none": "closes" if is_owned else "none"}.get(str(value), spelt(value))
        label = f"{owner}: {text}" if is_owned or text == "none" else text or owner
        return Setting(owner, "", text, label)
    text = f"{' '.join(keys)} {_value(keys[-1], value)}"
    is_named = table == "servers" or (table == "devices" and has_groups)
    brief = text if len(text) < 20 else " ".join(keys)
    return Setting(owner, keys[-1], text, f"{owner}: {brief}" if is_named else brief)


def _value(key: str, value: Any) -> str:
    if key == "strategy":
        each = value if isinstance(value, list) else [value]
        counts = Counter("script" if "actions" in it else spelt(it) for it in each)
        return " and ".join(it + f" for {n:,}" * (len(counts) > 1) for it, n in counts.items())
    if isinstance(value, dict | list | tuple):
        return "changed"
    return amount(value) if type(value) in (int, float) else spelt(value)


def _label(told: list[Setting]) -> str:
    """A new principal, detector or the like stands for its round. Of other keys, the names fit."""
    main = [each for each in told if each.key in ("principal", "")] or told
    if len(labels := {each.label for each in main}) == 1:
        return labels.pop()
    return ", ".join(dict.fromkeys(each.key or each.label for each in main))


def _in_full(told: list[Setting]) -> str:
    """Those that change alike are named together."""
    by_owner: dict[str, list[str]] = {}
    for each in told:
        by_owner.setdefault(each.owner, []).append(each.text)
    alike: dict[str, list[str]] = {}
    for owner, texts in by_owner.items():
        alike.setdefault(listing(texts), []).append(owner)
    return listing((listing(who) + f": {it}" * bool(it) for it, who in alike.items()), "; ")
