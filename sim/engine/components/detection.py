"""Keeping what devices foresee of their modes, such as flags, in step with what happens."""

import json
from dataclasses import replace

import numpy as np

from ....agents.base import Booleans, Floats
from ....agents.beliefs.detection import FlagRecord, SpotCheck
from ....agents.devices.modes import Modes, TrainingVariant
from ....agents.devices.participation import Participation
from ....agents.game.game import Game
from ....agents.random_streams import RandomStreams
from ...environments.source import Measurement, Work
from ...scenario.documents import as_written
from ...scenario.families import DETECTOR
from ...scenario.sanctions import SANCTIONS
from ..population.mode_table import modes_of
from ..state import World
from .calibration_trials import is_variant, named_forgeries, placed, some_in_variant, trial_work

_TRIALS = (1.0, 1.0, 0.5, 1.0, 0.5, 1.0, 0.5, 1.0)
"""The part of its capacity that every device claims in each."""
_ENOUGH_UPLOADS = 32


def foresee_modes(world: World, streams: RandomStreams) -> None:
    """For the round that is opening. A way of training that is new is calibrated now."""
    population, now = world.population, world.now
    if not (world.truth.modes or now.fine is not None):
        return
    names, forgeries = named_forgeries(world)
    if modes := modes_of(population, now, names):
        table = world.source.mode_table(
            population.client_data(), replace(world.truth, modes=modes), forgeries
        )
        chance = _flag_chances(world, modes, streams)
        modes = replace(modes, table=replace(table, flag_chance=chance))
        modes = _with_absences(world, modes)
    world.take_modes(modes)


def learn_flags(world: World, game: Game, choice: Floats, measured: Measurement) -> None:
    """Add a round's verdicts to the records. Those of all the ways on offer fade."""
    modes = game.truth.modes
    if not (modes and world.now.screening and world.now.fine is not None):
        return
    variants, records = modes.table.variants(), dict(world.flag_records)
    uploaded = game.truth.received(choice) > 0
    if game.truth.timing:
        uploaded &= measured.screened
    for variant in dict.fromkeys(variants):
        seen = uploaded & is_variant(modes, variant)[modes.places]
        if (key := _key(world, variant)) in records:
            records[key] = records[key].after(int(measured.flagged[seen].sum()), int(seen.sum()))
    world.flag_records = records


def _with_absences(world: World, modes: Modes) -> Modes:
    """A detector cannot flag a device that is away. A cohort is taken to be drawn as last time."""
    now, population = world.now, world.population
    if not (world.truth.timing and now.screening and now.training):
        return modes
    as_before = replace(world.truth, modes=modes).in_modes(population.last_modes())
    part = np.max(Participation.of(as_before, np.maximum(population["choice"], 0)).asked_part())
    watched = min(now.screening.rounds, now.training.communication_rounds)
    return replace(modes, watched=watched, asked_part=float(part))


def _flag_chances(world: World, modes: Modes, streams: RandomStreams) -> Floats:
    """For each mode in the table."""
    detector, variants = world.now.detector, modes.table.variants()
    if world.now.fine is None or not world.truth.capacity.any():
        return np.zeros(len(variants))
    if isinstance(detector, SpotCheck):
        return np.where(modes.table.forges, detector.chance, 0.0)
    keys = {variant: _key(world, variant) for variant in variants}
    world.flag_records = world.flag_records | {
        key: FlagRecord(_tried(world, modes, variant, streams))
        for variant, key in keys.items()
        if key not in world.flag_records
    }
    return np.array([world.flag_records[keys[variant]].chance for variant in variants])


def _tried(world: World, modes: Modes, variant: TrainingVariant, streams: RandomStreams) -> float:
    """How often the detector flags a few devices that train this way, among honest ones."""
    flagged = seen = 0
    for number, part in enumerate(_TRIALS):
        trial = RandomStreams(streams.key(f"trial {number} of the detector"))
        places = some_in_variant(world.truth, modes, variant, trial)
        # The late are never flagged, so none is late.
        devices = placed(world.truth, modes, places).with_deadline(np.inf)
        work = trial_work(world, devices, part, trial)
        work = replace(work, detector=world.now.screening, until_verdict=True).timed(devices)
        tried = (devices.capacity > 0) & is_variant(modes, variant)[places]
        measured = world.source.trial(_always_there(work, tried))
        watched = tried & (measured.screened if work.participation else True)
        flagged, seen = flagged + measured.flagged[watched].sum(), seen + watched.sum()
        if seen >= _ENOUGH_UPLOADS and number >= 2:
            break
    return float(flagged / max(seen, 1))


def _always_there(work: Work, tried: Booleans) -> Work:
    """A trial learns nothing from the absence of the devices that it is about."""
    if not (participation := work.participation):
        return work
    chance = np.where(tried, 1.0, participation.chance)
    return replace(work, participation=replace(participation, chance=chance))


def _key(world: World, variant: TrainingVariant) -> str:
    """Another detector has records of its own. Another fine does not."""
    table = as_written(DETECTOR.table(world.now.detector))
    return json.dumps(
        [variant.key, {key: table[key] for key in sorted(table.keys() - SANCTIONS.keys())}]
    )
