"""How a scenario differs from one that was stored, perhaps by an earlier release.

A stored scenario spells out every default that its release knew. So a key that it lacks is one that
came later, and is no difference as long as it keeps its default.
"""

import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...agents.base import Settings
from .families import FAMILIES
from .groups import Group
from .migrations import migrated
from .scenario import Scenario


def differences(stored: dict[str, Any], scenario: Scenario) -> list[str]:
    """One line for each key in which the scenario departs from a stored `document()`."""
    document = scenario.document()
    before = dict(_leaves(_brought_up_to_date(migrated(stored), document, scenario)))
    return changed_keys(before, dict(_leaves(document)))


def changed_keys(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    """One line for each key that has another value now, or is in only one of them."""
    return [
        f"{key}: was {before.get(key, 'not set')}, is now {after.get(key, 'not set')}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def differences_until(round_number: int, first: Scenario, second: Scenario) -> list[str]:
    """The differences that matter up to a round: not those in `rounds`, or in later events."""
    before, after = (_until(round_number, each) for each in (first, second))
    files, other_files = before.inputs(), after.inputs()
    changed = [name for name in files if files[name] != other_files.get(name, files[name])]
    return differences(before.document(), after) + [f"{name}: has changed" for name in changed]


def _until(round_number: int, scenario: Scenario) -> Scenario:
    events = [event for event in scenario.events if event["round"] <= round_number]
    return scenario.model_copy(update={"rounds": 1, "events": events})


def _brought_up_to_date(stored: Any, written: Any, live: Any) -> Any:
    """`stored` with the defaults that it lacks. `written` is how the value `live` is stored now."""
    if isinstance(stored, list) and isinstance(written, list) and len(stored) == len(written):
        return [_brought_up_to_date(*each) for each in zip(stored, written, live, strict=True)]
    if isinstance(stored, str) and isinstance(written, dict) and stored == written.get("name"):
        stored = {"name": stored}  # it had no parameters then
    if not (isinstance(stored, dict) and isinstance(written, dict)):
        return stored
    parts = _parts(live)
    kept = {
        key: _brought_up_to_date(value, written[key], parts[key])
        if key in written and key in parts
        else value
        for key, value in stored.items()
    }
    return kept | {key: written[key] for key in _at_default(live) if key in written.keys() - kept}


def _parts(live: Any) -> dict[str, Any]:
    """The value behind each key of a table."""
    if isinstance(live, Scenario):
        return vars(live) | {"events": [_event(stage.settings) for stage in live.stages[1:]]}
    return live if isinstance(live, dict) else getattr(live, "__dict__", {})


def _event(settings: Scenario) -> dict[str, Any]:
    """An event's tables. It lists only what it changes, so it and its groups have no defaults."""
    groups = {name: vars(group) for name, group in settings.devices.items()}
    servers = {name: vars(each) for name, each in (settings.servers or {}).items()}
    return vars(settings) | {"devices": groups, "servers": servers}


def _at_default(live: Any) -> list[str]:
    """The keys of a table that have their default."""
    if isinstance(live, Settings):
        keys = [key for key, field in type(live).model_fields.items() if not field.is_required()]
        changed = [key for key in keys if getattr(live, key) != _default(live, key)]
        if isinstance(live, Group) and live.file:  # there, a default overrides the column
            changed += live.file.columns
        return [key for key in keys if key not in changed]
    if dataclasses.is_dataclass(live):
        fields = dataclasses.fields(live)
        return [each.name for each in fields if getattr(live, each.name) == each.default]
    return []


def _default(settings: Settings, key: str) -> Any:
    """A key's default as it is after checking, which turns a name such as "mlp" into an object."""
    default = type(settings).model_fields[key].get_default(call_default_factory=True)
    if key in FAMILIES and isinstance(default, str):
        return FAMILIES[key].parse(default, Path.cwd())
    return default


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each dotted key, with its value as text."""
    if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        yield key, json.dumps(value, ensure_ascii=False, sort_keys=True)
        return
    if key in ("devices", "servers", "sweep.vary"):
        yield f"the order of {key}", ", ".join(value)
    for name, each in value.items():
        yield from _leaves(each, f"{key}.{name}" if key else name)
