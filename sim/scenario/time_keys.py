"""Whether a market keeps time. Where it does not, `speed` and the like are names like any other."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..errors import blame
from .distributions import TIME_SPANS, Distribution
from .groups import Group
from .sections import ServerSettings

Groups = Mapping[str, Group]


def keeps_time(server: ServerSettings, groups: Groups) -> bool:
    """A key of time is enough, and so are a table's columns, if all their cells are sound."""
    if states_time(server, groups):
        return True
    in_tables = any(time_columns(group) for group in groups.values())
    return in_tables and server.clock_from_tables and not any(time_faults(groups))


def states_time(server: ServerSettings, groups: Groups) -> bool:
    """Whether the scenario itself has any key of time."""
    return bool(server.deadline or server.cohort or server.time_cost) or any(
        group.kept_as_attributes().keys() & TIME_SPANS
        or (group.modes and any(mode.chance < 1 for mode in group.offered_modes.values()))
        for group in groups.values()
    )


def time_columns(group: Group) -> list[str]:
    """Those of its table's columns of time that nothing overrides."""
    if not group.file:
        return []
    overridden = group.kept_as_attributes() | group.attributes
    return [key for key in TIME_SPANS if key in group.file.attributes and key not in overridden]


def time_faults(groups: Groups) -> Iterator[str]:
    """Why some group's column or attribute cannot be what its name says."""
    for name, group in groups.items():
        try:
            with blame(f"devices.{name}"):
                _check(group)
        except ValueError as fault:
            yield str(fault)


def may_be(group: Group, key: str, usual: float) -> bool:
    """Whether any of a group's devices can have another value than the usual one."""
    value = group.all_attributes().get(key, usual)
    return isinstance(value, Distribution) or bool(np.any(np.asarray(value) != usual))


def _check(group: Group) -> None:
    for key in time_columns(group):
        group.file.sheet.numbers(key, TIME_SPANS[key])
    for key in sorted(group.attributes.keys() & TIME_SPANS):
        with blame(f"attributes.{key}"):
            TIME_SPANS[key].parse(group.attributes[key])
