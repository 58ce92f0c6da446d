"""From the population's columns and the scenario's keys of time to a `Timing`."""

import numpy as np

from ....agents.devices.timing import NEUTRAL_TIMING, UNTIMED, Clock, Timing
from ...scenario.scenario import Scenario
from .table import Population


def timing_of(population: Population, settings: Scenario) -> Timing:
    """How long the devices take, and the server's rules for waiting."""
    if not settings.keeps_time:
        return NEUTRAL_TIMING
    clock = _clock(settings)
    batch = clock.resource.batch(clock.batch_size, population["samples"])
    speed, latency, availability = (population[key] for key in UNTIMED)
    return Timing(speed=speed, latency=latency, availability=availability, batch=batch, clock=clock)


def _clock(settings: Scenario) -> Clock:
    server, training = settings.server, settings.training
    is_stretched = training and settings.resource.is_data and not training.continues
    return Clock(
        deadline=server.deadline or np.inf,
        cohort=server.cohort,
        unbiased_weights=server.unbiased_weights,
        resource=settings.resource,
        batch_size=training.batch_size if training else np.nan,
        communication_rounds=training.communication_rounds if training else 1,
        epochs=training.epochs if training and is_stretched else 0.0,
    )
