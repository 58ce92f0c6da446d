"""What a mechanism is: one rule, and a few optional hooks around it."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
from pydantic import model_validator

from ..base import Floats, Integers, Numbers, Settings, Totals, newest_with
from ..beliefs.expectation import Expectation, as_expectation
from ..beliefs.values import ValueForecast
from ..devices.participation import expected_duration
from ..devices.profiles import Profiles
from ..random_streams import RandomStreams
from .actions import Actions
from .observed import Observed
from .options import STAY_OUT, Options, Range

Terms = Mapping[str, Any]
"""What the server posted. Index an array over all devices with `own.row`."""
Ranges = Mapping[str, Any]
DEADLINE = "deadline"
"""The one term that the market itself acts on, where it keeps time."""


class Competitors(Protocol):
    """The rest of the market, for a server that looks ahead among other servers or rivals."""

    @property
    def waits(self) -> bool:
        """Whether it is another server's turn to revise its terms."""
        ...

    @property
    def tick(self) -> float:
        """The least part by which it can outbid another. 0 allows any value."""
        ...

    @property
    def at_once(self) -> int:
        """How many values are best tried together."""
        ...

    def at_rest(self, game: Any) -> Actions:
        """What devices give it in a game, or a stack, once none would move."""
        ...


@dataclass(frozen=True)
class Context:
    """What the server knows when it posts, besides the reports.

    >>> game = sim.Market("three_devices").open_round().game
    >>> game.context.expected_accuracy(400).round(2).item()
    0.85
    """

    expected_accuracy: Callable[[Numbers], Floats]
    """The belief about the federation's accuracy at a total, of which each device gives the same
    part of its capacity."""
    server_value: Callable[[Numbers], Floats]
    """φ_C: what a model of some accuracy is worth to the server."""
    history: Sequence[Mapping[str, Any]] = ()
    """The earlier rows of the `rounds` table."""
    last_terms: Mapping[str, Any] = field(default_factory=dict)
    """The numbers, text and arrays among the last round's terms. Empty in a mechanism's first."""
    last_choices: Floats | None = None
    """Each device's latest claim, or `STAY_OUT`: where this round's play will start from."""
    stackelberg: "Stackelberg | None" = None
    """The parameter that the server picks before it posts, if there is one."""
    memory: Mapping[str, Floats] = field(default_factory=dict)
    """What the mechanism remembers of each device: see `Mechanism.first_memory`."""
    last_outcome: Observed = field(default_factory=lambda: Observed.nothing(0))
    """What the server saw of each device in the last round."""
    values: ValueForecast | None = None
    """How devices foresee their values, if those are measured."""
    devices: Integers = field(default_factory=lambda: np.arange(0))
    streams: RandomStreams = field(default_factory=lambda: RandomStreams(0))
    fine: float | None = None
    """What a flagged device pays. None where flags are not foreseen."""
    time_cost: float = 0.0
    """What the server bears for each simulated second."""
    competitors: Competitors | None = None

    def random(self, purpose: str) -> Floats:
        """One uniform number in (0, 1) per device, fixed by the seed, round and purpose."""
        return self.streams.uniform("mechanism/" + purpose, self.devices)

    def accuracy_with(self, reports: Profiles, contribution: Floats) -> Floats:
        """The accuracy that is expected if each device gives so much, absences and all."""
        choice = np.where(np.greater(contribution, 0), contribution, STAY_OUT)
        return self.belief.accuracy(self.belief.totals_of(reports, choice))

    def cost_of_time(self, reports: Profiles, contribution: Floats) -> Numbers:
        """What the server expects to bear for a round in which all the devices give so much.

        For a deadline of your own, pass `reports.with_deadline(seconds)`.
        """
        return self.time_cost * expected_duration(reports, contribution) if self.time_cost else 0.0

    def without_values(self) -> "Context":
        """The context for a rule that reads no values, which are dear to foresee."""
        other = copy(self)
        vars(other)["values"] = None
        return other

    def among(self, rows: Integers) -> "Context":
        """The context for a market of only some of the devices."""
        return replace(
            self,
            last_choices=None if self.last_choices is None else self.last_choices[rows],
            memory={name: values[rows] for name, values in self.memory.items()},
            last_outcome=self.last_outcome.take(rows),
            devices=self.devices[rows],
        )

    @cached_property
    def belief(self) -> Expectation:
        """`expected_accuracy`, in the form that takes any contributions."""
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

    Until a round is settled, every method sees reports and never true types. Methods are pure:
    best responses, regret, the audit and settlement all call them, many times and in any order.

    >>> class Mine(agents.Mechanism):
    ...     def rule(self, terms, own, contribution, totals, accuracy):
    ...         return accuracy, 1.0 * (contribution > 0)
    >>> scenario = sim.load_scenario("three_devices", {"mechanism": Mine()})
    >>> sim.run(scenario).agents["payment"].tail(3).tolist()
    [1.0, 1.0, 1.0]
    """

    buys: ClassVar[Literal["samples", "updates"]] = "samples"
    """What a contribution counts."""
    columns: ClassVar[tuple[str, ...]] = ()
    """The terms and figures, each one number, that become columns of the `rounds` table."""
    exhaustive: ClassVar[bool] = False
    """Whether best responses try every whole number: for rules with steps or narrow peaks."""
    fixed_menu: ClassVar[bool] = False
    """Whether devices must take a posted item, which rules out strategies that name a number."""
    needs_values: ClassVar[bool] = False
    """Whether uploads are valued, by `shapley`, even where the scenario names no `valuation`."""
    elementwise_terms: ClassVar[bool] = False
    """Whether the hooks read `terms` and `totals` only by name, index a posted array only by
    `own.row`, and work where a posted number comes as an array like `own.cost`. Markets with
    different terms are then played side by side, and far faster."""

    @abstractmethod
    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        """The accuracy and the payment that a joined device gets, elementwise.

        Accuracies and values are expected while devices choose, and measured at settlement.

        Args:
            terms: What `post` returned.
            own: The reports of some devices, as arrays [devices]. Of a mode, they show `rho`,
                `clip`, `local_steps` and its keys of time. `own.value` goes with `contribution`.
            contribution: Samples or updates, as [..., devices]. It is 0 where uploads are late.
            totals: Sums that include the device itself, and broadcast to that shape. They also
                have the common `accuracy`, A, and `value`, the sum of the positive values.
            accuracy: That of the model which each device would be handed, as it tests it.
        """

    def parameter_ranges(self, worth: float, samples: float) -> Ranges:
        """What a tournament may tune, by parameter: `(low, high)`, or a list of values.

        `worth` is what a perfect model is worth to the server, and `samples` is the most of the
        devices' capacity that this sum could buy at one price. They fit a range to any world.
        """
        return {}

    def check(self, reports: Profiles) -> None:
        """Raise `ValueError` if the mechanism cannot serve these devices."""

    def post(self, reports: Profiles, context: Context) -> Terms:
        """The round's terms, such as a price, a menu, an auction's winners or a `deadline`."""
        return {}

    def select(self, terms: Terms, reports: Profiles, context: Context) -> Numbers:
        """Which devices may join in this round, as a mask. The others stay out."""
        return True

    def weigh(self, terms: Terms, own: Profiles, samples: Floats) -> Numbers:
        """Each device's weight in the average of the uploads. Devices do not foresee its effect."""
        return samples

    def first_memory(self) -> Mapping[str, float]:
        """The numbers to keep for each device, by name, as they are for a newcomer.

        They are in `context.memory`, and each becomes a column of `agents`.
        """
        return {}

    def remember(
        self, memory: Mapping[str, Floats], own: Profiles, outcome: Observed
    ) -> Mapping[str, Numbers]:
        """The entries of the memory that a settled round changes. It gets all the devices."""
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

        Devices plan with it too, so it is called for each accuracy that they weigh, with the
        accuracies alone that the reports imply. A is held at that of a model that exists: the
        trained one, or where nobody joins, the best that a device has alone.
        """
        return trained

    def delivers(self) -> bool:
        """Whether rewards are real networks. Add a `deliver` parameter to offer that."""
        return getattr(self, "deliver", False)

    def figures(self, terms: Terms, totals: Totals, accuracy: float, paid: float) -> Terms:
        """More values for `columns`, which are only known after settlement."""
        return {}


def spending_range(worth: float) -> tuple[float, float]:
    """The one range over which every built-in mechanism's spending is tuned."""
    return worth / 100, worth


def defines_hook(kind: type[Mechanism], name: str) -> bool:
    """Whether a class of mechanism has its own version of an optional hook."""
    return getattr(kind, name) is not getattr(Mechanism, name)


@lru_cache(maxsize=256)
def has_elementwise_terms(kind: type[Mechanism]) -> bool:
    """Whether a class says `elementwise_terms`, and no newer hook that reads terms voids that."""
    readers = "rule", "options", "summands", "breakpoints"
    return bool(newest_with(kind, "elementwise_terms", *readers).get("elementwise_terms"))
