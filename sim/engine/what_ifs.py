"""Many what-if runs from one state, on beliefs. Where they can, they are played side by side.

In a what-if the market keeps its devices, settings and beliefs: nobody foresees an event, turnover
or imitation. The server and the strategies react as they would, but those pick no new reports and
do not plan, unless an `opening` has them do so.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...agents import search
from ...agents.base import Floats, Integers, Numbers
from ...agents.competition.either import AnyGame, AnyOutcome, beliefs_in, play_out
from ...agents.devices.profiles import Profiles
from ...agents.game.actions import Action
from ...agents.game.environment import Beliefs
from ...agents.game.mechanism import defines_hook
from ...agents.game.outcome import Outcome, resolve
from ...agents.game.stack import Posts, side_by_side, stack_size
from ...agents.game.stacked_terms import NotStackedError
from ...agents.progress import tell
from .assessment import OF_THE_OUTCOME
from .stacked_posting import StackedRound, post_in_each
from .state import State
from .steps import acting, advance, choose, context_of, learn, open_round

Opening = Callable[[State], tuple[State, AnyGame]]
"""From a calibrated state to the one in which the server has posted, and its game."""


class Plans:
    """What some devices do in each run and round. All other devices keep to their strategies."""

    def __init__(self, rows: Numbers, action: Action, draws: int = 1) -> None:
        """The action's parts broadcast to [runs, rounds, rows].

        Foreseen flags are drawn, for the server to remember. Each so many `draws` of runs in a row
        share them out evenly.
        """
        self.rows, self._draws = np.asarray(rows, dtype=np.int64), draws
        self.lies_about = tuple(action.reports)
        parts = action.amount, action.mode, action.newcomer, action.server, *action.reports.values()
        *self._parts, _ = np.broadcast_arrays(*parts, self.rows)
        self.runs, self.rounds, _ = self._parts[0].shape

    def settled(self, state: State, runs: Integers, step: int) -> State:
        """The state of a run, or of a stack of runs, whose devices have taken a round's actions."""
        amount, mode, newcomer, server, *lies = (each[runs, step] for each in self._parts)
        reports = dict(zip(self.lies_about, lies, strict=True))
        rows = state.truth.first_rows[:, None] + self.rows
        return acting(state, rows, Action(amount, mode, reports, newcomer, server=server))

    def with_flags(self, state: State, runs: Integers, outcome: AnyOutcome) -> AnyOutcome:
        """An outcome on beliefs, with the flags that these runs draw."""
        if isinstance(outcome, Outcome):
            return self._with_flags(state, runs, outcome)
        each = {name: self._with_flags(state, runs, it) for name, it in outcome.by_server.items()}
        return replace(outcome, by_server=each)

    def _with_flags(self, state: State, runs: Integers, outcome: Outcome) -> Outcome:
        truth = outcome.game.truth
        if not truth.modes.foresees_flags:
            return outcome
        offset = np.repeat(runs % self._draws / self._draws, truth.market_size)
        draw = (state.streams.uniform("spot check", truth.device) + offset) % 1
        flagged = draw < truth.flag_chance * (outcome.effort.received > 0)
        return replace(outcome, measurement=replace(outcome.measurement, flagged=flagged))


@dataclass(frozen=True)
class WhatIfs:
    """What came of some plans."""

    rounds: dict[str, Floats]
    """The columns in `assessment.OF_THE_OUTCOME`, as [runs, rounds]."""
    agents: dict[str, Floats]
    """`choice`, `mode` and the expected `utility`, as [runs, rounds, the plans' rows]."""

    @classmethod
    def blank(cls, plans: Plans) -> "WhatIfs":
        """Room for the results."""
        shape = plans.runs, plans.rounds, len(plans.rows)
        rounds = {name: np.empty(shape[:2]) for name in OF_THE_OUTCOME}
        return cls(rounds, {name: np.empty(shape) for name in ("choice", "mode", "utility")})

    def enter(self, runs: Integers, step: int, rows: Integers, *outcomes: AnyOutcome) -> None:
        """Note one round of some runs: as it is expected, and as it went with its flags."""
        expected, flagged = outcomes
        for name, figure in OF_THE_OUTCOME.items():
            self.rounds[name][runs, step] = np.reshape(figure(flagged), (len(runs), -1))[:, 0]
        found: Any = expected.choice, expected.game.mode, expected.utility_on_average
        for table, values in zip(self.agents.values(), found, strict=True):
            table[runs, step] = values.reshape(len(runs), -1)[:, rows]


