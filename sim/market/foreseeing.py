"""Keeping what devices foresee of their modes, such as flags, in step with what happens."""

import json
from dataclasses import replace

import numpy as np

from ...agents.base import Booleans, Floats
from ...agents.devices.modes import Modes, Way
from ...agents.game.attendance import Attendance
from ...agents.game.flags import FlagRecord, SpotCheck
from ...agents.game.game import Game
from ...agents.luck import Luck
from ..accuracy.source import Measurement, Work
from ..scenario.components import DETECTOR
from ..scenario.documents import as_written
from ..scenario.sanctions import SANCTIONS
from .people.mode_table import modes_of
from .trials import is_way, named_forgeries, placed, some_in_way, trial_work
from .world import World

_TRIALS = (1.0, 1.0, 0.5, 1.0, 0.5, 1.0, 0.5, 1.0)
"""The part of its capacity that every device claims in each."""
_ENOUGH_UPLOADS = 32


def foresee_modes(world: World, luck: Luck) -> None:
    """For the round that is opening. A way of training that is new is calibrated now."""
    people, now = world.population, world.now
    if not (world.truth.modes or now.fine is not None):
        return
    names, forgeries = named_forgeries(world)
    if modes := modes_of(people, now, names):
        table = world.source.mode_table(
            people.holders(), replace(world.truth, modes=modes), forgeries
        )
        chance = _flag_chances(world, modes, luck)
        modes = replace(modes, table=replace(table, flag_chance=chance))
        modes = _with_absences(world, modes)
    world.take_modes(modes)


def learn_flags(world: World, game: Game, choice: Floats, measured: Measurement) -> None:
    """Add a round's verdicts to the records. Those of all the ways on offer fade."""
    modes = game.truth.modes
    if not (modes and world.now.screening and world.now.fine is not None):
        return
    ways, records = modes.table.ways(), dict(world.flag_records)
    uploaded = game.truth.received(choice) > 0
    if game.truth.timing:
        uploaded &= measured.screened
    for way in dict.fromkeys(ways):
        seen = uploaded & is_way(modes, way)[modes.places]
        if (key := _key(world, way)) in records:
            records[key] = records[key].after(int(measured.flagged[seen].sum()), int(seen.sum()))
    world.flag_records = records


def _with_absences(world: World, modes: Modes) -> Modes:
    """A detector cannot flag a device that is away. A cohort is taken to be drawn as last time."""
    now, people = world.now, world.population
    if not (world.truth.timing and now.screening and now.training):
        return modes
    as_before = replace(world.truth, modes=modes).in_modes(people.last_modes())
    part = np.max(Attendance.of(as_before, np.maximum(people["choice"], 0)).asked_part())
    watched = min(now.screening.rounds, now.training.communication_rounds)
    return replace(modes, watched=watched, asked_part=float(part))


def _flag_chances(world: World, modes: Modes, luck: Luck) -> Floats:
    """For each mode in the table."""
    detector, ways = world.now.detector, modes.table.ways()
    if world.now.fine is None or not world.truth.capacity.any():
        return np.zeros(len(ways))
    if isinstance(detector, SpotCheck):
        return np.where(modes.table.forges, detector.chance, 0.0)
    keys = {way: _key(world, way) for way in ways}
    world.flag_records = world.flag_records | {
        key: FlagRecord(_tried(world, modes, way, luck))
        for way, key in keys.items()
        if key not in world.flag_records
    }
    return np.array([world.flag_records[keys[way]].chance for way in ways])


def _tried(world: World, modes: Modes, way: Way, luck: Luck) -> float:
    """How often the detector flags a few devices that train this way, among honest ones."""
    flagged = seen = 0
    for number, part in enumerate(_TRIALS):
        trial = Luck(luck.key(f"trial {number} of the detector"))
        places = some_in_way(world.truth, modes, way, trial)
        # The late are never flagged, so none is late.
        devices = placed(world.truth, modes, places).with_deadline(np.inf)
        work = trial_work(world, devices, part, trial)
        work = replace(work, detector=world.now.screening, until_verdict=True).timed(devices)
        tried = (devices.capacity > 0) & is_way(modes, way)[places]
        measured = world.source.trial(_always_there(work, tried))
        watched = tried & (measured.screened if work.attendance else True)
        flagged, seen = flagged + measured.flagged[watched].sum(), seen + watched.sum()
        if seen >= _ENOUGH_UPLOADS and number >= 2:
            break
    return float(flagged / max(seen, 1))


def _always_there(work: Work, tried: Booleans) -> Work:
    """A trial learns nothing from the absence of the devices that it is about."""
    if not (attendance := work.attendance):
        return work
    chance = np.where(tried, 1.0, attendance.chance)
    return replace(work, attendance=replace(attendance, chance=chance))


def _key(world: World, way: Way) -> str:
    """Another detector has records of its own. Another fine does not."""
    table = as_written(DETECTOR.table(world.now.detector))
    return json.dumps(
        [way.key, {key: table[key] for key in sorted(table.keys() - SANCTIONS.keys())}]
    )
