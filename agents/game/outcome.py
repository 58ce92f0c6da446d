"""`resolve`: from a game and the devices' actions to all that the round brings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..base import Booleans, Floats, Numbers, Totals, as_figure
from .actions import Actions
from .effort import HONEST, Effort
from .environment import Environment, Measurement
from .game import Game, best_model
from .mechanism import defines_hook
from .options import STAY_OUT
from .settlement import Settlement, net_of_flags, settle

_ROUNDING = 1e-12


def resolve(
    game: Game, actions: Actions, environment: Environment, scripted: np.ndarray = HONEST
) -> "Outcome":
    """Play some actions in an environment. Nothing that is passed in changes.

    `scripted` has the forgery that each device's strategy uploads, or "".
    """
    played, effort = as_effort(game, actions, scripted)
    return Outcome(played, effort, environment.measure(effort))


def resolve_all(
    game: Game, plays: Sequence[tuple[Actions, np.ndarray]], environment: Environment
) -> Iterator["Outcome"]:
    """`resolve` for several pairs of `actions` and `scripted`, which may train as a batch."""
    played = [as_effort(game, *each) for each in plays]
    measurements = environment.measure_all([effort for _, effort in played])
    return (Outcome(*each, measured) for each, measured in zip(played, measurements, strict=True))


def as_effort(game: Game, actions: Actions, scripted: np.ndarray) -> tuple[Game, Effort]:
    """The game in the modes of some actions, and what an environment must know of those."""
    played = game.in_modes(actions.mode)
    return played, Effort(played.truth, actions.amount, scripted, played.weights)


@dataclass(frozen=True)
class Outcome:
    """One round as it was played and measured. What follows from that is worked out when read.

    In a stack, a figure of the market is an array, in which each device has its own market's.
    """

    game: Game
    """The round's game, with the devices in the modes that they chose."""
    effort: Effort
    measurement: Measurement
    elsewhere: Booleans | None = None
    """The devices that joined other servers, and so trained no model alone."""

    @property
    def choice(self) -> Floats:
        """Each device's claim, or `STAY_OUT`."""
        return self.effort.choice

    @property
    def by_server(self) -> Mapping[str, "Outcome"]:
        """Each server's outcome, as `Game.by_server` has its game."""
        return {"": self}

    @property
    def utility_alone(self) -> Floats:
        """What each device would have had, had it stayed out."""
        return self.game.truth.real.utility_alone

    @property
    def _alone(self) -> Floats:
        alone = self.game.truth.accuracy_alone
        if self.elsewhere is None:
            return alone
        return np.zeros(1) if self.elsewhere.all() else alone[~self.elsewhere]

    @cached_property
    def announced(self) -> Numbers:
        """The accuracy that the mechanism's `outcome` names."""
        return self.game.announced(self.measurement.accuracy, self._alone)

    @cached_property
    def accuracy(self) -> Numbers:
        """A: the announced accuracy, held at that of the best model that exists."""
        if not defines_hook(type(self.game.mechanism), "outcome"):
            return self.announced
        if self.game.truth.market is not None:
            return self.game.outcomes(self.measurement.accuracy)
        best = best_model(self.measurement.accuracy, self._alone, self.choice)
        return max(min(self.announced, best), 0.0)

    @property
    def is_held(self) -> bool:
        """Whether the mechanism announced more than A."""
        return self.announced > self.accuracy + _ROUNDING

    @cached_property
    def model_accuracy(self) -> Numbers:
        """The accuracy of each device's model on its own test. A number holds for all."""
        each = self.measurement.model_accuracy
        return self.game.outcomes(each) if np.ndim(each) else self.accuracy

    @cached_property
    def settlement(self) -> Settlement:
        """Each device's accuracy, payment and utility."""
        return settle(self.game, self.effort, self.measurement, self.accuracy, self.model_accuracy)

    @property
    def received_accuracy(self) -> Floats:
        """That of the model which each device was handed or kept, or 0. It may prefer its own."""
        keeps = self.game.truth.keeps_model & (self.choice >= 0)
        return np.where(keeps, self.model_accuracy, self.settlement.delivered)

    @property
    def utility_on_average(self) -> Floats:
        """On beliefs, where nobody is flagged: each utility, less what foreseen flags cost."""
        return net_of_flags(self.game, self.effort, self.settlement, self.model_accuracy)

    @cached_property
    def expected(self) -> tuple[float, Floats]:
        """What `accuracy` and `model_accuracy` were expected to be, at the claims."""
        return self.game.expected(self.choice)

    @property
    def counted(self) -> Floats:
        """The choices, with the flagged as if they had stayed out."""
        return np.where(self.measurement.flagged, STAY_OUT, self.choice)

    @property
    def believed_totals(self) -> Totals:
        """The totals of the claims that were not flagged, as the devices' belief counts them."""
        truth = self.game.truth
        if truth.modes.is_neutral and truth.members.is_neutral:  # the server counts the same
            return self.settlement.totals
        given = np.minimum(self.counted, truth.members.fresh(self.counted))
        return self.game.context.belief.totals_of(truth, given)

    @cached_property
    def paid(self) -> Numbers:
        """The sum of the payments."""
        return self.total(self.settlement.payment)

    @property
    def cost_of_time(self) -> Numbers:
        """What the server bears for the round's duration."""
        return self.game.context.time_cost * self.measurement.timesheet.duration

    @cached_property
    def server_value(self) -> Numbers:
        """φ_C(A): what the model is worth to the server."""
        return as_figure(self.game.context.server_value(self.accuracy))

    @property
    def server_utility(self) -> Numbers:
        """φ_C(A), less the payments and the cost of time."""
        return self.server_value - self.paid - self.cost_of_time

    @property
    def welfare(self) -> Numbers:
        """The sum of all utilities. Payments cancel, and are left out since huge ones round."""
        return self.server_value - self.cost_of_time + self.total(self.settlement.unpaid_utility)

    def total(self, values: Floats) -> Numbers:
        """The sum of some values over the market's devices."""
        return as_figure(self.game.truth.sums(values))

    def payment_if_lower(self, step: float) -> Floats:
        """The payments, had every accuracy been measured lower by a step."""
        measured = replace(self.measurement, deliver=None)
        each = np.maximum(self.model_accuracy - step, 0)
        return settle(self.game, self.effort, measured, self.accuracy - step, each).payment

    def settled(self) -> "Outcome":
        """This outcome with its settlement made, and without the data set that delivery needs."""
        other = replace(self, measurement=replace(self.measurement, deliver=None))
        vars(other)["settlement"] = self.settlement
        return other
