"""Who is in the market: named arrays with one entry per device present, in order of number."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ...agents.base import Booleans, Floats, Integers
from ...agents.devices.curves import Curve
from ...agents.devices.profiles import Profiles
from ...agents.devices.targets import can_be_optimum, cost_for_optimum, smallest_optimum
from ...agents.luck import Luck
from ...agents.payoffs import Payoffs
from ..errors import blame
from ..scenario.distributions import ATTRIBUTE, SPANS, Distribution
from ..scenario.groups import PRICING, Group
from ..scenario.merging import as_table
from ..scenario.scenario import Scenario, Stage

_KEYS = (*SPANS, "keeps_model", "payoff", "strategy", "attributes")
_ATTRIBUTE = "attribute/"


class Population:
    """The devices' types, and what they carry from round to round.

    `columns` holds the group's keys, with NaN for one that is still to be filled in, and:
    `device`, its number; `group`; `seat`, its place in the group's lists; `choice`, its latest;
    `node`, its place in a network, or −1 until it needs one;
    and `lie`, the factor on its cost that its strategy reports, or NaN.
    """

    def __init__(self, scenario: Scenario) -> None:
        groups = (name for stage in scenario.stages for name in stage.settings.devices)
        self.groups = list(dict.fromkeys(groups))
        self.kinds = {key: scenario.members(key) for key in ("payoff", "strategy")}
        self.blanks = _blank_attributes(scenario)
        self.columns: dict[str, np.ndarray] = {}
        self.memory: dict[str, np.ndarray] = {}
        self.next_number = 0
        self._luck = Luck(scenario.seed)

    def __len__(self) -> int:
        return len(self.columns.get("device", ()))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def rows_of(self, group: str) -> Integers:
        """Where a group's devices are."""
        return np.flatnonzero(self.columns.get("group", np.empty(0)) == self.groups.index(group))

    def begin(self, stage: Stage) -> None:
        """Apply an event's changes to the groups. At the start, everything is a change."""
        changes = stage.changes.get("devices", {}) if stage.round else stage.settings.devices
        for name in (name for name in self.groups if name in changes):
            group = stage.settings.devices[name]
            keys = set(as_table(changes[name], "") or ())
            resized = bool(keys & {"count", "file"})
            if resized and len(rows := self.rows_of(name)):
                stays = np.ones(len(self), dtype=bool)
                stays[rows] = False
                stays[rows[self["seat"][rows] < group.size][: group.size]] = True
                self.keep(stays)
            if len(rows := self.rows_of(name)):
                keys |= set(_KEYS if "file" in keys else PRICING if keys & set(PRICING) else ())
                drawn = self._draw(group, keys, self["device"][rows], self["seat"][rows])
                self.adopt(rows, drawn.pop("strategy", self["strategy"][rows]))
                for key, values in drawn.items():
                    self.columns[key] = self[key].astype(np.result_type(self[key], values))
                    self[key][rows] = values
            if resized:
                vacant = np.setdiff1d(
                    np.arange(group.size), self["seat"][rows] if len(rows) else []
                )
                self.add(name, group, vacant[: group.size - len(rows)])

    def add(self, name: str, group: Group, seats: Integers) -> None:
        """Let new devices in, with numbers that were never used."""
        count = len(seats)
        numbers = np.arange(self.next_number, self.next_number + count)
        self.next_number += count
        new = {"device": numbers, "group": np.full(count, self.groups.index(name)), "seat": seats}
        new["node"] = np.full(count, -1)
        new |= {key: np.full(count, np.nan) for key in ("choice", "lie")}
        new |= self._draw(group, _KEYS, numbers, seats)
        self.columns = {
            key: np.concatenate([self[key], values]) if self.columns else values
            for key, values in new.items()
        }
        self.memory = {
            key: np.concatenate([values, np.zeros((*values.shape[:-1], count))], axis=-1)
            for key, values in self.memory.items()
        }

    def turn_over(self, settings: Scenario, luck: Luck) -> bool:
        """Let devices leave and enter at the scenario's rates. Returns whether any did."""
        turnover, before = settings.turnover, self.next_number
        if not turnover:
            return False
        leaves = luck.uniform("leave", self["device"]) < turnover.rate
        vacated = self["group"][leaves], self["seat"][leaves]
        if turnover.entry_rate is not None:
            leaves[-1] &= not leaves.all()  # a market needs one device
        self.keep(~leaves)
        for name, group in settings.devices.items():
            seats = vacated[1][vacated[0] == self.groups.index(name)]
            if turnover.entry_rate is not None:
                draws = luck.uniform(f"enter/{name}", np.arange(group.size))
                seats = np.flatnonzero(draws < turnover.entry_rate)
            self.add(name, group, seats)
        return bool(leaves.any()) or self.next_number > before

    def nodes(self, count: int) -> Integers:
        """Each device's node in a network. Newcomers take vacant ones at random."""
        node = self["node"].copy()
        vacant = np.setdiff1d(np.arange(count), node)
        vacant = vacant[np.argsort(self._luck.uniform("node", vacant))]
        node[node < 0] = vacant[: (node < 0).sum()]
        self.columns["node"] = node
        return node

    def keep(self, stays: Booleans) -> None:
        """Let the other devices leave."""
        self.columns = {key: values[stays] for key, values in self.columns.items()}
        self.memory = {key: values[..., stays] for key, values in self.memory.items()}

    def adopt(self, rows: Integers, strategy: Integers) -> None:
        """Give devices these strategies. Those that change forget what the old one left behind."""
        changes = self["strategy"][rows] != strategy
        rows, strategy = rows[changes], strategy[changes]
        self.columns |= {key: self[key].copy() for key in ("strategy", "lie", "choice")}
        forged = np.array([bool(each.forges()) for each in self.kinds["strategy"]])
        # What a faker really gave is 0, and that is the choice that it keeps until it revises.
        self["choice"][rows[forged[self["strategy"][rows]] & (self["choice"][rows] > 0)]] = 0
        self["strategy"][rows], self["lie"][rows] = strategy, np.nan
        for values in self.memory.values():
            values[..., rows] = 0

    def profiles(self, curve: Curve, groups: dict[str, Group]) -> Profiles:
        """The true types. Costs that follow from a `local_optimum` are fixed here, once."""
        blank = np.zeros(len(self))
        numbers = ("cost_exponent", "joining_cost", "capacity", "quality", "keeps_model")
        devices = Profiles(
            row=np.arange(len(self)),
            device=self["device"],
            cost=self["cost"],
            **{key: self[key] for key in numbers},
            payoff=Payoffs(tuple(self.kinds["payoff"]), self["payoff"], self["payoff_scale"]),
            curve=curve,
            local_optimum=blank,
            accuracy_alone=blank,
            utility_alone=blank,
            attributes={name: self[_ATTRIBUTE + name] for name in self.blanks},
            linear_costs=bool((self["cost_exponent"] == 1).all()),
        )
        cost = self["cost"].copy()
        for name, group in groups.items():
            rows = self.rows_of(name)
            if len(rows := rows[np.isnan(cost[rows])]):
                with blame(f"devices.{name}.local_optimum"):
                    own, target = devices.take(rows), self["local_optimum"][rows]
                    if isinstance(drawn_from := group.value("local_optimum"), Distribution):
                        target = self._truncated(drawn_from, own, target)
                    cost[rows] = cost_for_optimum(own, target)
        self.columns["cost"] = cost
        return replace(devices, cost=cost).solved()

    def reported_cost(self) -> Floats:
        """What each device tells the server."""
        lie = self["lie"]
        return self["cost"] * np.where(np.isnan(lie), self["reported_cost_factor"], lie)

    def state(self) -> dict[str, Any]:
        """What a checkpoint needs."""
        return {
            "columns": dict(self.columns),
            "memory": dict(self.memory),
            "next": self.next_number,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go back to a checkpoint."""
        self.columns, self.memory = dict(state["columns"]), dict(state["memory"])
        self.next_number = state["next"]

    def _truncated(self, distribution: Distribution, devices: Profiles, target: Floats) -> Floats:
        """Local optima in which the impossible draws are redrawn from the possible range."""
        rows = np.flatnonzero(~can_be_optimum(devices, target))
        if not len(rows):
            return target
        own, (least, most) = devices.take(rows), distribution.support()
        low, high = smallest_optimum(own), own.capacity
        share = self._luck.uniform("devices/local_optimum/again", own.device)
        again = np.rint(np.clip(distribution.quantile(share, low, high), low, high))
        target = target.copy()
        target[rows] = np.where((low <= most) & (high >= least), again, target[rows])
        return target

    def _draw(
        self, group: Group, keys: Iterable[str], numbers: Integers, seats: Integers
    ) -> dict[str, np.ndarray]:
        def each(key: str, value: Any) -> np.ndarray:
            if isinstance(value, Distribution):
                share = self._luck.uniform(f"devices/{key}", numbers)
                return SPANS.get(key, ATTRIBUTE).draw(value, share)
            values = np.atleast_1d(np.nan if value is None else value)
            values = values.astype(np.float64) if key in SPANS else values
            return values[seats % max(len(values), 1)]

        drawn = {}
        for key in (key for key in _KEYS if key in keys):
            value = group.value(key)
            if key == "attributes":
                for name, own in (self.blanks | group.all_attributes()).items():
                    drawn[_ATTRIBUTE + name] = each(_ATTRIBUTE + name, own)
            elif key in self.kinds:
                places = {id(one): self.kinds[key].index(one) for one in group.members(key)}
                listed = value if isinstance(value, tuple) else (value,)
                drawn[key] = each(key, np.array([places[id(one)] for one in listed], np.int64))
            else:
                drawn[key] = each(key, value)
        return drawn


def _blank_attributes(scenario: Scenario) -> dict[str, Any]:
    """Each attribute's value for the groups that lack it: "" for text, else NaN or false."""
    blanks: dict[str, Any] = {}
    for stage in scenario.stages:
        for group in stage.settings.devices.values():
            for name, value in group.all_attributes().items():
                kind = np.asarray(value).dtype.kind
                if blanks.get(name) != "":
                    blanks[name] = {"U": "", "b": False}.get(kind, np.nan)
    return blanks
