"""A Stackelberg leader: a server that tries each value of a parameter on the equilibrium solver.

It knows the reports, its belief about accuracy, and the devices' latest choices. From those it
lets them best-respond until they rest, and picks the value that then leaves it the most utility.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..base import Floats, Numbers, Totals
from ..devices.profiles import Profiles
from ..game.actions import Actions
from ..game.environment import Beliefs
from ..game.game import Game
from ..game.mechanism import Context, Mechanism, Terms
from ..game.options import Options
from ..game.outcome import resolve
from ..game.parameters import with_value
from .equilibrium import equilibria
from .grid_refinement import Ceilings, Evaluations, beside_peaks, best_value

CHOSEN = "chosen_value"
"""The term, and the column of `rounds`, that holds what `[stackelberg]` picked."""
MOST_DEVICES = 10_000
POINTS = 48
"""How many contributions each device scans in an equilibrium that the server only imagines."""
_MANY_DEVICES, _SLACK = 64, 1e-4
"""In a crowd, the work creeps from device to device long after the total, which is all that the
server pays for, has settled."""
_THE_RULES = (
    "rule",
    "options",
    "select",
    "outcome",
    "forecast",
    "summands",
    "breakpoints",
    "exhaustive",
)
"""What decides how devices answer the number. `post` is not among them, so a subclass that adds a
deadline there must hand `super().post` the reports `with_deadline`."""


def post(mechanism: Mechanism, context: Context, truth: Profiles, reports: Profiles) -> Game:
    """The game that follows from these reports, once the server has picked its parameter."""
    plan = context.stackelberg
    if plan is None:
        return Game.posted(mechanism, context, truth, reports)
    near_low = np.geomspace(1e-6, 1 / 24, 9)
    first = plan.low + (plan.high - plan.low) * np.append(np.linspace(0, 1, 25), near_low)
    leader = Leader(mechanism, plan.parameter, reports, context)
    value = leader.best(np.clip(first, plan.low, plan.high), context.last_terms.get(CHOSEN))
    game = Game.posted(with_value(mechanism, plan.parameter, value), context, truth, reports)
    return replace(game, terms={**game.terms, CHOSEN: value})


@dataclass(frozen=True)
class Leader:
    """The search for the value of one of a mechanism's parameters that suits the server best."""

    mechanism: Mechanism
    parameter: str
    reports: Profiles
    context: Context
    is_batched: bool = False
    """Whether the parameter is the only term, and only `rule` reads it. Copies of the market, each
    with another value, are then solved together in the time of a few."""

    def best(
        self, first: Floats, incumbent: float | None, ceilings: Ceilings = beside_peaks
    ) -> float:
        """The best value that refining a grid of `first` values finds. See `best_value`."""
        at_once = batch_size(self.reports) if self.is_batched else 1
        return best_value(self.evaluate, first, ceilings, at_once, incumbent)

    def evaluate(self, values: Floats) -> Evaluations:
        """What the server expects of each value, if all are honest and train as believed."""
        utilities, totals = [], []
        for game, actions in self._answers(values):
            utilities.append(resolve(game, actions, Beliefs(game)).server_utility)
            totals.append(np.maximum(actions.amount, 0).sum())
        return Evaluations(values, np.array(utilities), np.array(totals))

    def batched_equilibria(self, values: Floats) -> Actions:
        """The actions [values, devices] at rest. `options` and `summands` are given no terms."""
        reports, count, by_row = self.reports, len(self.reports), _ByRow(inner=self.mechanism)
        slack = _SLACK if count > _MANY_DEVICES else None

        def solved(some: Floats) -> Actions:
            rows = np.tile(np.arange(count), len(some))
            copies = replace(reports.take(rows), row=np.arange(len(rows)))
            terms = {self.parameter: np.repeat(some, count)}
            game = Game(by_row, self.context, terms, copies, copies)
            start = game.allowed(self._start[rows]).reshape(len(some), count)
            return equilibria(game, start, POINTS, slack)[0]

        numbers = reports.holdings.label_mix.size if reports.holdings else count
        batches = min(1 + len(values) * numbers // 100_000, len(values))
        actions = Actions.of(np.zeros((len(values), count)))
        for places in np.array_split(np.arange(len(values)), batches):
            actions[places] = solved(values[places])
        return actions

    def _answers(self, values: Floats) -> Iterator[tuple[Game, Actions]]:
        """For each value, its game and the actions at which the devices come to rest."""
        context, reports = self.context, self.reports
        if self.is_batched:
            at_rest = self.batched_equilibria(values)
            for place, value in enumerate(values):
                terms = {self.parameter: value}
                yield Game(self.mechanism, context, terms, reports, reports), at_rest[place]
            return
        for value in values.tolist():
            mechanism = with_value(self.mechanism, self.parameter, value)
            game = Game.posted(mechanism, context, reports, reports)
            yield game, equilibria(game, game.allowed(self._start)[None], POINTS)[0][0]

    @property
    def _start(self) -> Actions:
        """Where play starts from, which decides the equilibrium where there are several."""
        last = self.context.last_choices
        amount = self.reports.local_optimum if last is None else last
        return Actions.of(amount, self.reports.modes.mode)


class _ByRow(Mechanism):
    """Applies another mechanism's rule, with each row's own terms."""

    inner: Mechanism

    def rule(
        self, terms: Terms, own: Profiles, contribution: Floats, totals: Totals, accuracy: Numbers
    ) -> tuple[Numbers, Numbers]:
        own_terms = {name: values[own.row] for name, values in terms.items()}
        return self.inner.rule(own_terms, own, contribution, totals, accuracy)

    def options(self, terms: Terms, own: Profiles) -> Options:
        return self.inner.options({}, own)

    def summands(self, terms: Terms, own: Profiles, contribution: Floats) -> Totals:
        return self.inner.summands({}, own, contribution)


def keeps_rules_of(kind: type[Mechanism], mechanism: Mechanism) -> bool:
    """Whether a mechanism, which may be a user's subclass, plays just as that class does."""
    return all(getattr(type(mechanism), name) is getattr(kind, name) for name in _THE_RULES)


def batch_size(reports: Profiles) -> int:
    """How many copies of this market take little longer than one."""
    return int(np.clip(512 // len(reports), 4, 16 if reports.holdings else 64))
