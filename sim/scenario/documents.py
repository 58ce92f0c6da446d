"""Checked settings as they are written down: TOML's types, and the files that they name."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from . import plugins
from .families import FAMILIES
from .groups import Group
from .merging import as_table
from .top_level import TopLevel


def as_written(value: Any, key: str = "", keep_objects: bool = False) -> Any:
    """A value in the types that TOML has. `key` says which kind of component it may be.

    An object that no import path leads to becomes a placeholder, unless `keep_objects` is set.
    """
    if isinstance(value, dict):
        return {
            name: as_written(each, str(name).rpartition(".")[2], keep_objects)
            for name, each in value.items()
            if each is not None
        }
    if isinstance(value, list | tuple | np.ndarray):
        return [as_written(each, key, keep_objects) for each in value]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int | float):
        return value
    if keep_objects and isinstance(value, plugins.Name) and plugins.is_placeholder(value):
        return value.target
    if value is None or isinstance(value, str | Path):
        return "none" if value is None else str(value)
    if key in FAMILIES and FAMILIES[key].holds(value):
        return as_written(FAMILIES[key].dump(value), "", keep_objects)
    return as_written(plugins.import_path(value), "", keep_objects)


def event_table(round_number: int, changes: dict[str, Any], after: TopLevel) -> dict[str, Any]:
    """An event with its checked values: whole tables, but only the changed keys of a group."""
    checked = after.model_dump(exclude_none=True, include=set(changes) - {"devices"})
    if "server" in changes:  # a deadline that was removed must stay so
        named = as_table(changes["server"], "") or ()
        checked["server"] = dict.fromkeys(named, "none") | checked["server"]
    table = {"round": round_number} | {key: checked.get(key, "none") for key in changes}
    if "device" in changes:
        named = {str(number): as_table(it, "") or () for number, it in changes["device"].items()}
        table["device"] = {
            at: {key: checked["device"][at][key] for key in named[at]} for at in named
        }
    if "servers" in changes:
        table["servers"] = {
            name: {key: own[key] for key in as_table(change, "") or () if key in own}
            if (own := checked["servers"].get(name))
            else "none"
            for name, change in changes["servers"].items()
        }
    if "devices" in changes:
        table["devices"] = {}
        for name in (name for name in after.devices if name in changes["devices"]):
            group = after.devices[name].model_dump(exclude_none=True)
            changed = as_table(changes["devices"][name], "") or ()
            table["devices"][name] = {key: group[key] for key in changed if key in group}
    return table


def files_needed(settings: TopLevel, groups: Iterable[Group]) -> Iterator[tuple[str, bytes]]:
    """The name and content of each table and plug-in file that these settings and groups use."""
    training = settings.training
    for group in groups:
        if group.file:
            yield Path(group.file.path).name, group.file.content
        for key in ("payoff", "strategy"):
            for member in group.members(key):
                yield from FAMILIES[key].sources(member).items()
    single = *(settings.device or {}).values(), *(settings.servers or {}).values()
    for table in filter(None, (settings, settings.server, settings.imitation, training, *single)):
        yield from files_of_members(table)
    if training and hasattr(training.dataset, "__qualname__"):
        yield from plugins.source_files(training.dataset).items()


def files_of_members(table: Any) -> Iterator[tuple[str, bytes]]:
    """The name and content of each plug-in file that one table's own keys use."""
    for key, member in vars(table).items():
        if key in FAMILIES and member is not None and not isinstance(member, str):
            yield from FAMILIES[key].sources(member).items()


def python_objects(document: Any) -> list[str]:
    """The names in a document that stand for objects of one script or Python session."""
    return sorted(
        {it for it in _values(document) if plugins.is_placeholder(it) or plugins.is_in_script(it)}
    )


def names_plug_in(document: Any) -> bool:
    """Whether a document may name a user's code anywhere."""
    return any(plugins.is_import_path(it) or plugins.is_placeholder(it) for it in _values(document))


def _values(document: Any) -> Iterator[Any]:
    """All that a document holds, at any depth of tables and lists."""
    if isinstance(document, dict | list):
        for each in document.values() if isinstance(document, dict) else document:
            yield from _values(each)
    else:
        yield document
