"""Entering a settled round in the logbook."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ...agents.game.mechanism import DEADLINE
from ...agents.payoffs import Linear
from ..engine.columns import EVERY_AGENTS_COLUMN, OWN_TESTS
from ..engine.figures import figures
from ..engine.record import ByDevice, Outcome
from ..environments.source import DEFAULT_CAPACITY, AccuracySource
from ..scenario.idle_time import NO_TIME_TAKEN, takes_time
from ..scenario.scenario import Scenario
from .core import Core
from .records.parts import Part, logged_devices
from .records.variables import never_seen, types_of, variable

Attribute = Callable[[str], Mapping[int, Any]]
"""From a name to the devices' Python attributes of that name, by their numbers."""


def enter_row(core: Core, outcome: Outcome) -> None:
    """Add the round to `rounds`."""
    row = figures(outcome, core.logbook.warn)
    if outcome.as_tested is not None:
        core.logbook.add_columns(OWN_TESTS)
    core.logbook.add_rows([row])
    core.round = outcome.round
    if row["at_capacity"] and _default_capacity_binds(outcome, core.world.now):
        core.logbook.warn(
            f"some devices give {DEFAULT_CAPACITY:,.0f}, the default capacity, so that shapes the "
            "result; state the capacity that they have"
        )
    for message in _on_time(outcome, core.world.now):
        core.logbook.warn(message)
    if _one_test_row_matters(outcome, core.world.source):
        is_linear = type(core.world.now.server.payoff) is Linear
        core.logbook.warn(
            "one test row, more or less, moves the server's payoff by over 5%, so its utility and "
            "welfare are noisy; use more test data"
            + ("" if is_linear else ", or server.payoff = 'linear'")
        )


def _default_capacity_binds(outcome: Outcome, settings: Scenario) -> bool:
    is_unstated = any(group.value("capacity") is None for group in settings.devices.values())
    return is_unstated and bool((outcome.collected == DEFAULT_CAPACITY).any())


def _on_time(outcome: Outcome, settings: Scenario) -> Iterator[str]:
    if outcome.game.terms.get(DEADLINE) is not None:
        if not takes_time(settings):
            yield f"the mechanism's deadline has no effect: {NO_TIME_TAKEN}"
        elif settings.server.deadline:
            yield "server.deadline has no effect in rounds in which the mechanism posts its own"


def _one_test_row_matters(outcome: Outcome, source: AccuracySource) -> bool:
    """Any step is large beside the payoff of a poor model, so that counts as a middling one."""
    if not source.test_rows or outcome.accuracy == 0:
        return False
    nearby = max(outcome.accuracy, 0.5) + np.array([-1, 0, 1]) * source.test_row_step
    worth = outcome.game.context.server_value(np.clip(nearby, 0, 1 - 0.5 / source.test_rows))
    return bool(np.abs(np.diff(worth)).max() > 0.05 * abs(worth[1]))


def enter_devices(core: Core, outcome: Outcome, attribute: Attribute) -> None:
    """Add the round to the other tables."""
    logbook, known = core.logbook, outcome.agents | _variables(core, outcome, attribute)
    agents = {name: known[name] for name in logbook.columns["agents"] if name in known}
    if (rows := logged_devices(core.scenario, known["device"])) is not None:
        agents = {name: values.take(rows) for name, values in agents.items()}
    progress = list(outcome.measurement.progress)
    part = Part(row=dict(logbook.history[-1]), agents=agents, progress=progress)
    logbook.add_part(part, with_agents=outcome.round % core.scenario.log.every == 0)


def enter_ending(core: Core) -> None:
    """The last round is in `agents` whatever `log.every`, and however the run came to end."""
    logbook = core.logbook
    if not logbook.latest_part:
        return
    logbook.parts[-1] = logbook.latest_part
    for name in never_seen(core.scenario.log.variables or (), logbook.columns["agents"]):
        logbook.warn(f"log.variables: no device had a {name!r}, so it has no column")


def _variables(core: Core, outcome: Outcome, attribute: Attribute) -> ByDevice:
    """The round's columns for `log.variables`. The logbook gains those that are new."""
    found: ByDevice = {}
    for name in core.scenario.log.variables or ():
        if name in EVERY_AGENTS_COLUMN and name in core.logbook.columns["agents"]:
            continue
        own = {} if name in outcome.agents else attribute(name)
        found |= variable(name, outcome.agents, core.world.population, own)
        if own:
            core.logbook.note(outcome.round, f"the Python attribute {name} was logged")
    core.logbook.add_columns({"agents": types_of(found, core.logbook.columns["agents"])})
    return found
