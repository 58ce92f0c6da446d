"""Who is in the market: named arrays with one entry per device present, in order of number."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np

from ....agents.base import Booleans, Floats, Integers
from ....agents.devices.timing import UNTIMED
from ...copying import Copyable
from ...environments.base import ClientData
from ...scenario.principals import BEHIND
from ...scenario.scenario import Scenario
from .kinds import Kinds

ATTRIBUTE = "attribute/"
"""What the column of one of the user's own attributes starts with."""
VALUE_RECORD = "value/"
"""What the records start with from which a device foresees its value."""
OF_THE_SERVER = ("server/", "last/")
"""What those start with in which the server remembers a device, and its last round."""
KNOWN = "known"
"""The record of whom an algorithm that continues may remember."""
PRIOR_VALUE = "prior value/"
"""What those start with that hold what trials found of a device's value."""
_BY_SERVER = (*OF_THE_SERVER, VALUE_RECORD, PRIOR_VALUE, KNOWN)
"""Each named server has its own of these, whose keys end in a slash and its name."""
_MODE, _REPORT = "mode/", "report/"
_ALIASING = {"alias_of": -1, "alias": 0}
Columns = Mapping[str, np.ndarray]


def as_stored(key: str, values: Any) -> Any:
    """A key's values for its column. `tests_on` is true for "own", since text takes 24 bytes."""
    return np.asarray(values) == "own" if key == "tests_on" else values


def under(prefix: str, arrays: Columns) -> dict[str, np.ndarray]:
    """The arrays whose names start so, by the rest of their names."""
    return {
        key.removeprefix(prefix): each for key, each in arrays.items() if key.startswith(prefix)
    }


