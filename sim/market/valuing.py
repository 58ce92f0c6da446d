"""Keeping the devices' foresight of their values in step with what is measured."""

from dataclasses import replace

import numpy as np

from ...agents.base import Booleans, Floats
from ...agents.devices.modes import Way
from ...agents.devices.profiles import Profiles
from ...agents.game.expectation import Expectation
from ...agents.game.game import Game
from ...agents.game.options import STAY_OUT
from ...agents.game.value_record import ValueScale, believed_values, surprises, ways_of
from ...agents.game.values import ValueForecast
from ...agents.luck import Luck
from ..accuracy.source import Measurement
from .people.population import VALUE_RECORD, under
from .people.records import VALUE_PRIOR, keep_value_records, value_records
from .trials import is_way, placed, some_in_way, trial_work
from .world import World

_TRIALS = (0.5, 1.0)
"""The part of its capacity that every device claims in each."""
_DATA = ("capacity", "quality", "right_labels", "local_steps")
"""A device is measured again when one of these changes."""


def value_forecast(world: World, belief: Expectation, luck: Luck) -> ValueForecast | None:
    """For the round that is opening, if it has values. What is new in it is calibrated now."""
    if not world.now.has_values(world.mechanism):
        return None
    people, truth = world.population, world.truth
    if world.valuation and world.mechanism.buys == "samples" and truth.capacity.any():
        _calibrate(world, belief, luck)
    records = value_records(people, ways_of(truth))
    last = truth.in_modes(people.last_modes())
    return records.forecast(world.value_scale, belief, last, people["choice"])


def learn_values(world: World, game: Game, choice: Floats, measured: Measurement) -> None:
    """Take in a round's values. Those of the flagged were cut short, and so tell nothing."""
    if not world.valuation or measured.value is None or measured.diverged:
        return
    counted = np.where(measured.flagged, STAY_OUT, game.truth.received(choice))
    believed = believed_values(game.context.belief, game.truth, counted)
    values = np.where(counted > 0, measured.value, 0.0)
    if (counted > 0).any():
        world.value_scale = world.value_scale.after(believed, values)
    records = value_records(world.population, ways_of(game.truth))
    records = records.after(believed, values, np.maximum(counted, 0), game.truth)
    keep_value_records(world.population, records)


def forget_values(world: World) -> None:
    """Start afresh, since one valuation's numbers say little of another's."""
    world.value_scale = ValueScale()
    for prefix in VALUE_RECORD, VALUE_PRIOR:
        world.population.take_records(prefix, {})


def _calibrate(world: World, belief: Expectation, luck: Luck) -> None:
    """Give each device its prior in each way: its own surprise, and that way's beside it."""
    people, truth = world.population, world.truth
    kept, unknown = under(VALUE_PRIOR, people.records), np.full(len(people), np.nan)
    data = {key: np.nan_to_num(people[key], nan=-1) for key in _DATA}
    is_new = np.any([kept.get(key, unknown) != each for key, each in data.items()], axis=0)
    if is_new.any():
        kept |= data | {"own": np.where(is_new, _own(world, belief, luck), kept.get("own", 0))}
    for way in dict.fromkeys(ways_of(truth)):
        inherited = kept["own"] * (0 if way.forgery else way.care)
        of_way = (kept.get(way.key, unknown) - inherited)[~is_new]
        is_known = np.isfinite(of_way).any()
        if is_known and not is_new.any():
            continue
        extra = of_way[0] if is_known else _of_way(world, belief, way, inherited, luck)
        kept[way.key] = inherited + extra
    offered = {*_DATA, "own", *(way.key for way in ways_of(truth))}
    people.take_records(VALUE_PRIOR, {key: kept[key] for key in kept if key in offered})


def _own(world: World, belief: Expectation, luck: Luck) -> Floats:
    """Each device's mean surprise when all train honestly. The first trials also set the scale."""
    truth, has_scale, found = world.truth, bool(world.value_scale.believed), []
    if modes := truth.modes:
        truth = placed(truth, modes, modes.twin[modes.entry[0]])
    for number, part in enumerate(_TRIALS):
        trial = Luck(luck.key(f"trial {number} of values"))
        believed, measured, claimed = _tried(world, belief, truth, part, trial)
        found.append(surprises(believed, measured, claimed))
        if not has_scale:
            world.value_scale = world.value_scale.after(believed, measured)
    return np.mean(found, axis=0)


def _of_way(world: World, belief: Expectation, way: Way, inherited: Floats, luck: Luck) -> float:
    """The mean surprise of a few devices that train this way, beyond what they have `inherited`."""
    truth, modes, found = world.truth, world.truth.modes, []
    if not modes or is_way(modes, way)[modes.twin[modes.entry[0]]].all():
        return 0.0
    for number, part in enumerate(_TRIALS):
        trial = Luck(luck.key(f"trial {number} of values"))
        places = some_in_way(truth, modes, way, trial)
        believed, measured, claimed = _tried(
            world, belief, placed(truth, modes, places), part, trial
        )
        tried: Booleans = is_way(modes, way)[places] & (claimed > 0)
        others = ~tried if believed[~tried].any() else True
        found += (surprises(believed, measured, claimed, others) - inherited)[tried].tolist()
    return float(np.mean(found))


def _tried(
    world: World, belief: Expectation, devices: Profiles, part: float, luck: Luck
) -> tuple[Floats, Floats, Floats]:
    """The believed values, the measured ones and the claims of one trial, in which none is late."""
    devices = devices.with_deadline(np.inf)
    work = trial_work(world, devices, part, luck)
    measured = world.source.trial_values(replace(work, has_values=True, valuation=world.valuation))
    choice = np.where(work.claimed > 0, work.claimed, STAY_OUT)
    return believed_values(belief, devices, choice), measured, work.claimed
