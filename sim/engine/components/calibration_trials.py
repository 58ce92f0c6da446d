"""Effort that no device has chosen, from which detectors and valuations are calibrated."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....agents.base import Booleans, Integers
from ....agents.devices.mode_table import TrainingVariant
from ....agents.devices.modes import Modes
from ....agents.devices.profiles import Profiles
from ....agents.game.effort import Effort
from ....agents.random_streams import RandomStreams
from ....agents.strategies.base import scripted_forgeries
from ...environments.base import MarketEnvironment
from ..state import State

_TRIED_AT_ONCE = 0.25
"""The part of the devices that train in the way that a trial is about."""


def named_forgeries(state: State) -> tuple[list[str], dict[str, Any]]:
    """A name for each strategy's forgery, or "", and the forgery behind each name."""
    scripted = scripted_forgeries(state.population.kinds["strategy"]).tolist()
    names = [f"strategy {at}" if callable(each) else each for at, each in enumerate(scripted)]
    return names, dict(zip(names, scripted, strict=True))


def is_variant(modes: Modes, variant: TrainingVariant) -> Booleans:
    """Which modes in the table train this way."""
    return np.array([each == variant for each in modes.table.variants()])


def some_in_variant(
    devices: Profiles, modes: Modes, variant: TrainingVariant, streams: RandomStreams
) -> Integers:
    """Places in the table: a few devices train this way, and the others honestly."""
    matches, able = is_variant(modes, variant), devices.capacity > 0
    has_it = able & matches[np.vstack([modes.entry, modes.twin[modes.entry]])].any(axis=0)
    candidates = np.flatnonzero(has_it if has_it.any() else able)
    order = np.argsort(streams.uniform("who", devices.device[candidates]))
    places = modes.twin[modes.entry[0]]
    places[candidates[order[: max(int(_TRIED_AT_ONCE * able.sum()), 1)]]] = matches.argmax()
    return places


def placed(devices: Profiles, modes: Modes, places: Integers) -> Profiles:
    """The devices in the modes at these places, whether or not those are theirs."""
    return replace(devices, modes=replace(modes, entry=places[None], mode=0 * places))


def trial_effort(state: State, devices: Profiles, part: float) -> Effort:
    """Every device claims this part of its capacity, in the mode that it is in."""
    forgeries, names = named_forgeries(state)[1], devices.modes.now.forgery.tolist()
    scripted = np.fromiter((forgeries.get(name, name) for name in names), dtype=object)
    return Effort(devices, np.ceil(part * devices.capacity), scripted)


def trial_environment(state: State, streams: RandomStreams, **fields: Any) -> MarketEnvironment:
    """Training that nothing watches but what the `fields` name."""
    clients = state.population.client_data()
    return state.source.environment(clients=clients, streams=streams, is_logged=False, **fields)
