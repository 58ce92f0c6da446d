"""Laying changes over a scenario: overrides, events and a sweep's cells all work this way."""

from collections.abc import Iterator, Mapping
from typing import Any

from ...agents.base import Settings, unknown
from .datasets import is_scenario_table
from .families import FAMILIES
from .groups import PRICING, SIZING, Group
from .servers import is_closed

_TAGS = ("name", "distribution")
_USERS_NAMES = ("devices", "attributes", "servers")
"""Tables whose keys the user makes up, so that they mean nothing to us."""


def nest(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys as nested tables. A longer key refines a shorter one, whatever their order."""
    nested: dict[str, Any] = {}
    for path in sorted(changes, key=lambda key: key.count(".")):
        change = changes[path]
        for key in reversed(path.split(".")):
            change = {key.strip(): change}
        nested = _combine(nested, change)
    return nested


def dotted(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested tables as dotted keys."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _combine(first: Any, second: Any, key: str = "") -> Any:
    if not isinstance(second, dict) or (key == "dataset" and not is_scenario_table(second)):
        return second
    if isinstance(first, list | tuple):
        return merge(first, second)
    table = as_table(first, key) or {}
    return table | {each: _combine(table.get(each), second[each], each) for each in second}


def merge(base: Any, changes: Any, key: str = "") -> Any:
    """`base` with `changes` laid over it. Tables merge key by key, and anything else replaces.

    A table with another `name` or `distribution` starts afresh, since the old parameters do not
    apply to it. A new `cost` removes `local_optimum`, a new `count` removes `share`, and the
    other way round.
    """
    if not isinstance(changes, dict) or (key == "sweep" and base in (None, "none")):
        return changes
    if isinstance(base, list | tuple) and all(str(each).isdigit() for each in changes):
        items = list(base)
        for place, change in changes.items():
            if int(place) >= len(items):
                raise ValueError(f"{key}.{place}: there are {len(items)} entries, counted from 0")
            items[int(place)] = merge(items[int(place)], change)
        return items
    if key == "dataset" and not is_scenario_table(changes):
        return changes
    table = as_table(base, key) or {}
    if key == "devices":
        for name, change in changes.items():
            whole = not isinstance(change, dict) or {*SIZING, "file", "owners"} & set(change)
            if table and name not in table and not whole:
                raise ValueError(f"devices: {unknown('group', name, table)}")
    if key == "servers":
        _require_known_servers(table, changes)
    if key == "device":  # Python may give its numbers as such
        changes = {str(number): each for number, each in changes.items()}
    if key in _USERS_NAMES:
        return table | {name: merge(table.get(name), changes[name]) for name in changes}
    if any(tag in changes and changes[tag] != table.get(tag) for tag in _TAGS):
        table = {}
    if key == "curve" and "form" in changes and (changes["form"] == "power_law") != ("b" in table):
        table = {each: table[each] for each in table.keys() & {"a_opt"}}
    if "file" in changes and key not in (*FAMILIES, "dataset"):
        # A saved scenario spells out its defaults. They must not override a new table's columns.
        table = {each: value for each, value in table.items() if not Group.is_default(each, value)}
    for rivals in map(set, (PRICING, SIZING)):
        if rivals & set(changes) and key not in FAMILIES:
            table = {each: table[each] for each in table if each not in rivals - set(changes)}

    def merged(each: str) -> Any:
        if each == "modes" and not key and isinstance(changes[each], dict):  # only a group's
            return _merge_modes(as_table(table.get(each), "") or {}, changes[each])
        return merge(table.get(each), changes[each], each)

    return table | {each: merged(each) for each in changes}


def _require_known_servers(servers: dict[str, Any], changes: dict[str, Any]) -> None:
    """A misspelt name must not open a server. So a new one names its mechanism, or its entry."""
    for name in changes.keys() - servers.keys():
        keys = as_table(changes[name], "") or {}
        opens = "entry" in keys or "name" in (as_table(keys.get("mechanism"), "mechanism") or ())
        if is_closed(changes[name]) or (servers and keys and not opens):
            opening = "; to open one, name its mechanism or state its entry" * bool(keys)
            raise ValueError(f"servers: {unknown('server', name, servers)}{opening}")


def _merge_modes(modes: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A mode that was removed comes back as the last, wherever a file had it."""
    for name, change in changes.items():
        if isinstance(change, str) and name not in modes:
            raise ValueError(f"modes: {unknown('mode', name, modes)}")
    kept = {name: each for name, each in modes.items() if each != "none" or name not in changes}
    return kept | {name: merge(kept.get(name), changes[name], "mode") for name in changes}


def as_table(value: Any, key: str) -> dict[str, Any] | None:
    """The keys that were given for a value, if it is any kind of table."""
    if isinstance(value, dict):
        return value
    if key in FAMILIES and isinstance(value, str | type):
        return {"name": value}
    if key in FAMILIES and value is not None and FAMILIES[key].holds(value):
        return FAMILIES[key].table(value)
    if isinstance(value, Settings):
        given = value.model_fields_set
        return {name: each for name, each in vars(value).items() if name in given}
    return None
