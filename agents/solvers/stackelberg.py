"""A Stackelberg leader: a server that tries each value of a parameter on the equilibrium solver.

It knows the reports, its belief about accuracy, and the devices' latest choices. From those it
lets them best-respond until they rest, and picks the value that then leaves it the most utility.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..base import Floats, Integers, Numbers
from ..devices.profiles import Profiles
from ..game.actions import Actions
from ..game.environment import Beliefs
from ..game.game import Game
from ..game.mechanism import Context, Mechanism, has_elementwise_terms
from ..game.outcome import resolve
from ..game.parameters import with_value
from ..game.stack import Posts, stack_size
from ..progress import tell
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
_ACCURACIES = np.linspace(0, 1 - 1e-9, 101)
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
        self,
        first: Floats,
        incumbent: float | None,
        ceilings: Ceilings = beside_peaks,
        spent: Callable[[Evaluations], Floats] | None = None,
    ) -> float:
        """The best value that refining a grid of `first` values finds. See `best_value`.

        `spent` gives what each value costs the server, where a higher one never costs less.
        """
        competitors = self.context.competitors
        if competitors and competitors.waits and incumbent is not None:
            return float(np.clip(incumbent, first.min(), first.max()))
        at_once, tried = competitors.at_once if competitors else batch_size(self.reports), 0
        at_once = at_once if self.is_batched else 1

        def evaluate(values: Floats) -> Evaluations:
            nonlocal tried
            tell(f"looking ahead, after {tried} values of {self.parameter}")
            tried += len(values)
            return self.evaluate(values)

        most = float(self.context.server_value(_ACCURACIES).max())
        beyond = spent and (lambda known: most - float(spent(known)[-1]))
        tick = competitors.tick if competitors else 0.0
        return best_value(evaluate, first, ceilings, at_once, incumbent, beyond, tick)

    def evaluate(self, values: Floats) -> Evaluations:
        """What the server expects of each value, if all are honest and train as believed."""
        found = np.empty((2, len(values)))
        for places, game in self._games(values):
            figures = self.figures(game, self._at_rest(game))
            found[:, places] = [np.reshape(each, (len(places), -1))[:, 0] for each in figures]
        return Evaluations(values, *found)

    def figures(self, game: Game, actions: Actions) -> tuple[Numbers, Numbers]:
        """The server's utility if the devices act so, and their total contribution."""
        outcome = resolve(game, actions, Beliefs(game))
        return outcome.server_utility, outcome.total(outcome.effort.claimed)

    def _games(self, values: Floats) -> Iterator[tuple[Integers, Game]]:
        """The values' games, with their places. Where they are batched, a game is a stack."""
        context, reports, places = self.context, self.reports, np.arange(len(values))
        if not self.is_batched:
            for place, value in enumerate(values.tolist()):
                mechanism = with_value(self.mechanism, self.parameter, value)
                yield places[[place]], Game.posted(mechanism, context, reports, reports)
            return
        for some in np.array_split(places, math.ceil(len(values) / stack_size(reports))):
            terms = ({self.parameter: value} for value in values[some].tolist())
            posted = [Game(self.mechanism, context, each, reports, reports) for each in terms]
            copies = reports.stacked(len(some))
            yield some, Posts(posted, np.arange(len(some))).game(context, copies, copies)

    def _at_rest(self, game: Game) -> Actions:
        if self.context.competitors:
            return self.context.competitors.at_rest(game)
        start = game.allowed(self._start[game.truth.row]).reshape(-1, len(self.reports))
        slack = _SLACK if self.is_batched and len(self.reports) > _MANY_DEVICES else None
        return equilibria(game, start, POINTS, slack)[0].reshape(-1)

    @property
    def _start(self) -> Actions:
        """Where play starts from, which decides the equilibrium where there are several."""
        last = self.context.last_choices
        amount = self.reports.local_optimum if last is None else last
        return Actions.of(amount, self.reports.modes.mode)


def keeps_rules_of(kind: type[Mechanism], mechanism: Mechanism) -> bool:
    """Whether a mechanism, which may be a user's subclass, plays just as that class does."""
    own = type(mechanism)
    is_same = all(getattr(own, name) is getattr(kind, name) for name in _THE_RULES)
    return is_same and has_elementwise_terms(own)


def batch_size(reports: Profiles) -> int:
    """How many copies of this market take little longer than one."""
    return int(np.clip(512 // len(reports), 4, 16 if reports.holdings else 64))
