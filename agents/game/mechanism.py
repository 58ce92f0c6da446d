"""What a mechanism is: one rule, and a few optional hooks around it."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import model_validator

from ..base import Floats, Numbers, Settings, Totals
from ..devices.profiles import Profiles
from .expectation import Expectation, as_expectation
from .options import Options, Range

Terms = Mapping[str, Any]
"""What the server posted. Index an array over all devices with `own.row`."""


@dataclass(frozen=True)
class Context:
    """What the server knows when it posts, besides the reports."""

    expected_accuracy: Callable[[Numbers], Floats]
    """The belief about the federation's accuracy at a total, of which each device gives the same
    part of its capacity."""
    server_value: Callable[[Numbers], Floats]
    """φ_C."""
    history: Sequence[Mapping[str, Any]] = ()
    """The earlier rows of the `rounds` table."""
    last_terms: Mapping[str, Any] = field(default_factory=dict)
    """The numbers, text and arrays among the last round's terms. Empty in a mechanism's first."""
    last_choices: Floats | None = None
    """Each device's latest claim, or `STAY_OUT`: where this round's play will start from."""
    stackelberg: "Stackelberg | None" = None
    """The parameter that the server picks before it posts, if there is one."""

    @cached_property
    def belief(self) -> Expectation:
        """The same belief, for any contributions."""
        return as_expectation(self.expected_accuracy)


class Stackelberg(Settings):
    """`[stackelberg]`: the server picks one of its mechanism's parameters by looking ahead."""

    parameter: str
    low: float
    high: float

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.low < self.high:
            raise ValueError(f"low ({self.low:g}) must be below high ({self.high:g})")
        return self


class Mechanism(Settings):
    """The server's side of the market. Only `rule` is required.

    Every method sees reports, never true types. Methods are pure: best responses, regret, the
    audit and settlement all call them, many times and in any order.
    """

    buys: ClassVar[Literal["samples", "updates"]] = "samples"
    """What a contribution counts."""
    columns: ClassVar[tuple[str, ...]] = ()
    """The terms and figures, each one number, that become columns of the `rounds` table."""
    exhaustive: ClassVar[bool] = False
    """Whether best responses try every whole number: for rules with steps or narrow peaks."""
    fixed_menu: ClassVar[bool] = False
    """Whether devices must take a posted item, which rules out strategies that name a number."""

    @abstractmethod
    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        """The accuracy and the payment that a joined device gets, elementwise.

        `totals` include the device itself. `accuracy` is the model's, as each device tests it,
        and `totals["accuracy"]` is the common one, A. Both are expected while devices choose, and
        measured at settlement.
        """

    def check(self, reports: Profiles) -> None:
        """Raise `ValueError` if the mechanism cannot serve these devices."""

    def post(self, reports: Profiles, context: Context) -> Terms:
        """The round's terms, such as a price, a menu or an auction's winners."""
        return {}

    def forecast(self, terms: Terms, context: Context) -> Terms:
        """The terms that devices plan with, where they are not told everything."""
        return terms

    def options(self, terms: Terms, own: Profiles) -> Options:
        """What each device may contribute. Its capacity is applied afterwards."""
        return Range(0.0, math.inf)

    def breakpoints(self, terms: Terms, own: Profiles, others: Totals) -> Sequence[Numbers]:
        """Contributions at which the rule has a kink or a jump, for the search to try."""
        return ()

    def summands(self, terms: Terms, own: Profiles, contribution: Floats) -> Totals:
        """What else to add up over the joined devices, by name."""
        return {}

    def outcome(self, trained: float, alone: Floats) -> float:
        """A, given the federation's accuracy and each device's accuracy alone.

        Devices plan with it too, so it is called for each accuracy that they weigh.
        """
        return trained

    def delivers(self) -> bool:
        """Whether rewards are real networks. Add a `deliver` parameter to offer that."""
        return getattr(self, "deliver", False)

    def figures(self, terms: Terms, totals: Totals, accuracy: float, paid: float) -> Terms:
        """More values for `columns`, which are only known after settlement."""
        return {}
