"""What is kept of each device's past: for the server, and for the device itself."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ....agents.base import Floats
from ....agents.beliefs.value_record import ValueRecord, ValueRecords
from ....agents.devices.curves import WarmStartCurve
from ....agents.devices.modes import TrainingVariant
from ....agents.devices.profiles import Profiles
from ....agents.game.game import Game
from ....agents.game.mechanism import Mechanism, defines_hook
from ....agents.game.observed import Observed
from .table import VALUE_RECORD, Population, under

Records = Mapping[str, Floats]
_SERVER, _LAST, _MODEL = "server/", "last/", "model/"
PRIVACY_RECORD, VALUE_PRIOR = "privacy/", "prior value/"


def server_memory(records: Records, mechanism: Mechanism, devices: int) -> dict[str, Floats]:
    """What this mechanism remembers. It takes over what an earlier one kept by the same name."""
    kept, memory = under(_SERVER, records), {}
    for name, first in mechanism.first_memory().items():
        memory[name] = np.nan_to_num(kept.get(name, np.full(devices, np.nan)), nan=first)
        memory[name].setflags(write=False)
    return memory


def last_outcome(records: Records, devices: int) -> Observed:
    """What the server saw in the last round."""
    seen = {name: np.nan_to_num(each) for name, each in under(_LAST, records).items()}
    flags = {name: seen[name] > 0 for name in seen.keys() & {"joined", "flagged"}}
    return replace(Observed.nothing(devices), **seen | flags)


def note_outcome(population: Population, game: Game, outcome: Observed) -> None:
    """Keep what the server saw, and let the mechanism bring its memory up to date."""
    population.take_records(
        _LAST, {name: each for name, each in vars(outcome).items() if each.any()}
    )
    memory = dict(game.context.memory)
    if defines_hook(type(game.mechanism), "remember"):
        changed = game.mechanism.remember(dict(memory), game.shown, outcome)
        if not isinstance(changed, Mapping) or changed.keys() - memory.keys():
            raise game.broken(
                "must return a dictionary from remember, with names from first_memory"
            )
        for name, given in changed.items():
            values = np.asarray(given, dtype=np.float64)
            if values.shape not in ((), (len(population),)) or not np.isfinite(values).all():
                raise game.broken(f"must remember one finite number for each device as {name!r}")
            memory[name] = values + np.zeros(len(population))
    population.take_records(_SERVER, memory)


def value_records(population: Population, variants: Iterable[TrainingVariant]) -> ValueRecords:
    """How each device's values have differed from the believed ones, in these ways of training."""

    def column(name: str) -> Floats:
        return np.nan_to_num(population.records.get(name, np.zeros(len(population))))

    return ValueRecords(
        {
            variant.key: ValueRecord(
                prior=column(VALUE_PRIOR + variant.key),
                surprise=column(f"{VALUE_RECORD}surprise/{variant.key}"),
                seen=column(f"{VALUE_RECORD}seen/{variant.key}"),
            )
            for variant in variants
        }
    )


def keep_value_records(population: Population, records: ValueRecords) -> None:
    """A way takes no room until it has been measured in a round."""
    used = {key: each for key, each in records.by_variant.items() if each.seen.any()}
    kept = {f"surprise/{key}": each.surprise for key, each in used.items()}
    population.take_records(
        VALUE_RECORD, kept | {f"seen/{key}": it.seen for key, it in used.items()}
    )


def privacy_spent(population: Population, rho: Floats, first_newcomer: int) -> Floats:
    """Each device's ρ so far on a curve, with this round's. Uncounted rounds had no privacy."""
    uncounted = np.where(population["device"] < first_newcomer, np.inf, 0.0)
    before = population.records.get(PRIVACY_RECORD, uncounted)
    return np.where(np.isnan(before), 0.0, before) + rho


def keep_best_models(population: Population, truth: Profiles, enjoyed: Floats) -> None:
    """Where training continues, a device keeps the best model that it has had."""
    if isinstance(truth.curve, WarmStartCurve):
        population.take_records(_MODEL, {"accuracy": np.maximum(truth.curve.kept, enjoyed)})


def with_kept_models(truth: Profiles, population: Population) -> Profiles:
    """The devices as they stand alone, now that they have those models."""
    best = population.records.get(_MODEL + "accuracy")
    if best is None or not isinstance(truth.curve, WarmStartCurve):
        return truth
    return replace(truth, curve=replace(truth.curve, kept=np.fmax(truth.curve.kept, best))).solved()
