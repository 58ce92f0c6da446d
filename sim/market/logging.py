"""Entering a settled round in the logbook."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..engine.columns import EVERY_AGENTS_COLUMN, Row
from ..engine.record import AnyRecord, ByDevice
from .core import Core
from .records.parts import Part, logged_devices
from .records.variables import never_seen, types_of, variable

Attribute = Callable[[str], Mapping[int, Any]]
"""From a name to the devices' Python attributes of that name, by their numbers."""


def enter_devices(
    core: Core, record: AnyRecord, servers: Sequence[Row], attribute: Attribute
) -> None:
    """Add a round whose row is in `rounds`, and its rows of `servers`, to the other tables."""
    logbook, known = core.logbook, record.agents | _variables(core, record, attribute)
    agents = {name: known[name] for name in logbook.columns["agents"] if name in known}
    if (rows := logged_devices(core.scenario, known["device"])) is not None:
        agents = {name: values.take(rows) for name, values in agents.items()}
    reports = {name: each.measurement.training for name, each in record.outcome.by_server.items()}
    progress = {name: each.progress for name, each in reports.items() if each}
    part = Part(row=dict(logbook.history[-1]), agents=agents, progress=progress, servers=servers)
    logbook.add_part(part, with_agents=record.round % core.scenario.log.every == 0)


def enter_ending(core: Core) -> None:
    """The last round is in `agents` whatever `log.every`, and however the run came to end."""
    logbook = core.logbook
    if not logbook.latest_part:
        return
    logbook.parts[-1] = logbook.latest_part
    for name in never_seen(core.scenario.log.variables or (), logbook.columns["agents"]):
        logbook.warn(f"log.variables: no device had a {name!r}, so it has no column")


def _variables(core: Core, record: AnyRecord, attribute: Attribute) -> ByDevice:
    """The round's columns for `log.variables`. The logbook gains those that are new."""
    found: ByDevice = {}
    for name in core.scenario.log.variables or ():
        if name in EVERY_AGENTS_COLUMN and name in core.logbook.columns["agents"]:
            continue
        own = {} if name in record.agents else attribute(name)
        found |= variable(name, record.agents, core.state.population, own)
        if own:
            core.logbook.note(record.round, f"the Python attribute {name} was logged")
    core.logbook.add_columns({"agents": types_of(found, core.logbook.columns["agents"])})
    return found
