"""What every module of the economics shares: array types, the settings class and the error."""

import difflib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, model_validator

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]
Numbers = Any
"""A number, or an array that broadcasts against the devices, which are the last axis."""
Totals = Mapping[str, Numbers]
"""Sums over the joined devices: `contribution`, `devices`, and whatever else is added up."""

NOTHING = 1e-6
"""Taking a device's part from a total can leave a rounding error in place of 0."""


class MarketError(ValueError):
    """A market that cannot be played as described. The message names the cause."""


class Settings(BaseModel):
    """Immutable parameters that are checked on creation. Unknown keys and NaN are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    # `mesa.batch_run` would take anything iterable for a list of values to try.
    __iter__ = None  # pyright: ignore[reportAssignmentType]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in type(self).model_fields:
            raise MarketError(
                f"{type(self).__name__}.{name} cannot be changed in place; set a new one, as in "
                "server.mechanism = {...} or market.settings = load_scenario(old, {...})"
            )
        super().__setattr__(name, value)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key, value in given.items():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
            kind = cls.model_fields[key].annotation
            if isinstance(value, bool) and kind is not Any and "bool" not in str(kind):
                raise ValueError(f"{key} cannot be true or false")
        return given


class Arrays:
    """A base for dataclasses of read-only arrays, which share their first axis."""

    def __post_init__(self) -> None:
        for values in vars(self).values():
            values.setflags(write=False)

    def take(self, rows: Integers | slice) -> Self:
        """Some of the entries."""
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})


def as_figure(values: Numbers) -> Numbers:
    """A market's figure as a float. In a stack it is an array, with an entry per device."""
    return values if np.ndim(values) else float(values)


def numbered(keys: Iterator[Hashable]) -> Integers:
    """A number for each key, from 0 in the order of first occurrence. Equal keys share theirs."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def rows_by_kind(kind: Integers) -> Iterator[tuple[int, Integers]]:
    """Each number that occurs, in rising order, with the rows at which it does."""
    if not len(kind):
        return
    order = np.argsort(kind, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(kind[order])) + 1):
        yield int(kind[rows[0]]), rows


def newest_with(kind: type, *names: str) -> Mapping[str, Any]:
    """The members of the first class, from this one up, that defines any of these names."""
    return next(vars(each) for each in kind.__mro__ if vars(each).keys() & set(names))


def unknown(what: str, word: object, known: Iterable[str]) -> str:
    """A message about a word that is not among the known ones, with the nearest of them."""
    known = list(known)
    if close := difflib.get_close_matches(str(word).lower(), known, n=1):
        return f"unknown {what} {word!r}; did you mean {close[0]!r}?"
    shown = known if len(known) <= 30 else [*known[:10], "…"]
    advice = f"choose from {', '.join(shown)}" if known else "there are none here"
    return f"unknown {what} {word!r}; {advice}"
