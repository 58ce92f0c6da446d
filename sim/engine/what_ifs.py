"""Many what-if runs from one state, on beliefs. Where they can, they are played side by side."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...agents import search
from ...agents.base import Floats, Integers, MarketError, Numbers
from ...agents.devices.profiles import Profiles
from ...agents.game.environment import Beliefs
from ...agents.game.mechanism import defines_hook
from ...agents.game.outcome import Outcome, resolve
from ...agents.game.stack import Posts, side_by_side, stack_size
from ...agents.game.stacked_terms import NotStackedError
from ...agents.progress import tell
from .assessment import OF_THE_OUTCOME
from .script import Script
from .stacked_posting import StackedRound, post_in_each
from .state import State
from .transition import begin, calibrate, choose, context_of, learn, play_round, reporting


class Plans:
    """What some devices do in each run and round. All other devices keep to their strategies."""

    def __init__(
        self, devices: Numbers, amount: Numbers, mode: Numbers = 0, lie: Numbers = np.nan
    ) -> None:
        """`devices` are numbers. The rest broadcast to [runs, rounds, devices], as in `Script`."""
        self.devices = np.asarray(devices, dtype=np.int64)
        self.amount, self.mode, self.lie, _ = np.broadcast_arrays(amount, mode, lie, self.devices)
        if self.amount.ndim != 3 or len(set(self.devices.tolist())) != self.amount.shape[2]:
            raise MarketError("plans must be [runs, rounds, devices], for distinct devices")
        if np.isinf(self.amount).any() or (np.isinf(self.lie) | (self.lie <= 0)).any():
            raise MarketError("a plan's amounts must be finite, and its lies above 0")
        self.runs, self.rounds = self.amount.shape[:2]

    def script(self, runs: int | Integers, step: int) -> Script:
        """One round of a run, or of a stack of runs."""
        at = runs, step
        return Script(self.devices, self.amount[at], self.mode[at], self.lie[at])


@dataclass(frozen=True)
class WhatIfs:
    """What came of some plans."""

    rounds: dict[str, Floats]
    """The columns in `assessment.OF_THE_OUTCOME`, as [runs, rounds]."""
    agents: dict[str, Floats]
    """`choice`, `mode`, `payment` and `utility`, as [runs, rounds, the plans' devices]. They are
    NaN while a device is not in the market."""

    @classmethod
    def blank(cls, plans: Plans) -> "WhatIfs":
        """Room for the results."""
        rounds = {name: np.empty(plans.amount.shape[:2]) for name in OF_THE_OUTCOME}
        names = "choice", "mode", "payment", "utility"
        return cls(rounds, {name: np.full(plans.amount.shape, np.nan) for name in names})

    def enter(self, runs: Any, step: int, devices: Integers, outcome: Outcome) -> None:
        """Note one round of a run, or of a stack of runs."""
        truth, settled = outcome.game.truth, outcome.settlement
        for name, figure in OF_THE_OUTCOME.items():
            self.rounds[name][runs, step] = np.reshape(figure(outcome), (*np.shape(runs), -1))[
                ..., 0
            ]
        places, rows = np.nonzero(devices[:, None] == truth.device[: truth.market_size])
        found = outcome.choice, outcome.game.mode, settled.payment, settled.utility
        for table, values in zip(self.agents.values(), found, strict=True):
            table[np.expand_dims(runs, -1), step, places] = truth.by_market(values)[..., rows]


def what_ifs(state: State, plans: Plans) -> WhatIfs:
    """Play each plan on from a state between two rounds, as the devices believe it would go.

    The results are those of `one_at_a_time`, up to the rounding of sums.

    >>> from fedmarket.sim.engine.lifecycle import started
    >>> state = started(sim.load_scenario("three_devices"))
    >>> gifts = np.array([0, 100, 400]).reshape(3, 1, 1).repeat(5, axis=1)
    >>> what_ifs(state, Plans([0], gifts)).agents["utility"].sum(axis=1).ravel().round(2).tolist()
    [4.25, 0.25, -11.75]
    """
    found, first = WhatIfs.blank(plans), calibrate(begin(state))
    stacks, size = _stacks(state, first, plans.rounds), stack_size(first.truth)
    for start in range(0, plans.runs, size):
        runs = np.arange(start, min(start + size, plans.runs))
        if stacks:
            with suppress(NotStackedError):
                _play_stack(first, plans, runs, found)
                continue
        stacks = False
        _play_each(state, plans, runs, found)
    return found


def one_at_a_time(state: State, plans: Plans) -> WhatIfs:
    """`what_ifs`, by `play_round` for each run."""
    _play_each(state, plans, np.arange(plans.runs), found := WhatIfs.blank(plans))
    return found


def _stacks(state: State, first: State, rounds: int) -> bool:
    """Whether all runs have the same devices and beliefs throughout, however they are played."""
    later = range(state.round + 2, state.round + rounds + 1)
    return (
        not any(stage.round in later for stage in state.scenario.stages)
        and not (first.now.imitation or first.now.turnover)
        and not defines_hook(type(first.mechanism), "outcome")
        and first.play().stacks
        and all(each.stacks(first) for each in first.active())
    )


def _play_each(start: State, plans: Plans, runs: Integers, found: WhatIfs) -> None:
    for run in runs.tolist():
        tell(f"what-if {run + 1:,} of {plans.runs:,}")
        state = start
        for step in range(plans.rounds):
            state, outcome = play_round(state, on_beliefs=True, script=plans.script(run, step))
            found.enter(run, step, plans.devices, outcome)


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
        step, state = len(self.past), self.state
        lies = plans.script(self.runs, step).lies(state.population, None)
        state = reporting(state, state.population["lie"] if lies is None else lies)
        context = context_of(_followed(state))
        posts = post_in_each(state.mechanism, context, truth, state.reports, self.past)

        def play(markets: Integers, some: Posts) -> tuple[State, Outcome, Posts]:
            own, told = state, context
            if len(markets) < len(self.runs):
                own = _part(state, markets)
                told = context_of(_followed(own))
            game = replace(
                some.game(told, own.truth, own.reports), scan=search.grid_size(len(truth))
            )
            turns = plans.script(self.runs[markets], step).turns(own.population)
            own, actions = choose(own, game, turns)
            outcome = resolve(game, actions, Beliefs(game), own.play().forgeries())
            learn(own, outcome)
            return own, outcome, some

        for markets, (later, outcome, some) in side_by_side(posts, play):
            runs = self.runs[markets]
            found.enter(runs, step, plans.devices, outcome)
            figures = {name: each[runs, step] for name, each in found.rounds.items()}
            past = (
                self.past if len(runs) == len(self.runs) else [it.take(markets) for it in self.past]
            )
            yield _Stack(later, runs, (*past, StackedRound(later.round, some, figures)))


def _followed(state: State) -> State:
    """A stack's state, once the components have brought it up to date for the coming round."""
    state = state.copy()
    for component in state.active():
        component.before_stacked_round(state)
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
