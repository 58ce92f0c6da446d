"""What one key may be in a search: any number in a range, or one of a list."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from numbers import Real
from typing import Any

from ..limits import MOST_TRIALS
from ..scenario.text import parse_value, parse_values
from ..sweeps.cells import labels_of

_LOG_FROM_RATIO = 50
_DIGITS = 6


@dataclass(frozen=True)
class Interval:
    """The numbers from `low` to `high`. A search moves in parts of it, from 0 to 1."""

    low: float
    high: float
    is_log: bool
    is_whole: bool = False

    def at(self, part: float) -> float:
        """The number so far along, with no more digits than a search can use."""
        if not 0 < part < 1:
            return self.low if part <= 0 else self.high
        low, high = self._ends
        scaled = low + part * (high - low)
        number = math.exp(scaled) if self.is_log else scaled
        size = min(number, self.high - self.low) if self.is_log else self.high - self.low
        digits = None if self.is_whole else _DIGITS - 1 - math.floor(math.log10(size))
        return min(max(round(number, digits), self.low), self.high)

    def part(self, number: float) -> float:
        """How far along a number is."""
        low, high = self._ends
        return ((math.log(number) if self.is_log else number) - low) / (high - low)

    def value(self, number: float) -> Any:
        """What the scenario gets."""
        return int(number) if self.is_whole else float(number)

    label = value

    def extremes(self) -> list[float]:
        """What to check before a search starts."""
        return [self.low, self.high]

    def described(self) -> dict[str, Any]:
        """For a manifest."""
        return {"low": self.low, "high": self.high, "scale": "log" if self.is_log else "linear"}

    @property
    def _ends(self) -> tuple[float, float]:
        """A whole number stands for all that round to it, so the ends get their fair share."""
        low, high = self.low - self.is_whole / 2, self.high + self.is_whole / 2
        return (math.log(low), math.log(high)) if self.is_log else (low, high)


@dataclass(frozen=True)
class Listed:
    """Some values. A search knows each by its place in the list."""

    values: list[Any]
    labels: list[Any]

    def at(self, part: float) -> int:
        """The place so far along."""
        return min(int(part * len(self.values)), len(self.values) - 1)

    def value(self, place: float) -> Any:
        """What the scenario gets."""
        return self.values[int(place)]

    def label(self, place: float) -> Any:
        """What a table shows."""
        return self.labels[int(place)]

    def extremes(self) -> list[float]:
        """What to check before a search starts."""
        return list(range(len(self.values)))

    def described(self) -> dict[str, Any]:
        """For a manifest."""
        return {"values": self.labels}


Axis = Interval | Listed


def axis_of(key: str, given: Any) -> Axis:
    """From `(low, high)`, `(low, high, scale)`, a list, or the command line's text for those."""
    if isinstance(given, str):
        is_range = re.match(r"\s*[-+]?\.?\d[^:]*:", given)
        given = tuple(map(parse_value, given.split(":"))) if is_range else parse_values(given)
    if isinstance(given, tuple) and any(map(_is_number, given)):
        return _span(given)
    if not isinstance(given, Iterable) or isinstance(given, Mapping):
        raise ValueError("must be a range such as (1, 500), or a list of values")
    return _listed(key, given)


def _span(given: tuple[Any, ...]) -> Interval:
    ends, scale = given[:2], given[2:]
    if len(ends) < 2 or not all(map(_is_number, ends)) or scale not in ((), ("log",), ("linear",)):
        raise ValueError(
            "a range is LOW:HIGH, LOW:HIGH:log or LOW:HIGH:linear, and in Python a tuple of the "
            "same; for single values, give a list"
        )
    low, high = map(float, ends)
    if not (low < high and math.isfinite(high - low)):
        raise ValueError(f"the range must rise between finite ends, not go {low:g} to {high:g}")
    if "log" in scale and low <= 0:
        raise ValueError("a log range must begin above 0")
    return Interval(low, high, "log" in scale if scale else 0 < low * _LOG_FROM_RATIO <= high)


def _listed(key: str, given: Iterable[Any]) -> Listed:
    values = list(islice(given, MOST_TRIALS + 1))
    if not 2 <= len(values) <= MOST_TRIALS:
        raise ValueError(
            f"needs a range such as 1:500, or from 2 to {MOST_TRIALS:,} values with commas between"
        )
    labels = labels_of(key, values)
    if twice := [label for label in labels if labels.count(label) > 1]:
        raise ValueError(f"lists {twice[0]} twice")
    return Listed(values, labels)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