def what_ifs(state: State, plans: Plans) -> WhatIfs:
    """Play each plan from a calibrated state's round on, as the devices believe it would go.

    The results are those of `one_at_a_time`, up to the rounding of sums.

    >>> from fedmarket.sim.engine.lifecycle import started
    >>> from fedmarket.sim.engine.transition import begin, calibrate
    >>> state = calibrate(begin(started(sim.load_scenario("three_devices"))))
    >>> gifts = agents.Action(np.array([0, 100, 400]).reshape(3, 1, 1).repeat(5, axis=1))
    >>> what_ifs(state, Plans([0], gifts)).agents["utility"].sum(axis=1).ravel().round(2).tolist()
    [4.25, 0.25, -11.75]
    """
    found, size = WhatIfs.blank(plans), stack_size(state.truth)
    together = stacks(state) and set(plans.lies_about) <= {"cost"}  # a stack shares other reports
    for start in range(0, plans.runs, size):
        runs = np.arange(start, min(start + size, plans.runs))
        if together:
            with suppress(NotStackedError):
                _play_stack(state, plans, runs, found)
                continue
        together = False
        _play_each(state, plans, runs, found)
    return found


def one_at_a_time(state: State, plans: Plans, opening: Opening | None = None) -> WhatIfs:
    """`what_ifs`, with each run played by itself."""
    _play_each(state, plans, np.arange(plans.runs), found := WhatIfs.blank(plans), opening)
    return found


def stacks(state: State) -> bool:
    """Whether a state's what-ifs can be played side by side, as far as can be told beforehand."""
    return (
        not defines_hook(type(state.mechanism), "outcome")
        and state.play().stacks
        and all(each.stacks(state) for each in state.active())
    )


def _play_each(
    start: State, plans: Plans, runs: Integers, found: WhatIfs, opening: Opening | None = None
) -> None:
    for run in runs[:, None]:
        tell(f"what-if {run[0] + 1:,} of {plans.runs:,}")
        state = start
        for step in range(plans.rounds):
            state = _followed(state)
            state = plans.settled(opening(state)[0] if opening else state, run, step)
            state, actions = choose(state, game := open_round(state))
            expected = play_out(game, actions, beliefs_in(game), state.play().forgeries())
            outcome = plans.with_flags(state, run, expected)
            found.enter(run, step, plans.rows, expected, outcome)
            state = advance(state, outcome)


def _play_stack(first: State, plans: Plans, runs: Integers, found: WhatIfs) -> None:
    rows = np.tile(np.arange(len(first.truth)), len(runs))
    state = _with_devices(first, rows, first.truth.stacked(len(runs)))
    waiting = [_Stack(state, runs, ())]
    while waiting:
        stack = waiting.pop()
        if (step := len(stack.past)) < plans.rounds:
            tell(f"what-ifs up to {runs[-1] + 1:,} of {plans.runs:,}, round {step + 1}")
            waiting += stack.played(first.truth, plans, found)


@dataclass(frozen=True)
class _Stack:
    """Some runs, as one state whose devices are a stack. It parts where terms do not stack."""

    state: State
    runs: Integers
    past: Sequence[StackedRound]

    def played(self, truth: Profiles, plans: Plans, found: WhatIfs) -> Iterator["_Stack"]:
        """The stacks after the next round, which goes into `found`. `truth` is one market's."""
        step = len(self.past)
        state = plans.settled(self.state, self.runs, step)
        context = context_of(_followed(state))
        posts = post_in_each(state.mechanism, context, truth, state.reports, self.past)

        def play(markets: Integers, some: Posts) -> tuple[State, Posts]:
            own, told, runs = state, context, self.runs[markets]
            if len(markets) < len(self.runs):
                own = _part(state, markets)
                told = context_of(_followed(own))
            game = replace(
                some.game(told, own.truth, own.reports), scan=search.grid_size(len(truth))
            )
            own, actions = choose(own, game)
            expected = resolve(game, actions, Beliefs(game), own.play().forgeries())
            outcome = plans.with_flags(own, runs, expected)
            found.enter(runs, step, plans.rows, expected, outcome)
            learn(own, outcome)
            return own, some

        for markets, (later, some) in side_by_side(posts, play):
            runs = self.runs[markets]
            figures = {name: each[runs, step] for name, each in found.rounds.items()}
            past = (
                self.past if len(runs) == len(self.runs) else [it.take(markets) for it in self.past]
            )
            yield _Stack(later, runs, (*past, StackedRound(later.round, some, figures)))


def _followed(state: State) -> State:
    """A what-if's state, once the components have brought it up to date for the coming round."""
    state = state.copy()
    for own in state.at_each_server():
        for component in own.active():
            component.before_imagined_round(own)
    return state


def _part(state: State, markets: Integers) -> State:
    """Some of a stack's markets."""
    truth = state.truth
    rows = truth.by_market(np.arange(len(truth)))[markets].ravel()
    part = _with_devices(state, rows, truth.of_markets(markets))
    part.reports = state.reports.of_markets(markets)
    return part


def _with_devices(state: State, rows: Integers, truth: Profiles) -> State:
    state = state.copy()
    state.population.keep(rows)
    state.truth = truth
    return state
