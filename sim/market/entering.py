"""Entering a settled round in the logbook."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ...agents.game.mechanism import DEADLINE
from ..accuracy.source import AccuracySource
from ..scenario.idle_time import NO_TIME_TAKEN, takes_time
from ..scenario.scenario import Scenario
from .core import Core
from .records.columns import EVERY_AGENTS_COLUMN, OWN_TESTS
from .records.figures import figures
from .records.outcome import ByDevice, Outcome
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
    if row["at_capacity"] and not outcome.game.mechanism.fixed_menu:
        core.logbook.warn(
            "some devices give their whole capacity, so it shapes the result; the column "
            "at_capacity counts them"
        )
    if outcome.settlement.gains_by_flag.any():
        core.logbook.warn(
            "a device was better off for being flagged, which spared it a charge or a worse model; "
            "with detector.foreseen = true it never is"
        )
    for message in _on_time(outcome, core.world.now):
        core.logbook.warn(message)
    if _one_test_row_matters(outcome, core.world.source):
        core.logbook.warn(
            f"one of the {core.world.source.test_rows:,} test rows, more or less, moves the "
            "server's utility by over 5%, so that and welfare are noisy; use more test data, more "
            "seeds, or server.payoff = 'linear'"
        )


def _on_time(outcome: Outcome, settings: Scenario) -> Iterator[str]:
    if outcome.game.terms.get(DEADLINE) is not None:
        if not takes_time(settings):
            yield f"the mechanism's deadline has no effect: {NO_TIME_TAKEN}"
        elif settings.server.deadline:
            yield "server.deadline has no effect in rounds in which the mechanism posts its own"
    if (sheet := outcome.measurement.timesheet) and sheet.dropped.any():
        yield (
            "some devices miss the deadline. They count as having given nothing, but "
            "total_contribution has what they collected; see the column dropped_uploads"
        )


def _one_test_row_matters(outcome: Outcome, source: AccuracySource) -> bool:
    if not source.test_rows or outcome.accuracy == 0:
        return False
    # Half a row short of 1 is the highest accuracy that is ever logged.
    nearby = outcome.accuracy + np.array([-1, 0, 1]) * source.test_row_step
    worth = outcome.game.context.server_value(np.clip(nearby, 0, 1 - 0.5 / source.test_rows))
    return bool(np.abs(np.diff(worth)).max() > 0.05 * abs(outcome.server_utility))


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
