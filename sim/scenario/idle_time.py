"""Keys of time that would do nothing in this market, or not what they seem to."""

from collections.abc import Iterator

from ...agents.devices.timing import UNTIMED
from .scenario import Scenario
from .time_keys import may_be, states_time, time_columns, time_faults

NO_TIME_TAKEN = "no device has a speed or a latency"


def takes_time(settings: Scenario) -> bool:
    """Whether any upload can take more than 0 seconds."""
    return settings.keeps_time and _any_has(settings, "speed", "latency")


def idle_time_keys(settings: Scenario) -> Iterator[tuple[str, str]]:
    """Dotted keys, each with why it has no effect."""
    server, groups = settings.server, settings.devices
    if not takes_time(settings):
        stated = (key for key in ("deadline", "time_cost") if getattr(server, key))
        yield from ((f"server.{key}", NO_TIME_TAKEN) for key in stated)
    is_sampled = settings.most_uploads < settings.size
    if server.cohort and not (is_sampled or settings.turnover):
        yield "server.cohort", "there are no more devices than that"
    modes = (mode for group in groups.values() for mode in group.offered_modes.values())
    has_absences = settings.keeps_time and (
        is_sampled or _any_has(settings, "availability") or any(mode.chance < 1 for mode in modes)
    )
    if server.unbiased_weights and not (settings.training and has_absences):
        yield "server.unbiased_weights", "it needs [training], and devices that can be absent"
    if not server.clock_from_tables and settings.keeps_time:
        yield "server.clock_from_tables", "another key starts the clock, which reads every column"
    if server.clock_from_tables and not settings.keeps_time:
        with_columns = {name: group for name, group in groups.items() if time_columns(group)}
        for fault in time_faults(with_columns):
            yield "a table's speed, latency or availability", fault


def on_plug_ins(settings: Scenario) -> Iterator[str]:
    """A plug-in may have been written to give those columns a meaning of its own."""
    if settings.keeps_time and not states_time(settings.server, settings.devices):
        yield (
            "the market acts on the table's speed, latency and availability; if they are meant for "
            "a plug-in alone, set server.clock_from_tables = false"
        )


def _any_has(settings: Scenario, *keys: str) -> bool:
    groups = settings.devices.values()
    return any(may_be(group, key, UNTIMED[key]) for group in groups for key in keys)
