"""What each upload is worth. A device's value is the sum over the communication rounds.

A scenario names these even where nothing is trained, so torch is loaded only to score.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from .errors import require
from .parameters import Parameters
from .scoring.shapley import (
    Worth,
    exact_banzhaf,
    exact_shapley,
    leave_one_out,
    sampled_banzhaf,
    sampled_shapley,
)

if TYPE_CHECKING:
    from .scoring.coalitions import Coalitions
    from .scoring.validation import Validate
    from .uploads import Uploads

Values = np.ndarray | tuple[np.ndarray, np.ndarray]
_MOST_EXACT = 8


@dataclass(frozen=True)
class Valuation(Parameters, ABC):
    """Measures uploads, and flags nobody.

    >>> class ByShare(federated.Valuation):
    ...     def value(self, uploads, validate, random):
    ...         return uploads.share
    >>> training = {"dataset": "digits", "model": "logistic", "communication_rounds": 2}
    >>> devices = {"all": {"count": 2, "cost": 0.001, "capacity": 50}}
    >>> keys = {"rounds": 1, "mechanism": "equal_share", "devices": devices}
    >>> result = sim.run(keys | {"training": training, "valuation": ByShare()})
    >>> bool(result.agents["value"].sum() > 0)
    True
    """

    most_devices: ClassVar[int] = 10**9

    @abstractmethod
    def value(
        self, uploads: "Uploads", validate: "Validate", random: np.random.Generator
    ) -> Values:
        """A value for each entry of `uploads.share`, or a pair of values and standard errors.

        Args:
            uploads: One communication round's. `uploads.share` has an entry for each device.
            validate: From a flat update to the validation accuracy of the model with it added.
            random: A seeded generator, and the only randomness to use.
        """


@dataclass(frozen=True)
class OfCoalitions(Valuation, ABC):
    """A valuation that scores the models which coalitions of the uploads would make."""

    most_devices: ClassVar[int] = 200
    worth: Worth = "probability"
    averaged: bool = False
    """Whether a coalition's updates are averaged again, and not summed at their shares."""


@dataclass(frozen=True)
class Semivalue(OfCoalitions, ABC):
    """A mean of what an upload adds to coalitions: exact for up to 8 uploads, and else sampled."""

    tolerance: float = 0.05
    """Sampling stops once no standard error exceeds this part of the mean size of a value."""

    def __post_init__(self) -> None:
        require(self.tolerance >= 0, "tolerance must be at least 0")

    def value(
        self, uploads: "Uploads", validate: "Validate", random: np.random.Generator
    ) -> Values:
        from .scoring.coalitions import coalitions

        game = coalitions(uploads, validate, self.worth, self.averaged)
        values, errors = np.zeros((2, len(uploads.share)))
        if len(game.rows) <= _MOST_EXACT:
            values[game.rows] = self._exact(game)
        else:
            values[game.rows], errors[game.rows] = self._sampled(game, random)
        return values, errors

    @abstractmethod
    def _exact(self, game: "Coalitions") -> np.ndarray:
        """The value of each of a game's players."""

    @abstractmethod
    def _sampled(
        self, game: "Coalitions", random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Estimates of those, and their standard errors."""


@dataclass(frozen=True)
class Shapley(Semivalue):
    """Exact for up to 8 uploads, and else sampled from orders of arrival."""

    permutations: int = 256
    """The most orders in a communication round."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(16 <= self.permutations <= 100_000, "permutations must be from 16 to 100,000")

    def _exact(self, game: "Coalitions") -> np.ndarray:
        return exact_shapley(game, len(game.rows))

    def _sampled(
        self, game: "Coalitions", random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return sampled_shapley(
            game, len(game.rows), random, self.tolerance, self.permutations, game.orders_ahead
        )


@dataclass(frozen=True)
class Banzhaf(Semivalue):
    """All coalitions weigh alike. Exact for up to 8 uploads, and else sampled."""

    coalitions: int = 256
    """The most that are drawn in a communication round."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(16 <= self.coalitions <= 100_000, "coalitions must be from 16 to 100,000")

    def _exact(self, game: "Coalitions") -> np.ndarray:
        return exact_banzhaf(game, len(game.rows))

    def _sampled(
        self, game: "Coalitions", random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return sampled_banzhaf(game, len(game.rows), random, self.tolerance, self.coalitions)


@dataclass(frozen=True)
class LeaveOneOut(OfCoalitions):
    """The worth of all the uploads, less that of all but this one."""

    def value(
        self, uploads: "Uploads", validate: "Validate", random: np.random.Generator
    ) -> Values:
        from .scoring.coalitions import coalitions

        game = coalitions(uploads, validate, self.worth, self.averaged)
        values = np.zeros(len(uploads.share))
        values[game.rows] = leave_one_out(game, len(game.rows))
        return values


@dataclass(frozen=True)
class Cosine(Valuation):
    """An upload's share of the average, times its cosine with the other uploads."""

    def value(
        self, uploads: "Uploads", validate: "Validate", random: np.random.Generator
    ) -> Values:
        from .scoring.directions import agreement

        return uploads.share * agreement(uploads)


@dataclass(frozen=True)
class Agreement(Valuation):
    """An upload's share, times its model's correlated agreement with the others' models.

    It is after Liu and Wei (2020), and reads no label.
    """

    def value(
        self, uploads: "Uploads", validate: "Validate", random: np.random.Generator
    ) -> Values:
        from .scoring.coalitions import without_rounding
        from .scoring.peers import agreement_with_peers

        return uploads.share * without_rounding(agreement_with_peers(uploads, validate))


VALUATIONS: dict[str, type[Valuation]] = {
    "shapley": Shapley,
    "banzhaf": Banzhaf,
    "leave_one_out": LeaveOneOut,
    "cosine": Cosine,
    "agreement": Agreement,
}
