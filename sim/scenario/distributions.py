"""A group's numbers: one value, one value per device, or a distribution."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from pydantic import (
    NonNegativeFloat,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    model_validator,
)

from ...agents.base import Floats, Numbers, Settings, unknown


class Distribution(Settings):
    """Draws go through the inverse distribution function, so a device keeps its rank."""

    @abstractmethod
    def support(self) -> tuple[float, float]:
        """The smallest and the largest value that is at all likely."""

    @abstractmethod
    def quantile(self, share: Floats, low: Numbers, high: Numbers) -> Floats:
        """Quantiles of the distribution, truncated to [low, high]."""


class Normal(Distribution):
    distribution: Literal["normal"]
    mean: float
    sd: NonNegativeFloat

    def support(self) -> tuple[float, float]:
        return self.mean - 5 * self.sd, self.mean + 5 * self.sd

    def quantile(self, share: Floats, low: Numbers, high: Numbers) -> Floats:
        return _truncated_normal(share, self.mean, self.sd, low, high)


class Uniform(Distribution):
    distribution: Literal["uniform"]
    low: float
    high: float

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) must not be above high ({self.high})")
        return self

    def support(self) -> tuple[float, float]:
        return self.low, self.high

    def quantile(self, share: Floats, low: Numbers, high: Numbers) -> Floats:
        low, high = np.maximum(low, self.low), np.minimum(high, self.high)
        return low + share * (high - low)


class LogNormal(Distribution):
    distribution: Literal["lognormal"]
    median: PositiveFloat
    sigma: NonNegativeFloat

    def support(self) -> tuple[float, float]:
        spread = math.exp(min(5 * self.sigma, 100))
        return self.median / spread, self.median * spread

    def quantile(self, share: Floats, low: Numbers, high: Numbers) -> Floats:
        bounds = np.log(np.maximum(low, 1e-300)), np.log(np.maximum(high, 1e-300))
        return self.median * np.exp(
            _truncated_normal(share, 0, self.sigma, *(b - math.log(self.median) for b in bounds))
        )


DISTRIBUTIONS = {"normal": Normal, "uniform": Uniform, "lognormal": LogNormal}


def _truncated_normal(share: Floats, mean: float, sd: float, low: Numbers, high: Numbers) -> Floats:
    from scipy.special import ndtr, ndtri

    if sd == 0:
        return np.full(len(share), mean)
    first, last = ndtr((low - mean) / sd), ndtr((high - mean) / sd)
    return mean + sd * ndtri(first + share * (last - first))


@dataclass(frozen=True)
class Span:
    """The values that a key may take."""

    low: float
    high: float = 1e15
    above: bool = False
    """Whether `low` itself is ruled out."""
    whole: bool = False

    def __str__(self) -> str:
        start = f"above {self.low:g} and at most" if self.above else f"from {self.low:g} to"
        return f"a {'whole number' if self.whole else 'number'} {start} {self.high:g}"

    def outside(self, values: Floats) -> np.ndarray:
        """Which values are not allowed. NaN never is."""
        inside = (values > self.low if self.above else values >= self.low) & (values <= self.high)
        return ~inside | (self.whole & (values != np.floor(values)))

    def parse(self, value: Any) -> Any:
        """A number, a tuple of numbers or a `Distribution`."""
        if isinstance(value, dict):
            name = value.get("distribution")
            if not isinstance(name, str) or name not in DISTRIBUTIONS:
                raise ValueError(unknown("distribution", name, DISTRIBUTIONS))
            value = DISTRIBUTIONS[name].model_validate(value)
        if isinstance(value, Distribution):
            low, high = value.support()
            if high < self.low or low > self.high or (self.above and high == self.low):
                raise ValueError(f"must be {self}, which this distribution almost never gives")
            return value
        listed = isinstance(value, list | tuple | range | np.ndarray)
        items = list(value) if listed else [value]
        for item in items:
            if isinstance(item, bool) or not isinstance(item, int | float | np.number):
                raise ValueError(f"must be {self}, a list of them or a distribution, not {item!r}")
        if (bad := self.outside(values := np.array(items, dtype=np.float64))).any():
            place = f" (entry {bad.argmax() + 1} of the list)" if listed else ""
            raise ValueError(f"must be {self}, not {items[bad.argmax()]}{place}")
        numbers = (values.astype(np.int64) if self.whole else values).tolist()
        return tuple(numbers) if listed else numbers[0]

    def draw(self, distribution: Distribution, share: Floats) -> Floats:
        """The allowed values at these quantiles."""
        low = np.nextafter(self.low, np.inf) if self.above else self.low
        values = np.clip(distribution.quantile(share, low, self.high), low, self.high)
        return np.rint(values) if self.whole else values

    def field(self) -> tuple[PlainValidator, PlainSerializer]:
        """The annotations that make a pydantic field hold such numbers."""
        return PlainValidator(self.parse), PlainSerializer(_dump)


def _dump(value: Any) -> Any:
    return value.model_dump() if isinstance(value, Distribution) else value


SPANS = {
    "cost": Span(0),
    "local_optimum": Span(1, 1e9, whole=True),
    "capacity": Span(0, 1e9, whole=True),
    "payoff_scale": Span(0),
    "reported_cost_factor": Span(0, 1e6, above=True),
    "cost_exponent": Span(0, 10, above=True),
    "joining_cost": Span(0),
    "quality": Span(0, above=True),
    "right_labels": Span(0, 1),
    "local_steps": Span(0, 1e6, above=True),
    "samples": Span(1, 1e9, whole=True),
}
"""The numbers that describe a device."""

OPTIONAL_SPANS = {
    "speed": Span(1e-15),
    "latency": Span(0),
    "availability": Span(0, 1),
    "privacy_cost": Span(0),
    "rivalry": Span(0),
}
"""The numbers that a device has only in a run with time, with modes, or with rivals."""

ANY_NUMBER = Span(-1e300, 1e300)
"""A number of the user's own."""
