"""Reading what formats 1 and 2 stored. Nothing here plays by their rules."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ....agents.devices.modes import NEUTRAL_MODES
from ....agents.devices.timing import UNTIMED
from ...engine.population.table import ATTRIBUTE
from .packing import packed

if TYPE_CHECKING:
    from ....federated.data.samples import OneSet, Samples
    from ....federated.matching import Match, Scale

_NOT_IN_FORMAT_1 = {"right_labels": np.nan, "owner": "", "falls_back": True, "tests_on": False}


def is_outdated(checkpoint: dict[str, Any]) -> bool:
    """Whether a checkpoint, or its outline, is of a release whose rounds may come out otherwise."""
    return bool(checkpoint) and "format" not in checkpoint


def migrated(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """The checkpoint, with all that an audit needs of its last round."""
    if not is_outdated(checkpoint):
        return checkpoint
    played = {"last_choices": checkpoint["played"]["choice"], "tolerance": {}, "records": {}}
    played |= {"last_mode": 0} | checkpoint["played"]
    modes, holdings = played.get("modes"), played.get("holdings")
    played |= {
        "alone": _curve(played["alone"]),
        "together": _belief(played["together"]),
        "holdings": _table("holdings", holdings) if holdings else None,
        "modes": _modes(modes) if modes else packed(NEUTRAL_MODES),
        "values": _forecast(played["values"], modes) if played.get("values") else None,
        "models": checkpoint.get("source", {}).get("delivery", {}),
    }
    played["trained"] = _trained(checkpoint.get("source", {}))
    population = {"records": {}} | checkpoint["population"]
    count = len(population["columns"]["device"])
    blank = {key: np.full(count, value) for key, value in _NOT_IN_FORMAT_1.items()}
    columns = blank | population["columns"]
    for key in UNTIMED if kept_time(played) else ():  # they were among the attributes
        values = columns.pop(ATTRIBUTE + key).astype(np.float64)
        columns[key] = np.where(np.isnan(values), UNTIMED[key], values)
    population["columns"] = columns
    return checkpoint | {"played": played, "population": population}


def _trained(source: dict[str, Any]) -> dict[str, Any]:
    """Weights were stored only if they were delivered, or were to be trained on."""
    if going_on := (source.get("lasting") or {}).get("now"):
        return {"weights": {key: going_on[key] for key in ("values", "counters")}}
    return {
        key: it for key, it in source.get("delivery", {}).items() if key in ("weights", "alone")
    }


def kept_time(played: dict[str, Any]) -> bool:
    """Whether the beliefs of a migrated round have the layer of time."""
    belief = played["together"]
    return belief["parts"].get("plateau", belief)["kind"] == "with_time"


def _table(kind: str, parts: dict[str, Any]) -> dict[str, Any]:
    return {"kind": kind, "parts": parts}


def _curve(old: dict[str, Any]) -> dict[str, Any]:
    if "plateau" not in old:
        return _table(old["form"], old["parameters"])
    parts = {"plateau": _curve(old["plateau"]), "kept": old["kept"], "rate": old["pace"]}
    return _table("warm_start_curve", parts)


def _belief(old: dict[str, Any], is_inner: bool = False) -> dict[str, Any]:
    """A layer was known by its keys. All modes neared their plateau at the ordinary rate."""
    if "plateau" in old:
        parts = {key: each for key, each in old.items() if key != "pace"}
        rate = _table("convergence_rate", old["pace"])
        return _table(
            "warm_start", parts | {"plateau": _belief(old["plateau"], True), "rate": rate}
        )
    for kind, inner in ("with_time", "punctual"), ("with_modes", "plain"):
        if inner in old:
            return _table(kind, old | {inner: _belief(old[inner], True)})
    if "form" not in old:
        return _table("fitted_belief", old)
    return _table("expectation", {"curve": _curve(old)}) if is_inner else _curve(old)


def _modes(old: dict[str, Any]) -> dict[str, Any]:
    """A key that modes did not have yet is at its default."""
    count = len(old["twin"])
    usual = {key: each.repeat(count) for key, each in vars(NEUTRAL_MODES.table).items()}
    return _table("modes", old | {"table": _table("mode_table", usual | old["table"])})


def _forecast(old: dict[str, Any], modes: dict[str, Any] | None) -> dict[str, Any]:
    """A device had one correction for honest work, and one for forgeries."""
    parts = dict(old)
    forged = parts.pop("correction_if_forged", old["correction"])
    forges = modes["table"]["forges"][modes["entry"]] if modes else [[False]]
    return _table(
        "value_forecast", parts | {"correction": np.where(forges, forged, old["correction"])}
    )


def as_read_then(dataset: Any, notes: list[str]) -> Any:
    """A table whose columns are categories, or left out, where a manifest's notes say they were."""
    from ...scenario.tables.sample_table import SampleTable

    def columns(note: str) -> tuple[str, ...]:
        return tuple(re.findall(f"(?m)^column (.+?): {note}", "\n".join(notes)))

    if not isinstance(dataset, SampleTable):
        return dataset
    then = {"categorical": columns(r"[\d,]+ categories"), "ignore": columns("left out")}
    return dataset.model_copy(update=then)


def as_split_then(source: "Samples | OneSet") -> "Samples":
    """The split that all seeds shared. A stored model's inputs are scaled by its training set."""
    from ....federated.data.samples import OneSet

    if not isinstance(source, OneSet):
        return source
    random, count = np.random.RandomState(0), math.ceil(len(source.y) / 5)
    if not source.owner_names:
        is_test = random.permutation(len(source.y)) < count
    else:
        count = min(count, len(source.y) - len(source.owner_names))
        is_test = _at_even_steps(source.owner, source.y, count, random)
    train = np.flatnonzero(~is_test)
    if source.kind != "table":
        train = train[np.argsort(source.owner[train], kind="stable")]
    return source.divided(train, np.flatnonzero(is_test))


def _at_even_steps(owner: np.ndarray, labels: np.ndarray, count: int, random: Any) -> np.ndarray:
    """Each owner kept one sample. Its others were lined up by class, and taken at even steps."""
    shuffled = random.permutation(len(owner))
    spare = np.delete(shuffled, np.unique(owner[shuffled], return_index=True)[1])
    line = spare[np.lexsort((labels[spare], owner[spare]))]
    lengths = np.bincount(owner[spare])
    ends = np.cumsum(lengths)
    parts = np.diff(np.rint(ends * count / max(len(line), 1)).astype(int), prepend=0)
    giver = np.repeat(np.arange(len(parts)), parts)
    turn = np.arange(count) - (np.cumsum(parts) - parts)[giver]
    start = (random.random(len(parts)) * lengths).astype(int)
    places = (start[giver] + turn * lengths[giver]) // parts[giver]
    return np.isin(np.arange(len(owner)), line[(ends - lengths)[giver] + places])


def forms_then(model: Any, samples: "Samples", scale: "Scale") -> Iterator["Match"]:
    """Every form that a model may have got its data in. The stored fingerprint tells which.

    Format 1 has none, and always had the first.
    """
    from ....federated.data.arrays import Data
    from ....federated.errors import TrainingError
    from ....federated.matching import Match, match
    from ....federated.tasks import Classification

    for each in (True, False) if scale == "auto" else (scale,):
        with suppress(TrainingError):
            today = match(model, samples, each, Classification())
            if not samples.prepared:
                yield Match(Data.of(samples, today.data.form), np.arange(len(samples.labels)))
            yield today
