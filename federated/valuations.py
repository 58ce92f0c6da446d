"""What each upload is worth. A device's value is the sum over the communication rounds."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .errors import require
from .federation import Uploads
from .parameters import Parameters
from .scoring.checks import checked_scores
from .scoring.coalitions import coalitions, without_rounding
from .scoring.directions import agreement
from .scoring.shapley import exact_shapley, leave_one_out, sampled_shapley
from .scoring.validation import Validate, Validation, Worth

Values = np.ndarray | tuple[np.ndarray, np.ndarray]
_MOST_EXACT = 8


@dataclass(frozen=True)
class Valuation(Parameters, ABC):
    """Measures uploads, and flags nobody."""

    most_devices: ClassVar[int] = 10**9

    @abstractmethod
    def value(self, uploads: Uploads, validate: Validate, random: np.random.Generator) -> Values:
        """A value for each entry of `uploads.share`, or a pair of values and standard errors."""


@dataclass(frozen=True)
class _OfCoalitions(Valuation, ABC):
    most_devices: ClassVar[int] = 200
    worth: Worth = "probability"
    averaged: bool = False
    """Whether a coalition's updates are averaged again, and not summed at their shares."""


@dataclass(frozen=True)
class Shapley(_OfCoalitions):
    """Exact for up to 8 uploads, and else sampled from orders of arrival."""

    tolerance: float = 0.05
    """Sampling stops once no standard error exceeds this part of the mean size of a value."""
    permutations: int = 256
    """The most orders in a communication round."""

    def __post_init__(self) -> None:
        require(self.tolerance >= 0, "tolerance must be at least 0")
        require(16 <= self.permutations <= 100_000, "permutations must be from 16 to 100,000")

    def value(self, uploads: Uploads, validate: Validate, random: np.random.Generator) -> Values:
        game = coalitions(uploads, validate, self.worth, self.averaged)
        (values, errors), players = np.zeros((2, len(uploads.share))), len(game.rows)
        if players <= _MOST_EXACT:
            values[game.rows] = exact_shapley(game, players)
        else:
            values[game.rows], errors[game.rows] = sampled_shapley(
                game, players, random, self.tolerance, self.permutations, game.orders_ahead
            )
        return values, errors


@dataclass(frozen=True)
class LeaveOneOut(_OfCoalitions):
    """The worth of all the uploads, less that of all but this one."""

    def value(self, uploads: Uploads, validate: Validate, random: np.random.Generator) -> Values:
        game = coalitions(uploads, validate, self.worth, self.averaged)
        values = np.zeros(len(uploads.share))
        values[game.rows] = leave_one_out(game, len(game.rows))
        return values


@dataclass(frozen=True)
class Cosine(Valuation):
    """An upload's share of the average, times its cosine with the other uploads."""

    def value(self, uploads: Uploads, validate: Validate, random: np.random.Generator) -> Values:
        return uploads.share * agreement(uploads)


VALUATIONS: dict[str, type[Valuation]] = {
    "shapley": Shapley,
    "leave_one_out": LeaveOneOut,
    "cosine": Cosine,
}


class Appraisal:
    """A valuation at work on one federation."""

    def __init__(
        self, valuation: Valuation, devices: int, validation: Validation, seed: int
    ) -> None:
        self._valuation, self._validation = valuation, validation
        self._random = np.random.default_rng(seed)
        self.values, self.errors = np.zeros(devices), np.zeros(devices)
        """The sums so far, and their standard errors from sampling."""

    def observe(self, uploads: Uploads) -> None:
        """Value one communication round."""
        validate = Validate(self._validation, uploads.start)
        given = self._valuation.value(uploads, validate, self._random)
        has_errors = isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) > 0
        values, errors = given if has_errors else (given, np.zeros(len(self.values)))
        name = f"the valuation {type(self._valuation).__name__}"
        self.values += checked_scores(values, uploads, name)
        if isinstance(self._valuation, _OfCoalitions):
            self.values = without_rounding(self.values)
        self.errors = np.hypot(self.errors, checked_scores(errors, uploads, name))
