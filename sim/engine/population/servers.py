"""Which of the named servers each device is at."""

import numpy as np

from ....agents.base import Integers
from ....agents.competition.moves import NOWHERE
from ....agents.random_streams import RandomStreams
from ...scenario.scenario import Scenario
from .table import Population

_RECORD = "at server"
"""Each device's place among all the run's servers, or `NOWHERE`."""


def places_of(population: Population, scenario: Scenario, now: Scenario) -> Integers:
    """Each device's place among the servers that are open `now`, or `NOWHERE`.

    One that has not played starts at a random server of those with open entry.
    """
    names = list(now.by_server)
    places = [names.index(it) if it in names else NOWHERE for it in scenario.server_names]
    last = population.records.get(_RECORD, np.full(len(population), np.nan))
    found = np.array([*places, NOWHERE])[np.nan_to_num(last).astype(np.int64)]
    if (is_new := np.isnan(last)).any():
        streams, new = RandomStreams(scenario.seed), population["device"][is_new]
        lots = np.array(
            [streams.at(it).uniform("start", new) * (it not in now.by_consent) for it in names]
        )
        found[is_new] = np.where(lots.any(axis=0), lots.argmax(axis=0), NOWHERE)
    return found


def take_places(
    population: Population, scenario: Scenario, now: Scenario, places: Integers
) -> None:
    """Note where the devices are, by their places among the open servers."""
    in_the_run = np.array([*map(scenario.server_names.index, now.by_server), NOWHERE], dtype=float)
    population.take_records(_RECORD, {"": in_the_run[places]})


def send_away(population: Population, scenario: Scenario, name: str) -> None:
    """A server closes. Its members stay out, and it forgets them."""
    population.forget_server(name)
    if (last := population.records.get(_RECORD)) is not None:
        is_member = last == scenario.server_names.index(name)
        population.take_records(_RECORD, {"": np.where(is_member, NOWHERE, last)})
