"""One round, phase by phase: open, choose, train, settle, close."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np

from ...agents import Choice, Device
from ...agents.base import Floats, Integers, MarketError
from ...agents.competition.competition import Competition
from ...agents.competition.either import AnyGame, play_out
from ...agents.game.actions import mode_names
from ...agents.game.outcome import Outcome
from ...agents.game.settlement import Settlement
from ...agents.solvers.best_responses import best_responses
from ..engine.assessment import assess
from ..engine.competition import assess_competition
from ..engine.planning import with_plans
from ..engine.population.changes import Changes
from ..engine.state import State
from ..engine.steps import advanced, choose
from ..engine.transition import amend, begin, calibrate
from ..errors import blame
from .bridge.host import Host
from .bridge.turns import Turns
from .core import Core
from .logging import enter_devices

_PHASES = ("choose", "train", "settle", "close")


class Round:
    """A round whose terms are posted. Get one from `Market.open_round`.

    Call `choose`, `train`, `settle` and `close` in that order, or `abandon` it at any point. An
    error in a phase abandons the round. In a `with` block so does any other error, and the end of
    the block plays the phases that are left. Arrays have one entry for each of `devices`.

    >>> with sim.Market("three_devices").open_round() as this_round:
    ...     this_round.choose({0: 100})
    >>> this_round.choices.tolist()
    [100.0, 0.0, 300.0]
    """

    number: int
    """The round's number, from 1."""
    game: AnyGame
    """The posted terms, and what each choice is expected to be worth under them. With `[servers]`
    or `rivalry` it is a `Competition`."""

    def __init__(self, core: Core, host: Host) -> None:
        core.require_closed("open another")
        host.roster.catch_up()
        self._core, self._host, self._before = core, host, core.save()
        self._generators = host.generators()
        self._phases_left = list(_PHASES)
        self._done: set[str] = set()
        self.number = core.round + 1
        with self._abandoned_on_error():
            core.is_open = True
            self._begin()
            core.move_to(calibrate(core.state))
            with host.link.posting():
                state, self.game = with_plans(core.state, host.roster.servers)
            self._posted = [dict(each.terms) for each in self.game.by_server.values()]
            self._stand_in(state)

    @property
    def devices(self) -> Integers:
        """The numbers of the devices present."""
        return _read_only(self.game.truth.device)

    @property
    def choices(self) -> Floats:
        """After `choose`: each device's claim, or `STAY_OUT`."""
        self._require_done("choose")
        return _read_only(self._actions.amount)

    @property
    def modes(self) -> list[str]:
        """After `choose`: the name of each device's mode, or "" if it is in none."""
        self._require_done("choose")
        return mode_names(self.game.truth.in_modes(self._actions.mode), self._actions.amount)

    @property
    def servers(self) -> list[str]:
        """After `choose`: the name of each device's server, or "" if it is at no named one."""
        self._require_done("choose")
        if isinstance(self.game, Competition):
            return self.game.names(self._actions.server).tolist()
        return [""] * len(self.devices)

    @property
    def accuracy(self) -> float:
        """After `train`: A. Among `[servers]`, it is their mean by members."""
        self._require_done("train")
        return self._outcome.accuracy

    @property
    def settlement(self) -> Settlement:
        """After `settle`: each device's `accuracy`, `payment`, `utility` and `free_riding`."""
        self._require_done("settle")
        settled = self._outcome.settlement
        arrays = {
            name: each for name, each in vars(settled).items() if isinstance(each, np.ndarray)
        }
        return replace(settled, **{name: _read_only(each) for name, each in arrays.items()})

    def choose(self, given: Mapping[int | Device, float | Choice] | None = None) -> None:
        """Let the devices choose, in the scenario's order of play.

        `given` maps some devices, or their numbers, to a contribution, `STAY_OUT` or a `Choice`.
        Each makes that choice when its turn comes, or else the nearest that is allowed.
        """
        self._require_next("choose")
        turns = Turns(self.devices, {} if given is None else given, self._host.roster.choosers())
        with self._phase("choose"):
            core, asked = self._core, turns.by_row(self._host.link.give_turn)
            state, self._actions = choose(core.state, self.game, asked, core.responses)
            core.move_to(state)
            turns.account_for(self._actions.amount, core.logbook, self.number)

    def train(self) -> None:
        """Measure the accuracy of what was contributed."""
        with self._phase("train"):
            state = self._core.state
            environments, forgeries = state.environments(), state.play().forgeries()
            self._outcome = play_out(self.game, self._actions, environments, forgeries)
            for each in self._outcome.by_server.values():
                if not 0 <= each.announced < 1:
                    raise each.game.bad_outcome(each.announced)

    def settle(self) -> None:
        """Apply the mechanism's rule at that accuracy, and work out the regrets."""
        with self._phase("settle"):
            core, outcome = self._core, self._outcome
            utility = {
                name: self._host.roster.servers[name].utility(each.accuracy, each.paid)
                for name, each in outcome.by_server.items()
            }
            if isinstance(outcome, Outcome):
                core.responses = best_responses(outcome.game, outcome.choice, core.responses)
                self._record = assess(core.state, outcome, core.responses, utility[""])
            else:
                self._record = assess_competition(core.state, outcome, utility)
            core.latest = self._record
            self._outcome, core.standing = self._record.outcome, self._record.standing

    def close(self) -> None:
        """Let everyone learn from the round, and log it."""
        core, host = self._core, self._host
        with self._phase("close"):
            for game, posted in zip(self.game.by_server.values(), self._posted, strict=True):
                if any(game.terms.get(name) is not each for name, each in posted.items()):
                    core.logbook.note(self.number, "the posted terms were changed")
            state, of_servers = advanced(core.state, self._outcome, self._record)
            core.move_to(state)
            core.logbook.add_rows([core.state.history[-1]])
            host.count_round()
            host.roster.react()
            enter_devices(core, self._record, of_servers, host.roster.attribute)
            core.is_open = False
        del self._before
        host.after_round()

    def abandon(self) -> None:
        """Put the market back as it was before the round opened."""
        if not self._phases_left:
            raise MarketError(f"round {self.number} is already over")
        self._phases_left = []
        self._core.go_back_to(self._before)
        self._host.after_abandoning(self._generators)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: Any) -> None:
        if error_type and self._phases_left:
            self.abandon()
        while self._phases_left:
            getattr(self, self._phases_left[0])()

    def _begin(self) -> None:
        """Let imitation, events, changes from Python and turnover happen."""
        core, where = self._core, f"{self._core.scenario.origin}: round {self.number}"
        with blame(where):
            state = begin(core.state, self._changes())
        state.add_columns(core.logbook.columns)  # those that a stored run had, and this one lacks
        self._stand_in(state)
        self._host.roster.catch_up()
        if core.changes:  # which newcomers made in their __init__
            with blame(where):
                self._stand_in(amend(state, self._changes()))
        for what in self._host.roster.described():
            core.logbook.note(self.number, what)

    def _stand_in(self, state: State) -> None:
        """Go on in a state whose devices the agents should now show."""
        self._core.move_to(state)
        self._core.show()

    def _changes(self) -> Changes:
        """Hand over what Python has asked for, and note it for the manifest."""
        changes, self._core.changes = self._core.changes, Changes()
        for what in changes.described():
            self._core.logbook.note(self.number, what)
        return changes

    @contextmanager
    def _phase(self, name: str) -> Iterator[None]:
        self._require_next(name)
        with self._abandoned_on_error():
            yield
        self._done.add(self._phases_left.pop(0))

    @contextmanager
    def _abandoned_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.abandon()
            raise

    def _require_next(self, phase: str) -> None:
        if not self._phases_left:
            raise MarketError(f"round {self.number} is over; open the next one")
        if phase != self._phases_left[0]:
            raise MarketError(
                f"round {self.number} cannot {phase} now; it must {self._phases_left[0]} next"
            )

    def _require_done(self, phase: str) -> None:
        if phase not in self._done:
            raise MarketError(f"that is only known after round {self.number}'s {phase}()")


def _read_only(values: np.ndarray) -> np.ndarray:
    """The log shares these arrays, so a caller must not be able to write to them."""
    view = values.view()
    view.setflags(write=False)
    return view
