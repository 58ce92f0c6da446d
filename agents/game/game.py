"""One round as a game: posted terms, and what each choice is expected to be worth under them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .. import search
from ..base import Booleans, Floats, MarketError, Numbers, Totals
from ..beliefs.expectation import unless_flagged
from ..devices.profiles import Profiles
from ..progress import stop_if_asked
from .actions import Actions
from .lazy_totals import LazyTotals
from .mechanism import Terms, defines_hook, has_elementwise_terms
from .offer import Offer
from .options import STAY_OUT, Menu, Range

Valued = tuple[Callable[[], Floats], Callable[[], Numbers]]
"""What gives `own.value`, and what gives `totals["value"]`."""

_MENU_TIE = 1e-9
_ROUNDING = 1e-12


def take_totals(totals: Totals, rows: search.Rows) -> Totals:
    """Some devices' entries of totals that have one entry per device."""
    return {name: values[rows] for name, values in totals.items()}


def best_model(trained: float, alone: Floats, choice: Floats) -> float:
    """The best accuracy that exists: the trained one, or where nobody joins, a device's alone."""
    return trained if (choice >= 0).any() else float(alone.max(initial=trained))


@dataclass(frozen=True)
class Game(Offer):
    """What each choice is expected to be worth to devices that face the posted terms.

    A *choice* is a contribution, or `STAY_OUT`. `others` holds, for each device, the totals over
    all the other devices: the only way in which they matter to it. Where devices have modes, each
    is in one, at first its first. Every method but `best_choice` leaves it there.
    """

    def announced(self, trained: Numbers, alone: Floats) -> Numbers:
        """What the mechanism's `outcome` makes of a trained accuracy, and of those alone."""
        if not defines_hook(type(self.mechanism), "outcome"):
            return trained
        accuracy = self.mechanism.outcome(trained, alone)
        if np.ndim(accuracy) or accuracy is None or np.isnan(accuracy):
            raise self.bad_outcome(accuracy)
        return float(accuracy)

    def bad_outcome(self, accuracy: object) -> MarketError:
        """The error for a mechanism whose `outcome` is no accuracy."""
        return self.broken(f"must return one accuracy in [0, 1) from outcome, not {accuracy}")

    def believed(self, choice: Floats) -> tuple[Floats, Floats]:
        """The accuracy that training is expected to reach on all choices: common, and for each."""
        belief = self.context.belief
        totals = belief.totals_of(self.truth, choice, foreseen=True)
        return belief.accuracies(totals, self.truth, np.maximum(choice, 0))

    def expected(self, choice: Floats) -> tuple[float, Floats]:
        """The A that is expected of all devices' choices, and the accuracy of each one's model."""
        common, each = self.believed(choice)
        best = best_model(float(common), self._everyone.accuracy_alone, choice)
        return float(self.outcomes(common, best)), self.outcomes(each)

    def expected_values(self, choice: Floats) -> Floats | None:
        """The values that all devices' choices are expected to be given, if any are measured."""
        belief, forecast = self.context.belief, self.context.values
        if forecast is None:
            return None
        totals = belief.totals_of(self.truth, choice)
        return forecast.own(belief, self.truth, np.maximum(choice, 0), totals)

    def outcomes(self, trained: Floats, best: float | None = None) -> Floats:
        """The mechanism's outcomes by the reports, from 0 to `best`, or else to `trained`."""
        if not defines_hook(type(self.mechanism), "outcome"):
            return trained
        distinct, place = np.unique(trained, return_inverse=True)
        outcomes = [
            self.announced(each, self._everyone.accuracy_alone) for each in distinct.tolist()
        ]
        held = np.clip(outcomes, 0, distinct if best is None else best)
        return held[place].reshape(np.shape(trained))

    @cached_property
    def forecast(self) -> Terms:
        """The terms that devices plan with."""
        if self.foreseen is not None:
            return self.foreseen
        return self.mechanism.forecast(self.terms, self.context)

    def parts(self, choice: Floats) -> Totals:
        """What each device is expected to add to the totals with this choice."""
        return unless_flagged(self.truth, choice, self._parts(choice, self.truth))

    def claimed_parts(self, choice: Floats) -> Totals:
        """What the server counts for each device that is not flagged."""
        return self._parts(choice, self._as_claimed)

    @property
    def _as_claimed(self) -> Profiles:
        return self.truth if self.truth.modes.is_neutral else self.shown

    def _parts(self, choice: Floats, believed_of: Profiles) -> Totals:
        summands = self._counted(given := np.maximum(choice, 0))
        summands |= self.context.belief.summands(believed_of, given)
        if self.context.values:
            summands |= self.context.values.summands(self.context.belief, believed_of, given)
        return {name: np.where(choice >= 0, values, 0.0) for name, values in summands.items()}

    def others(self, choice: Floats) -> Totals:
        """For each device, the totals over the rest. The game must hold all the devices."""
        return {name: self.truth.sums(part) - part for name, part in self.parts(choice).items()}

    def reward(
        self,
        terms: Terms,
        claimed: Floats,
        totals: Totals,
        accuracy: Numbers,
        valued: Valued | None = None,
    ) -> tuple[Numbers, Numbers]:
        """The mechanism's rule, with its result checked."""
        stop_if_asked()
        claimed = self.truth.received(claimed).view()
        claimed.setflags(write=False)
        own = self.shown
        if valued:
            own = replace(own, valued=valued[0])
            totals = LazyTotals(totals, ("value",), lambda: {"value": valued[1]()})
        if type(totals) is LazyTotals and not has_elementwise_terms(type(self.mechanism)):
            totals = dict(totals)
        result = self.mechanism.rule(terms, own, claimed, totals, accuracy)
        try:
            given, payment = result
            if np.broadcast(given, payment, claimed).shape != claimed.shape:
                raise ValueError
            finite = np.isfinite(
                np.add.reduce(given, axis=None) + np.add.reduce(payment, axis=None)
            )
        except (TypeError, ValueError):
            raise self.broken(
                "must return (accuracy, payment), each a number or an array that broadcasts to "
                f"the shape of the contributions, {claimed.shape}; index arrays over all devices "
                "with own.row"
            ) from None
        if not finite:
            raise self.broken("returned NaN or infinity; does it divide by a total of 0?")
        if np.greater(given, accuracy + _ROUNDING).any():
            raise self.broken("gave a device more accuracy than the trained model has")
        return given, payment

    def enjoyed(self, given: Numbers, collected: Floats, accuracy: Numbers) -> Floats:
        """A joined device's accuracy: that of the better of the model it has, and its own.

        One that cannot fall back uses its own only if the trained model was withheld from it.
        """
        truth = self.truth
        if truth.keeps_model.any():
            given = np.where(truth.keeps_model, accuracy, given)
        best = np.maximum(given, truth.own_model(collected))
        if truth.falls_back is True:
            return best
        is_withheld = np.equal(given, 0) & np.greater(accuracy, 0)
        return np.where(truth.falls_back | is_withheld, best, given)

    def utility(self, enjoyed: Floats, payment: Numbers, collected: Floats) -> Floats:
        """φ(a) + R − c·m, less the joining cost, at the true cost."""
        truth = self.truth
        cost = truth.modes.cost_of(truth.cost_of(collected), collected)
        return truth.payoff(enjoyed) - cost + (payment - truth.joining_cost)

    def left_with(self, collected: Floats, accuracy: Numbers) -> Floats:
        """A flagged device's accuracy. It is given no model, so it uses its own, or one it kept."""
        own = self.truth.own_model(collected)
        return np.where(self.truth.keeps_model, self.enjoyed(0.0, collected, accuracy), own)

    def punished(self, left: Floats, enjoyed: Floats, payment: Numbers) -> tuple[Floats, Floats]:
        """The accuracy and payment after a flag, from those that it would have had."""
        return np.minimum(left, enjoyed), np.minimum(payment, 0) - (self.context.fine or 0.0)

    def joining_utility(
        self, claimed: Floats, others: Totals, collected: Floats | None = None
    ) -> Floats:
        """The expected utility of joining. A device that `collected` less knows that it did."""
        return self.joining(claimed, others, collected)[1]

    def joining(
        self, claimed: Floats, others: Totals, collected: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The accuracy that joining is expected to bring, and its worth before any rivalry."""
        belief, truth = self.context.belief, self.truth
        others = belief.completed(others)

        def with_others(added: Totals) -> dict[str, Numbers]:
            return {name: others[name] + own for name, own in added.items()}

        def believed() -> Totals:
            return with_others(belief.summands(self._as_claimed, claimed))

        totals = known = with_others(self._counted(claimed))
        collected = truth.collected(claimed) if collected is None else collected
        if collected is claimed and self._as_claimed is truth:  # the server counts what is true
            known |= believed()
            common, trained = belief.accuracies(known, truth, claimed)
        else:
            totals, amount = (
                LazyTotals(known, others, believed),
                truth.modes.for_belief(claimed, collected),
            )
            common, trained = belief.joining(truth, amount, others)
        accuracy = self.outcomes(trained)
        known.setdefault("accuracy", accuracy if common is trained else self.outcomes(common))
        values = self.context.values
        valued = values and values.if_joining(belief, truth, claimed, others)
        given, payment = self.reward(self.forecast, claimed, totals, accuracy, valued)
        enjoyed = self.enjoyed(given, collected, accuracy)
        utility = self.utility(enjoyed, payment, collected)
        if not truth.modes.foresees_flags:
            return enjoyed, utility
        punished = self.punished(self.left_with(collected, accuracy), enjoyed, payment)
        loss = utility - self.utility(*punished, collected)
        return enjoyed, utility - truth.flag_chance * (truth.received(claimed) > 0) * loss

    def value(self, choice: Floats, others: Totals) -> Floats:
        """The expected utility of any choices. NaN, which pads menus, is worth −∞."""
        joining = self.joining_utility(np.where(choice > 0, choice, 0.0), others)
        declining = np.where(np.isnan(choice), -np.inf, self.truth.utility_alone)
        return np.where(choice >= 0, joining, declining)

    def best_response(self, others: Totals) -> tuple[Floats, Floats]:
        """Each device's best choice and its expected utility. A device joins on a tie."""
        count = len(self.truth)
        points = self.scan or search.grid_size(count)
        size = search.batch_size(points, len(others))

        def respond(rows: slice) -> tuple[Floats, Floats]:
            return self.take(rows).respond(take_totals(others, rows), points)

        if 0 < count <= size:
            return self.respond(others, points)
        return search.in_batches(respond, count, size)

    def best_choice(self, others: Totals) -> tuple[Actions, Floats]:
        """Each device's best action over all its modes, and its utility. The earlier wins ties."""
        responses = self._responses_by_mode(others)
        amount, value = next(responses)
        best = Actions(amount, np.zeros(len(amount), dtype=np.int64))
        for mode, (amount, utility) in enumerate(responses, 1):
            rounding = _ROUNDING * (np.abs(value) + self.truth.cost_of(np.maximum(amount, 0)))
            has_it = mode < self.truth.modes.count
            wins = has_it & (amount >= 0) & ((best.amount < 0) | (utility > value + rounding))
            best[wins], value = Actions(amount[wins], mode), np.where(wins, utility, value)
        return best, value

    def _responses_by_mode(self, others: Totals) -> Iterator[tuple[Floats, Floats]]:
        """`best_response` in each mode. Few devices have many modes searched at once."""
        count, modes = len(self.truth), int(self.truth.modes.count.max(initial=1))
        points = self.scan or search.grid_size(count)
        at_once = max(search.batch_size(points, len(others)) // max(count, 1), 1)
        for first in range(0, modes, at_once):
            if len(some := np.arange(first, min(first + at_once, modes))) == 1:
                yield self.in_modes(first).best_response(others)
                continue
            rows = np.tile(np.arange(count), len(some))
            copies = replace(self, scan=points).take(rows).in_modes(some.repeat(count))
            amount, utility = copies.best_response(take_totals(others, rows))
            yield from zip(amount.reshape(-1, count), utility.reshape(-1, count), strict=True)

    def respond(self, others: Totals, points: int) -> tuple[Floats, Floats]:
        """`best_response` for all these devices in one batch, with a scan of so many points."""
        alone, options = self.truth.utility_alone, self.options
        if isinstance(options, Menu):
            values = self.value(options.items, others)
            ranks = values - 2 * _MENU_TIE * self._is_late(options.items)
            tied = ranks >= np.maximum(ranks.max(axis=0), alone) - _MENU_TIE
            place, columns = tied.argmax(axis=0), np.arange(len(alone))
            best, value = options.items[place, columns], values[place, columns]
            joins = tied.any(axis=0)
        else:
            best, value = self._search(options, others, points)
            rounding = _ROUNDING * (np.abs(alone) + self.truth.cost_of(best))
            joins = (value >= alone - rounding) & (options.low <= options.high)
            if self.truth.deadline < np.inf:
                joins &= ~self._is_late(best) | (value > alone + rounding)
        return np.where(joins, best, STAY_OUT), np.where(joins, value, alone)

    def _is_late(self, choice: Floats) -> Booleans:
        """Which choices miss the deadline. They win no tie, since they only make all wait."""
        return self.truth.received(choice) < choice

    def _search(self, options: Range, others: Totals, points: int) -> tuple[Floats, Floats]:
        def objective(rows: search.Rows) -> Callable[[Floats], Floats]:
            game, rest = self.take(rows), take_totals(others, rows)
            return lambda contribution: game.joining_utility(contribution, rest)

        low, high = options.low, np.maximum(options.high, options.low)
        if self.mechanism.exhaustive:
            return search.maximise_exhaustively(objective, low, high)
        if options.is_whole and search.tries_all(low, high, points):
            return search.maximise(objective, low, high, (), points)
        kinks = list(self.mechanism.breakpoints(self.forecast, self.shown, others))
        if not any(kink is self.truth.local_optimum for kink in kinks):
            kinks.append(self.truth.local_optimum)
        if self.truth.deadline < np.inf:
            kinks.append(self.truth.most_in_time)
        maximise = search.maximise if options.is_whole else search.maximise_fractions
        return maximise(objective, low, high, kinks, points)

    def _counted(self, contribution: Floats) -> dict[str, Numbers]:
        """What a joined device adds to the totals, apart from those of the beliefs."""
        received = self.truth.received(contribution)
        own = self.mechanism.summands(self.terms, self.shown, received)
        if "contribution" in own or "devices" in own:
            raise self.broken("has a summand called contribution or devices, which are taken")
        return {**own, "contribution": received, "devices": 1.0}
