"""How a scenario's groups become devices: at the start, in events, and through turnover."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ....agents.base import Integers
from ....agents.random_streams import RandomStreams
from ...scenario.distributions import ANY_NUMBER, OPTIONAL_SPANS, SPANS, Distribution
from ...scenario.groups import PRICING, SIZING, Group
from ...scenario.merging import as_table
from ...scenario.principals import BEHIND
from ...scenario.scenario import Scenario, Stage
from .kinds import KINDS
from .table import ATTRIBUTE, Population, as_stored

SETTINGS = (*SPANS, "keeps_model", "falls_back", "tests_on", *KINDS)
"""The keys of a group that each become a column."""
_KEYS = (*SETTINGS, "attributes", *OPTIONAL_SPANS, *BEHIND)
_SPANS = SPANS | OPTIONAL_SPANS


def _changed_keys(stage: Stage) -> dict[str, set[str]]:
    """The keys that a stage sets, by group. At the start, everything is a change."""
    groups = stage.changes.get("devices", {}) if stage.round else stage.settings.devices
    keys = {name: set(as_table(changes, "") or ()) for name, changes in groups.items()}
    return keys | {name: {"share", *keys.get(name, ())} for name in stage.resized}


def apply_stage(population: Population, stage: Stage) -> None:
    """Bring the groups that a stage changes into line with it."""
    changed, streams = _changed_keys(stage), RandomStreams(stage.settings.seed)
    for name in (name for name in population.groups if name in changed):
        group, keys = stage.settings.devices[name], changed[name]
        resized = bool(keys & {*SIZING, "file", "owners"})
        if resized:
            _seat_owners(population, name, group)
            _empty_surplus_seats(population, name, group.size)
        if len(rows := population.rows_of(name)):
            numbers, seats = population["device"][rows], population["seat"][rows]
            population.change(
                rows, _draw(population, group, _redrawn(keys), numbers, seats, streams)
            )
        if resized:
            taken = population["seat"][rows] if len(rows) else []
            vacant = np.setdiff1d(np.arange(group.size), taken)
            _admit(population, name, group, vacant[: group.size - len(rows)], streams)


def apply_to_single_devices(
    population: Population, stage: Stage, among: Collection[int]
) -> list[int]:
    """Set what a stage says of the devices with some numbers. Returns those that are not there."""
    absent = []
    for number, keys in (it for it in stage.changed_devices.items() if it[0] in among):
        if not len(rows := np.flatnonzero(population["device"] == number)):
            absent.append(number)
            continue
        for key, value in keys.items():
            value = population.kinds.place_of(key, value) if key in KINDS else value
            population.change(rows, {key: np.array([value])})
    return absent


def renumbered_modes(before: Scenario, stage: Stage) -> list[str]:
    """The groups in which an event gives some mode another number, or removes it."""
    return [
        name
        for name, group in stage.changed_groups.items()
        if name in before.devices
        and (old := list(before.devices[name].offered_modes))
        and list(group.offered_modes)[: len(old)] != old
    ]


def turn_over(population: Population, settings: Scenario, streams: RandomStreams) -> bool:
    """Let devices leave and enter at the scenario's rates. Returns whether any did."""
    turnover = settings.turnover
    if not turnover:
        return False
    leaves = streams.uniform("leave", population["device"]) < turnover.rate
    vacated_group, vacated_seat = population["group"][leaves], population["seat"][leaves]
    if turnover.entry_rate is not None and leaves.all():
        leaves[-1] = False  # nobody may come to replace them, and a market needs one device
    population.keep(~leaves)
    stayed, first_place = len(population), 0
    for name, group in settings.devices.items():
        if turnover.entry_rate is None:
            seats = np.sort(vacated_seat[vacated_group == population.groups.index(name)])
        else:
            # Luck goes by the place among all groups' seats, whatever the groups are called.
            draws = streams.uniform("enter", first_place + np.arange(group.size))
            first_place += group.size
            seats = np.flatnonzero(draws < turnover.entry_rate)
            if group.owner_names:  # an owner can come back, but not be there twice
                seats = np.setdiff1d(seats, population["seat"][population.rows_of(name)])
        _admit(population, name, group, seats, RandomStreams(streams.seed))
    return bool(leaves.any()) or len(population) > stayed


def _redrawn(keys: set[str]) -> Collection[str]:
    """The keys to draw again when these change. A cost and a local optimum replace each other."""
    keys = keys | {"attributes"} if "sector" in keys else keys
    if "file" in keys:
        return keys | set(_KEYS).difference(BEHIND)
    return keys | set(PRICING) if keys & set(PRICING) else keys


def _seat_owners(population: Population, name: str, group: Group) -> None:
    """A device stays with its owner. One whose owner is no longer listed gets a surplus seat."""
    if not len(rows := population.rows_of(name)):
        return
    seats = {owner: seat for seat, owner in enumerate(group.owner_names or ())}
    present = population["owner"][rows].tolist()
    if seats or any(present):
        population.change(
            rows, {"seat": np.array([seats.get(each, group.size) for each in present])}
        )


def _empty_surplus_seats(population: Population, name: str, size: int) -> None:
    if len(rows := population.rows_of(name)):
        stays = np.ones(len(population), dtype=bool)
        stays[rows] = False
        seated = rows[population["seat"][rows] < size]
        stays[seated[:size]] = True
        population.keep(stays)


def _admit(
    population: Population, name: str, group: Group, seats: Integers, streams: RandomStreams
) -> None:
    numbers = population.next_numbers(len(seats))
    settings = _draw(population, group, _KEYS, numbers, seats, streams)
    if group.owner_names:
        settings["owner"] = np.array(group.owner_names)[seats]
    population.add(name, seats, settings)


def _draw(
    population: Population,
    group: Group,
    keys: Collection[str],
    numbers: Integers,
    seats: Integers,
    streams: RandomStreams,
) -> dict[str, np.ndarray]:
    """The columns for some of a group's keys. A draw goes by number, and a list by seat."""

    def column(name: str, value: Any) -> np.ndarray:
        if isinstance(value, Distribution):
            share = streams.uniform(f"devices/{name}", numbers)
            return _SPANS.get(name, ANY_NUMBER).draw(value, share)
        values = np.atleast_1d(np.nan if value is None else value)
        values = values.astype(np.float64) if name in _SPANS else values
        return values[seats % max(len(values), 1)]

    drawn = {}
    for key in (key for key in _KEYS if key in keys):
        value = group.value(key)
        if key == "attributes":
            named = {"name": group.owner_names} if group.owner_names else {}
            for name, own in (population.blanks | named | group.all_attributes()).items():
                drawn[ATTRIBUTE + name] = column(ATTRIBUTE + name, own)
        elif key in OPTIONAL_SPANS:
            if key in population.optional:
                drawn[key] = column(key, population.optional[key] if value is None else value)
        elif key in BEHIND:
            if population.behind:
                drawn[key] = column(key, BEHIND[key] if value is None else value)
        elif key in KINDS:
            places = {id(kind): population.kinds.place_of(key, kind) for kind in group.members(key)}
            listed = value if isinstance(value, tuple) else (value,)
            drawn[key] = column(key, np.array([places[id(kind)] for kind in listed], np.int64))
        else:
            drawn[key] = column(key, as_stored(key, value))
    return drawn
