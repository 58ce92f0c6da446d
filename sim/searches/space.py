"""All the settings that a search may try, and the scenario that each of them gives."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..errors import ScenarioError, blame
from ..scenario.families import FAMILIES
from ..scenario.loading import ScenarioLike, load_scenario
from ..scenario.merging import as_table, dotted
from ..scenario.scenario import Scenario
from ..sweeps.cells import Cell
from .axes import Axis, Interval, Listed, axis_of

Point = dict[str, float]
"""One setting: for each key that applies, its number, or its value's place in the list."""


def base_of(source: ScenarioLike, changes: dict[str, Any], over: Mapping[str, Any]) -> Scenario:
    """The scenario. A key that it needs and lacks gets the first value that is searched."""
    try:
        return load_scenario(source, changes)
    except ScenarioError:
        firsts = {}
        for key, given in dotted(over):
            with blame(key):
                axis = axis_of(key, given)
            first = axis.value(axis.extremes()[0])
            firsts[key] = int(first) if isinstance(axis, Interval) and first % 1 == 0 else first
        for more in (*({key: each} for key, each in firsts.items()), firsts):
            with suppress(ScenarioError):
                return load_scenario(source, changes | more)
        raise


class Space:
    """A scenario with some keys left open.

    Where a list names several mechanisms, or detectors and so on, a parameter applies only to those
    that have it.
    """

    def __init__(self, base: Scenario, over: Mapping[str, Any]) -> None:
        self.base = base
        self.axes: dict[str, Axis] = {}
        for key, given in dotted(over):
            with blame(key):
                if key.partition(".")[0] in ("seed", "sweep"):
                    raise ValueError("cannot be searched")
                self.axes[key] = axis_of(key, given)
        self._needs = {key: need for key in self.axes if (need := self._need_of(key))}
        self.axes |= {key: self._whole_if_need_be(key, span) for key, span in self.spans.items()}

    @property
    def spans(self) -> dict[str, Interval]:
        """The axes that are ranges."""
        return {key: axis for key, axis in self.axes.items() if isinstance(axis, Interval)}

    def at(self, parts: Mapping[str, float]) -> Point:
        """The point that lies so far along each axis, and by default halfway."""
        return self.applying({key: it.at(parts.get(key, 0.5)) for key, it in self.axes.items()})

    def applying(self, point: Point) -> Point:
        """Without the parameters that its mechanism, or the like, does not have."""
        idle = {key for key, (chooser, able) in self._needs.items() if point[chooser] not in able}
        return {key: each for key, each in point.items() if key not in idle}

    def values(self, point: Point) -> dict[str, Any]:
        """A point as overrides."""
        return {key: self.axes[key].value(each) for key, each in point.items()}

    def labels(self, point: Point) -> dict[str, Any]:
        """A point as a table shows it."""
        return {key: self.axes[key].label(each) for key, each in point.items()}

    def scenario(self, point: Point) -> Scenario:
        """Raises `ScenarioError` if the values do not go together."""
        return load_scenario(self.base, self.values(point))

    def corners(self) -> list[Cell]:
        """Each end of a range and each listed value, with the other keys halfway."""
        points = [
            self._with(key, each, 0.5) for key in self.axes for each in self.axes[key].extremes()
        ]
        return list({cell.label: cell for cell in map(self._cell, points or [{}])}.values())

    def described(self) -> dict[str, Any]:
        """For a manifest."""
        return {key: axis.described() for key, axis in self.axes.items()}

    def edges(self, point: Point, margin: float) -> Iterator[tuple[str, str, float]]:
        """Each key whose number is this near to an end of its range, which end, and its value."""
        for key, span in self.spans.items():
            for side, end in ("lower", span.low), ("upper", span.high):
                if key in point and abs(span.part(point[key]) - span.part(end)) <= margin:
                    yield key, side, end

    def allows_beyond(self, point: Point, key: str, end: float) -> bool:
        """Whether the scenario would take a number just outside this end of a key's range."""
        span = self.spans[key]
        step = 1 if span.is_whole else 1e-6 * (abs(end) or span.high - span.low)
        beyond = end + (step if end == span.high else -step)
        return self._takes(self.values(point | {key: beyond}))

    def _cell(self, point: Point) -> Cell:
        labels = self.labels(point)
        label = ", ".join(f"{key}={value}" for key, value in labels.items()) or "as given"
        with blame(f"the setting {label}"):
            return Cell(label, labels, self.scenario(point))

    def _with(self, key: str, value: float, others: float) -> Point:
        """A point at which this key applies and has this value. The others are so far along."""
        point = {name: axis.at(others) for name, axis in self.axes.items()} | {key: value}
        if key in self._needs:
            chooser, able = self._needs[key]
            point[chooser] = able[0]
        return self.applying(point)

    def _need_of(self, key: str) -> tuple[str, list[int]] | None:
        """The list that decides whether a key applies, and the places in it at which it does."""
        for chooser, axis in self.axes.items():
            owner = chooser.removesuffix(".name")
            family = FAMILIES.get(owner.rpartition(".")[2])
            if not (family and isinstance(axis, Listed) and key.startswith(f"{owner}.")):
                continue
            if (parameter := key.removeprefix(f"{owner}.").partition(".")[0]) == "name":
                continue
            names = [(as_table(each, family.noun) or {}).get("name") for each in axis.values]
            with blame(chooser):
                able = [
                    place
                    for place, name in enumerate(names)
                    if name != "none" and family.takes(name, parameter, self.base.folder)
                ]
            if not able:
                raise ScenarioError(f"{key}: no {family.noun} in the list has that parameter")
            return chooser, able
        return None

    def _whole_if_need_be(self, key: str, span: Interval) -> Interval:
        """`1:8` does not say whether 1.5 is meant, so the scenario is asked if it takes that."""
        if not (span.low.is_integer() and span.high.is_integer()):
            return span
        whole = replace(span, is_whole=True)
        beside = self.values(self._with(key, span.low, 0))
        chooser = self._needs.get(key, [None])[0]
        alone = {name: value for name, value in beside.items() if name == chooser}
        for others in alone, beside:  # one key may need another, or exclude it
            if self._takes(others | {key: int(span.low)}):
                return span if self._takes(others | {key: span.low + 0.5}) else whole
        return span

    def _takes(self, values: dict[str, Any]) -> bool:
        try:
            load_scenario(self.base, values)
        except ScenarioError:
            return False
        return True
