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
    batch = np.full(len(population), clock.batch_size)
    if clock.buys_updates:  # with no training, an update counts as one sample
        batch = (
            np.minimum(batch, population["samples"])
            if settings.training
            else np.ones(len(population))
        )
    speed, latency, availability = (population[key] for key in UNTIMED)
    return Timing(speed=speed, latency=latency, availability=availability, batch=batch, clock=clock)


def _clock(settings: Scenario) -> Clock:
    server, training = settings.server, settings.training
    buys_updates = settings.mechanism.buys == "updates"
    is_stretched = training and not (training.continues or buys_updates)
    return Clock(
        deadline=server.deadline or np.inf,
        cohort=server.cohort,
        unbiased_weights=server.unbiased_weights,
        buys_updates=buys_updates,
        batch_size=training.batch_size if training else np.nan,
        communication_rounds=training.communication_rounds if training else 1,
        epochs=training.epochs if training and is_stretched else 0.0,
    )
