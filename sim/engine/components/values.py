"""Keeping the devices' foresight of their values in step with what is measured."""

from dataclasses import replace

import numpy as np

from ....agents.base import Booleans, Floats
from ....agents.beliefs.expectation import Expectation
from ....agents.beliefs.value_record import ValueScale, believed_values, surprises, variants_of
from ....agents.beliefs.values import ValueForecast
from ....agents.devices.modes import TrainingVariant
from ....agents.devices.profiles import Profiles
from ....agents.game.game import Game
from ....agents.game.options import STAY_OUT
from ....agents.random_streams import RandomStreams
from ...environments.source import Measurement
from ..population.records import VALUE_PRIOR, keep_value_records, value_records
from ..population.table import VALUE_RECORD, under
from ..state import World
from .calibration_trials import is_variant, placed, some_in_variant, trial_work

_TRIALS = (0.5, 1.0)
"""The part of its capacity that every device claims in each."""
_DATA = ("capacity", "quality", "right_labels", "local_steps")
"""All are measured again when one of these changes for any device."""


def value_forecast(
    world: World, belief: Expectation, streams: RandomStreams
) -> ValueForecast | None:
    """For the round that is opening, if it has values. What is new in it is calibrated now."""
    if not world.now.has_values(world.mechanism):
        return None
    population, truth = world.population, world.truth
    if world.valuation and world.mechanism.buys == "samples" and truth.capacity.any():
        _calibrate(world, belief, streams)
    records = value_records(population, variants_of(truth))
    last = truth.in_modes(population.last_modes())
    return records.forecast(world.value_scale, belief, last, population["choice"])


def learn_values(world: World, game: Game, choice: Floats, measured: Measurement) -> None:
    """Take in a round's values. Those of the flagged were cut short, and so tell nothing."""
    if not world.valuation or measured.value is None or measured.diverged:
        return
    counted = np.where(measured.flagged, STAY_OUT, game.truth.received(choice))
    believed = believed_values(game.context.belief, game.truth, counted)
    values = np.where(counted > 0, measured.value, 0.0)
    if (counted > 0).any():
        world.value_scale = world.value_scale.after(believed, values)
    records = value_records(world.population, variants_of(game.truth))
    records = records.after(believed, values, np.maximum(counted, 0), game.truth)
    keep_value_records(world.population, records)


def forget_values(world: World) -> None:
    """Start afresh, since one valuation's numbers say little of another's."""
    world.value_scale = ValueScale()
    for prefix in VALUE_RECORD, VALUE_PRIOR:
        world.population.take_records(prefix, {})


def _calibrate(world: World, belief: Expectation, streams: RandomStreams) -> None:
    """Give each device its prior in each way: its own surprise, and that way's beside it.

    Its own is reckoned anew in each round, so that a refitted belief does not move its value.
    """
    population, truth = world.population, world.truth
    kept, unknown = under(VALUE_PRIOR, population.records), np.full(len(population), np.nan)
    data = {key: np.nan_to_num(population[key], nan=-1) for key in _DATA}
    is_new = any((kept.get(key, unknown) != each).any() for key, each in data.items())
    honest = placed(truth, modes, modes.twin[modes.entry[0]]) if (modes := truth.modes) else truth
    has_scale, found = bool(world.value_scale.believed), []
    for number, part in enumerate(_TRIALS):
        believed, claimed = _believed(belief, honest, part)
        name = f"trial {number}"
        data[name] = _measured(world, honest, number, streams) if is_new else kept[name]
        found.append(surprises(believed, data[name], claimed))
        if not has_scale:
            world.value_scale = world.value_scale.after(believed, data[name])
    for variant in dict.fromkeys(variants_of(truth)):
        inherited, name = (
            np.mean(found, axis=0) * (0 if variant.forgery else variant.care),
            f"of {variant.key}",
        )
        known = kept.get(name, unknown)[np.isfinite(kept.get(name, unknown))]
        extra = known[0] if len(known) else _of_variant(world, belief, variant, inherited, streams)
        data |= {name: np.full(len(population), extra), variant.key: inherited + extra}
    population.take_records(VALUE_PRIOR, data)


def _of_variant(
    world: World,
    belief: Expectation,
    variant: TrainingVariant,
    inherited: Floats,
    streams: RandomStreams,
) -> float:
    """The mean surprise of a few devices that train this way, beyond what they have `inherited`."""
    truth, modes, found = world.truth, world.truth.modes, []
    if not modes or is_variant(modes, variant)[modes.twin[modes.entry[0]]].all():
        return 0.0
    for number, part in enumerate(_TRIALS):
        places = some_in_variant(truth, modes, variant, _streams_of(number, streams))
        devices = placed(truth, modes, places)
        believed, claimed = _believed(belief, devices, part)
        tried: Booleans = is_variant(modes, variant)[places] & (claimed > 0)
        others = ~tried if believed[~tried].any() else True
        measured = _measured(world, devices, number, streams)
        found += (surprises(believed, measured, claimed, others) - inherited)[tried].tolist()
    return float(np.mean(found))


def _believed(belief: Expectation, devices: Profiles, part: float) -> tuple[Floats, Floats]:
    """The believed values and the claims of a trial, in which none is late."""
    claimed = np.ceil(part * devices.capacity)
    choice = np.where(claimed > 0, claimed, STAY_OUT)
    return believed_values(belief, devices.with_deadline(np.inf), choice), claimed


def _measured(world: World, devices: Profiles, number: int, streams: RandomStreams) -> Floats:
    work = trial_work(
        world, devices.with_deadline(np.inf), _TRIALS[number], _streams_of(number, streams)
    )
    return world.source.trial_values(replace(work, has_values=True, valuation=world.valuation))


def _streams_of(number: int, streams: RandomStreams) -> RandomStreams:
    return RandomStreams(streams.key(f"trial {number} of values"))
