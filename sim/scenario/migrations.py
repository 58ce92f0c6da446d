"""Scenarios as formats 1 and 2 stored them, in today's keys."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...agents.devices.timing import UNTIMED
from .distributions import OPTIONAL_SPANS
from .groups import table_path
from .tables.devices import read_table

Document = dict[str, Any]
_CLOCK = "clock_from_tables"
"""A key of `[server]` in format 2. If false, a table's columns of time were plain attributes."""


def migrated(stored: Document) -> Document:
    """A stored scenario without the keys that are gone. Format 1 knew only pooled beliefs."""
    if isinstance(stored.get("training"), dict):
        stored = stored | {"training": {"beliefs": "pooled"} | stored["training"]}
    return _in_each_stage(stored, _without_clock)


def ignored_time_columns(stored: Document) -> bool:
    """Whether a stored scenario said that its tables should not make the market keep time."""
    return isinstance(server := stored.get("server"), dict) and server.get(_CLOCK) is False


def for_reading(stored: Document, folder: Path, kept_time: bool) -> Document:
    """A stored scenario for the audit, which takes the devices' values from the checkpoint.

    Attributes could have the names of keys then, with any values. They stay attributes, unless the
    market `kept_time` by them.
    """
    no_keys = {"privacy_cost", "rivalry", *(() if kept_time else UNTIMED)}

    def readable(group: Document) -> Document:
        if "attributes" in group:
            own = {key: it for key, it in group["attributes"].items() if key not in OPTIONAL_SPANS}
            group = group | {"attributes": own}
        if "file" not in group:
            return group
        return group | {"file": read_table(table_path(group["file"], folder), folder, no_keys)}

    def with_readable_groups(stage: Document) -> Document:
        groups = {name: readable(group) for name, group in stage.get("devices", {}).items()}
        return stage | {"devices": groups} if groups else stage

    return _in_each_stage(migrated(stored), with_readable_groups)


def _in_each_stage(stored: Document, change: Callable[[Document], Document]) -> Document:
    events = stored.get("events")
    is_sound = isinstance(events, list) and all(isinstance(each, dict) for each in events)
    return change(stored) | ({"events": [*map(change, stored["events"])]} if is_sound else {})


def _without_clock(stage: Document) -> Document:
    if not isinstance(server := stage.get("server"), dict):
        return stage
    return stage | {"server": {key: each for key, each in server.items() if key != _CLOCK}}