class Population(Copyable):
    """The devices' settings, and what they carry from round to round.

    There is a column for each key of a group, with NaN for one that is still to be filled in, and:

    - `device`, its number, and `group`, its group's place in `groups`;
    - `seat`, its place in its group's lists;
    - `owner`, whose rows it holds, or "" if it is dealt some;
    - `node`, its place in a network, or −1 until it needs one;
    - `choice`, its latest, or NaN before its first;
    - `lie`, the factor on its cost that its strategy reports, or NaN.

    A run with principals also has the keys in `BEHIND`. A false name has a row, with its member's
    settings, that one's number as `alias_of`, and its own place among the names as `alias`.

    A column is never changed in place, only replaced. So whoever holds one, such as the log or a
    snapshot, keeps what it saw.
    """

    def __init__(self, scenario: Scenario) -> None:
        groups = (name for stage in scenario.stages for name in stage.settings.devices)
        self.groups = list(dict.fromkeys(groups))
        self.kinds = Kinds(scenario)
        self._keeps_models = scenario.continues
        self.blanks = _blank_attributes(scenario)
        """Each attribute's value for the devices that lack it."""
        self.optional = _optional_keys(scenario)
        """The keys that only some runs have columns for, each with its neutral value."""
        self.behind = BEHIND | _ALIASING if scenario.has_principals else {}
        """The columns that say who is behind a device, if the run has them, as they start."""
        self.memory: dict[str, np.ndarray] = {}
        """The strategies' arrays. Devices are the last axis."""
        self.records: dict[str, Floats] = {}
        """What else is known of each device's past, with NaN for a newcomer. Unlike `memory`, it
        outlasts a change of strategy. The dictionary is replaced, and never changed."""
        self._columns: dict[str, np.ndarray] = {}
        self._next_number = 0

    def _detach(self, copies: dict[int, Any]) -> None:
        self.memory = _shared(self.memory)

    def __len__(self) -> int:
        return len(self._columns.get("device", ()))

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name]

    def columns(self) -> dict[str, np.ndarray]:
        """All the columns, as they are now."""
        return dict(self._columns)

    def attributes(self) -> dict[str, np.ndarray]:
        """What plug-ins read as attributes: the user's own columns, and the `optional` ones."""
        optional = {key: self._columns[key] for key in self.optional}
        return optional | under(ATTRIBUTE, self._columns)

    def rows_of(self, group: str) -> Integers:
        """Where a group's devices are."""
        return np.flatnonzero(self._columns.get("group", np.empty(0)) == self.groups.index(group))

    def has(self, numbers: Integers) -> Booleans:
        """Which of these devices are present."""
        present = self["device"]
        return present[np.minimum(present.searchsorted(numbers), len(present) - 1)] == numbers

    def remembered(self, place: int) -> dict[str, np.ndarray]:
        """The arrays of the strategy at this place in `kinds`, by name."""
        return under(f"{place}/", self.memory)

    def client_data(self) -> ClientData:
        """The columns that decide what the devices train on."""
        return ClientData(**{name: self[name] for name in ClientData.__dataclass_fields__})

    def reported_cost(self) -> Floats:
        """What each device tells the server."""
        lie = self["lie"]
        return self["cost"] * np.where(np.isnan(lie), self["reported_cost_factor"], lie)

    def next_numbers(self, count: int) -> Integers:
        """The numbers that the next newcomers will get. None was ever used."""
        return np.arange(self._next_number, self._next_number + count)

    def add(self, group: str, seats: Integers, settings: Columns) -> None:
        """Let new devices into a group."""
        count = len(seats)
        new = {
            "device": self.next_numbers(count),
            "group": np.full(count, self.groups.index(group)),
            "seat": seats,
            "owner": np.full(count, ""),
            "node": np.full(count, -1),
            "choice": np.full(count, np.nan),
            "lie": np.full(count, np.nan),
            **{key: np.full(count, value) for key, value in self.behind.items()},
            **settings,
        }
        self._next_number += count
        if self._columns:
            new = {key: np.concatenate([self[key], values]) for key, values in new.items()}
        self._columns = new
        self.memory = {
            key: np.concatenate([values, np.zeros((*values.shape[:-1], count))], axis=-1)
            for key, values in self.memory.items()
        }
        unknown = np.full(count, np.nan)
        self.records = {key: np.append(values, unknown) for key, values in self.records.items()}

    def keep(self, stays: Booleans | Integers) -> None:
        """Keep only the devices in a mask, or at some rows. Repeated rows make a stack."""
        self._columns = {key: values[stays] for key, values in self._columns.items()}
        self.memory = {key: values[..., stays] for key, values in self.memory.items()}
        self.records = {key: values[stays] for key, values in self.records.items()}

    def allow_principals(self) -> None:
        """Add the columns that say who is behind a device, where the scenario has no need."""
        self.behind = BEHIND | _ALIASING
        blank = {key: np.full(len(self), value) for key, value in self.behind.items()}
        self._columns = blank | self._columns

    def add_aliases(self, earlier: "Population | None") -> Integers:
        """Give each real member the false names that it should have, with the past that they had
        in an `earlier` population. Returns, for each row, the one that its member had until now.
        """
        rows = np.arange(len(self)).repeat(self["names"])
        place = np.arange(len(rows)) - rows.searchsorted(rows)
        self.keep(rows)
        aliases, member = np.flatnonzero(place), self["device"]
        self._columns |= {"alias_of": np.where(place > 0, member, -1), "alias": place}
        self.forget_reputation(aliases)
        were = zip(earlier["alias_of"], earlier["alias"], strict=True) if earlier else ()
        known = {name: row for row, name in enumerate(were)}
        old = np.array([known.get((member[at], place[at]), -1) for at in aliases], dtype=np.int64)
        self._write("device", aliases[old < 0], self.next_numbers(count := int((old < 0).sum())))
        self._next_number += count
        if earlier:
            self._take_past(aliases[old >= 0], earlier, old[old >= 0])
        self.keep(order := np.argsort(self["device"]))
        return rows[order]

    def _take_past(self, rows: Integers, other: "Population", theirs: Integers) -> None:
        """Give some rows the numbers, choices and records of another population's."""
        for key in "device", "choice", "lie":
            self._write(key, rows, other[key][theirs])
        self.records = {key: values.copy() for key, values in self.records.items()}
        for key in self.records.keys() & other.records.keys():
            self.records[key][rows] = other.records[key][theirs]
        goes_on = self["strategy"][rows] == other["strategy"][theirs]
        for key in self.memory.keys() & other.memory.keys():
            self.memory[key][..., rows[goes_on]] = other.memory[key][..., theirs[goes_on]]

    def change(self, rows: Integers, settings: Columns) -> None:
        """Give some devices other settings."""
        for key, values in settings.items():
            if key == "tests_on" and self._keeps_models and (self[key][rows] != values).any():
                raise ValueError(
                    "tests_on: cannot change while training continues, since a device knows the "
                    "model that it keeps by one test only"
                )
            if key == "strategy":
                self._adopt(rows, values)
            else:
                self._write(key, rows, values)

    def reset_strategies(self, strategy: Any) -> None:
        """Give all the devices one strategy, without a look at those that they had."""
        self._columns["strategy"] = np.full(len(self), self.kinds.place_of("strategy", strategy))

    def take_sizes(self, dealt: ClientData) -> None:
        """Note the sizes that were filled in when the data was dealt."""
        self._columns |= {"capacity": dealt.capacity, "samples": dealt.samples}

    def take_choices(self, choice: Floats) -> None:
        """Note every device's latest choice."""
        self._columns["choice"] = choice

    def last_modes(self) -> Integers:
        """The number of each device's latest mode. A newcomer is in its first."""
        if _MODE not in self.records:
            return np.zeros(len(self), dtype=np.int64)
        return np.nan_to_num(self.records[_MODE]).astype(np.int64)

    def take_modes(self, mode: Integers) -> None:
        """Note every device's latest mode."""
        self.take_records(_MODE, {"": mode.astype(np.float64)})

    def forget_modes(self, rows: Integers) -> None:
        """Put devices whose modes were renumbered in their first, with nothing learned of any."""
        self.take_modes(np.where(np.isin(np.arange(len(self)), rows), 0, self.last_modes()))
        self._forget_memory(rows)

    def lies(self, key: str) -> Floats:
        """The factors that strategies put on their devices' true values of a key, or NaN."""
        if key == "cost":
            return self["lie"]
        return self.records.get(_REPORT + key, np.full(len(self), np.nan))

    def other_lies(self) -> dict[str, Floats]:
        """The factors on whatever any device lies about besides its cost, by key."""
        return {key: np.nan_to_num(it, nan=1) for key, it in under(_REPORT, self.records).items()}

    def take_lies(self, lies: Floats, key: str = "cost") -> None:
        """Note every device's factor on a key."""
        if key == "cost":
            self._columns["lie"] = lies
        else:
            self.take_records(_REPORT + key, {} if np.isnan(lies).all() else {"": lies})

    def forget_reputation(self, rows: Integers) -> None:
        """Let the server know no more of these devices than of newcomers."""
        self._forget_records((*OF_THE_SERVER, KNOWN), rows)

    def take_records(self, prefix: str, records: Mapping[str, Floats]) -> None:
        """Put these in the place of all the records that start with `prefix`."""
        others = {key: each for key, each in self.records.items() if not key.startswith(prefix)}
        self.records = others | {prefix + name: values for name, values in records.items()}

    def at_server(self, name: str, choice: Floats) -> "Population":
        """The devices as a named server knows them: with its records, and its members' choices."""
        own, ending = copy(self), f"/{name}"
        own._columns = self._columns | {"choice": choice}  # noqa: SLF001
        own.records = {
            key.removesuffix(ending) if key.startswith(_BY_SERVER) else key: each
            for key, each in self.records.items()
            if key.endswith(ending) or not key.startswith(_BY_SERVER)
        }
        return own

    def take_records_of(self, name: str, records: Mapping[str, Floats]) -> None:
        """Take back the records of `at_server`, as they are now."""
        self.forget_server(name)
        others = {key: each for key, each in self.records.items() if key.startswith(_BY_SERVER)}
        self.records = others | {
            f"{key}/{name}" if key.startswith(_BY_SERVER) else key: each
            for key, each in records.items()
        }

    def forget_server(self, name: str) -> None:
        """Drop all that a named server knows of the devices."""
        self.records = {
            key: each
            for key, each in self.records.items()
            if not (key.startswith(_BY_SERVER) and key.endswith(f"/{name}"))
        }

    def forget_choices(self, first_number: int = 0) -> None:
        """Make the devices from this number on ones that have not chosen yet."""
        self.take_choices(np.where(self["device"] >= first_number, np.nan, self["choice"]))

    def start_choices(self, first: Floats) -> None:
        """Give the devices that have not chosen yet the choice that they start from."""
        self.take_choices(np.where(np.isnan(self["choice"]), first, self["choice"]))

    def place_in_network(self, nodes: Integers) -> None:
        """Put the devices that have no node yet on the first of these."""
        rows = np.flatnonzero(self["node"] < 0)
        self._write("node", rows, nodes[: len(rows)])

    def saved(self) -> dict[str, Any]:
        """The arrays for a checkpoint. `kinds` has a state of its own."""
        return {
            "columns": self.columns(),
            "memory": _shared(self.memory),
            "records": self.records,
            "next": self._next_number,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        """Go back to a checkpoint. Columns that only a later event brings are blank."""
        count = len(saved["columns"]["device"])
        blank = {ATTRIBUTE + name: np.full(count, value) for name, value in self.blanks.items()}
        blank |= {
            key: np.full(count, value) for key, value in (self.optional | self.behind).items()
        }
        self._columns = blank | saved["columns"]
        self.memory = _shared(saved["memory"])
        self.records = saved["records"]
        self._next_number = saved["next"]

    def _write(self, key: str, rows: Integers, values: np.ndarray | float) -> None:
        column = self[key].astype(np.result_type(self[key], values))  # a copy, and wide enough
        column[rows] = values
        self._columns[key] = column

    def _adopt(self, rows: Integers, strategy: Integers) -> None:
        """Give devices these strategies. Those that change forget what the old one left behind."""
        changes = self["strategy"][rows] != strategy
        rows, strategy = rows[changes], strategy[changes]
        if not len(rows):
            return
        forges = np.array([bool(each.forges()) for each in self.kinds["strategy"]])
        # What a faker really gave is 0, and that is the choice that it keeps until it revises.
        self._write("choice", rows[forges[self["strategy"][rows]] & (self["choice"][rows] > 0)], 0)
        turned = np.zeros(len(self), dtype=bool)  # a forger's values say nothing of honest work
        turned[rows] = forges[self["strategy"][rows]] != forges[strategy]
        of_values = under(VALUE_RECORD, self.records).items()
        self.take_records(
            VALUE_RECORD, {key: np.where(turned, np.nan, each) for key, each in of_values}
        )
        self._write("strategy", rows, strategy)
        self._write("lie", rows, np.nan)
        self._forget_records((_REPORT,), rows)
        self._forget_memory(rows)

    def _forget_records(self, prefixes: tuple[str, ...], rows: Integers) -> None:
        known = {key: it.copy() for key, it in self.records.items() if key.startswith(prefixes)}
        for values in known.values():
            values[rows] = np.nan
        self.records = self.records | known

    def _forget_memory(self, rows: Integers) -> None:
        for name, values in self.memory.items():
            self.memory[name] = values if values.flags.writeable else values.copy()
            self.memory[name][..., rows] = 0


def _shared(memory: Columns) -> dict[str, np.ndarray]:
    """The arrays, made read-only, so that whoever writes to one copies it first."""
    for values in memory.values():
        values.setflags(write=False)
    return dict(memory)


def _blank_attributes(scenario: Scenario) -> dict[str, Any]:
    """Each attribute's value for the groups that lack it: "" for text, else NaN or false."""
    blanks: dict[str, Any] = {}
    for stage in scenario.stages:
        for group in stage.changed_groups.values():
            if group.owner_names:
                blanks["name"] = ""
            for name, value in group.all_attributes().items():
                kind = np.asarray(value).dtype.kind
                if blanks.get(name) != "":
                    blanks[name] = {"U": "", "b": False}.get(kind, np.nan)
    return blanks


def _optional_keys(scenario: Scenario) -> dict[str, float]:
    groups = (group for stage in scenario.stages for group in stage.changed_groups.values())
    is_priced = scenario.all_modes or any(each.value("privacy_cost") is not None for each in groups)
    keys = dict(UNTIMED) if scenario.ever_keeps_time else {}
    keys |= {"privacy_cost": 0.0} if is_priced else {}
    return keys | ({"rivalry": 0.0} if scenario.ever_has_rivalry else {})
