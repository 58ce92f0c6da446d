"""Keys of servers and of rivals that would do nothing in this market."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ...agents.payoffs import NoPayoff
from .distributions import Distribution
from .groups import Group
from .merging import as_table
from .scenario import Scenario
from .sections import ServerSettings
from .servers import OF_THE_TOP

_USUAL = ServerSettings()


def overridden_by_all(scenario: Scenario) -> Iterator[tuple[str, str]]:
    """Keys of the top level, and of `[server]`, that no server ever takes over."""
    stages = [each.settings for each in scenario.stages]
    by_events = {
        it for each in scenario.stages for it in as_table(each.changes.get("server"), "") or ()
    }
    servers = [own for stage in stages for own in (stage.servers or {}).values()]
    stated = [key for key in OF_THE_TOP if any(getattr(it, key) is not None for it in stages)]
    for key in ServerSettings.model_fields:
        if key in by_events or any(
            getattr(each.server, key) != getattr(_USUAL, key) for each in stages
        ):
            stated.append(f"server.{key}")
    for key in stated if servers else ():
        if all(getattr(own, key.removeprefix("server.")) is not None for own in servers):
            yield key, "each of the [servers] states its own"


def reopened_without(scenario: Scenario) -> Iterator[str]:
    """Warnings of servers that open again without keys that they had."""
    had: dict[str, set[str]] = {}
    for before, stage in pairwise(scenario.stages):
        were = before.settings.servers or {}
        had |= {name: set(own.model_dump(exclude_defaults=True)) for name, own in were.items()}
        for name, own in (stage.settings.servers or {}).items():
            if name not in were and (lost := had.get(name, set()) - own.model_fields_set):
                yield (
                    f"servers.{name} opens again in round {stage.round} without its "
                    f"{', '.join(sorted(lost))}; a closed server keeps no key, so state those again"
                )


def idle_among_rivals(
    group: Group, settings: Scenario, scenario: Scenario, built_in: bool
) -> Iterator[tuple[str, str]]:
    """A group's keys, each with why it has no effect."""
    if group.sector is not None and built_in and not scenario.ever_has_rivalry:
        yield "sector", "no group has a rivalry"
    rivalry = group.value("rivalry")
    if not (isinstance(rivalry, Distribution) or np.any(rivalry)):
        return
    if set(map(type, group.members("payoff"))) == {NoPayoff}:
        yield "rivalry", "it is a multiple of the payoff, which is none"
    elif not (settings.resource.is_data or settings.training):
        yield "rivalry", "without [training] this market makes no model"
