"""The keys that say who is behind a device, and the `[device.NUMBER]` tables that can set them."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PlainValidator, StrictBool, StrictInt

from ...agents.base import Settings
from ..limits import MOST_NAMES
from .families import STRATEGY

BEHIND = {"principal": "", "names": 1, "copies": False}
"""A group's keys that only some runs have columns for, each with its neutral value."""


def _names(value: Any) -> Any:
    if isinstance(value, list | tuple | np.ndarray) and all(isinstance(it, str) for it in value):
        return tuple(map(str, value))
    if value is not None and not isinstance(value, str):
        raise ValueError(f'must be a name, or a list with a name or "" for each, not {value!r:.60}')
    return value


NameOrNames = Annotated[Any, PlainValidator(_names)]
NameCount = Annotated[StrictInt, Field(ge=1, le=MOST_NAMES)]


class OneDevice(Settings):
    """What is set for one device, over its group's keys. A key that is left out stays as it is."""

    strategy: Annotated[Any, *STRATEGY.field()] = None
    principal: str | None = None
    names: NameCount | None = None
    copies: StrictBool | None = None


def numbered(tables: Any) -> Any:
    """The `device` table, with its keys checked to be numbers."""
    if not isinstance(tables, dict):
        return tables
    for key in map(str, tables):
        if not (key.isascii() and key.isdecimal() and str(int(key)) == key and len(key) < 16):
            raise ValueError(f"{key!r} is no device's number; a group goes under devices")
    return {str(key): each for key, each in tables.items()}


def has_several_names(table: Any) -> bool:
    """Whether a group, or a single device, is given more than one name."""
    return bool(np.any(np.greater(table.names or 1, 1)))


def states_any(tables: Sequence[Any]) -> bool:
    """Whether any of these groups or devices has one of the keys in `BEHIND`."""
    return any(getattr(each, key) is not None for each in tables for key in BEHIND)
