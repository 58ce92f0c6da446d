"""Keys of time that would do nothing in this market, or not what they seem to."""

from collections.abc import Iterator

import numpy as np

from ...agents.devices.timing import UNTIMED
from .distributions import Distribution
from .scenario import Scenario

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


def _any_has(settings: Scenario, *keys: str) -> bool:
    """Whether any device can have another value than the neutral one for one of these keys."""
    groups = settings.devices.values()
    stated = [(key, group.value(key)) for group in groups for key in keys]
    modes = (mode for group in groups for mode in group.offered_modes.values())
    stated += [(key, getattr(mode, key, None)) for mode in modes for key in keys]
    return any(
        isinstance(value, Distribution) or np.any(np.asarray(value) != UNTIMED[key])
        for key, value in stated
        if value is not None
    )
