"""One round, phase by phase: open, choose, train, settle, close."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...agents import Choice, Context, Device
from ...agents.base import Floats, Integers, MarketError
from ...agents.beliefs.expectation import as_expectation
from ...agents.dynamics.play import Play
from ...agents.game.game import Game
from ...agents.game.last_terms import LastTerms, kept
from ...agents.game.mechanism import DEADLINE
from ...agents.game.settlement import Settlement, best_responses, expectations
from ...agents.game.tolerance import Slopes, Tolerance
from ...agents.random_streams import RandomStreams
from ..engine.columns import mechanism_columns
from ..engine.components.detection import foresee_modes, learn_flags
from ..engine.components.values import forget_values, learn_values, value_forecast
from ..engine.population.changes import Changes
from ..engine.population.records import (
    PRIVACY_RECORD,
    last_outcome,
    note_outcome,
    privacy_spent,
    server_memory,
)
from ..engine.record import Outcome, mode_names, standing
from ..errors import blame
from ..scenario.idle_time import NO_TIME_TAKEN
from .bridge.host import Host
from .bridge.turns import Turns
from .core import Core
from .handing_in import work_for
from .logging import enter_devices, enter_row

_PHASES = ("choose", "train", "settle", "close")
_SHORT_SIGHTED = (
    "[stackelberg] looks one round ahead, but devices plan with a forecast, which may follow its "
    "choice only in later rounds; a fixed value can then do better, so sweep the parameter too"
)
_NO_SUCH_MODEL = (
    "the mechanism's outcome is an accuracy that no model has, so it is held at the trained model's"
)


class Round:
    """A round whose terms are posted. Get one from `Market.open_round`.

    Call `choose`, `train`, `settle` and `close` in that order, or `abandon` it at any point. An
    error in a phase abandons the round. In a `with` block so does any other error, and the end of
    the block plays the phases that are left. Arrays have one entry for each of `devices`.
    """

    number: int
    """From 1."""
    game: Game
    """The posted terms, and what each choice is expected to be worth under them."""

    def __init__(self, core: Core, host: Host) -> None:
        core.require_closed("open another")
        host.roster.catch_up()
        self._core, self._host, self._before = core, host, core.state()
        self._generators = host.generators()
        self._phases_left = list(_PHASES)
        self._done: set[str] = set()
        self.number = core.round + 1
        self._streams = RandomStreams(core.scenario.seed, self.number)
        with self._abandoned_on_error():
            core.is_open = True
            self._bring_on()
            foresee_modes(core.world, self._streams)
            self._play = core.world.play(self._streams)
            self.game = self._post(self._play)
            self._posted = dict(self.game.terms)
            core.standing = standing(core.world)

    @property
    def devices(self) -> Integers:
        """The numbers of the devices present."""
        return _read_only(self.game.truth.device)

    @property
    def choices(self) -> Floats:
        """After `choose`: each device's claim, or `STAY_OUT`."""
        self._require_done("choose")
        return _read_only(self._choice)

    @property
    def modes(self) -> list[str]:
        """After `choose`: the name of each device's mode, or "" if it is in none."""
        self._require_done("choose")
        return mode_names(self._played, self._choice).to_pylist()

    @property
    def accuracy(self) -> float:
        """After `train`: A."""
        self._require_done("train")
        return self._accuracy

    @property
    def settlement(self) -> Settlement:
        """After `settle`: each device's `accuracy`, `payment`, `utility` and `free_riding`."""
        self._require_done("settle")
        settled = self._outcome.settlement
        arrays = {name: each for name, each in vars(settled).items() if name != "totals"}
        return replace(settled, **{name: _read_only(each) for name, each in arrays.items()})

    def choose(self, given: Mapping[int | Device, float | Choice] | None = None) -> None:
        """Let the devices choose, in the scenario's order of play.

        `given` maps some devices, or their numbers, to a contribution, `STAY_OUT` or a `Choice`.
        Each makes that choice when its turn comes, or else the nearest that is allowed.
        """
        self._require_next("choose")
        turns = Turns(self.devices, {} if given is None else given, self._host.roster.choosers())
        with self._phase("choose"):
            asked = turns.by_row(self._host.link.give_turn)
            chosen = self._play.choose(self.game, asked, self._core.responses)
            self._choice, self._played = chosen.amount, self.game.in_modes(chosen.mode)
            turns.account_for(self._choice, self._core.logbook, self.number)

    def train(self) -> None:
        """Measure the accuracy of what was contributed."""
        with self._phase("train"):
            world, scripted = self._core.world, self._play.forgeries()
            work = work_for(world, self._played, self._choice, scripted, self._streams)
            self._collected = work.collected
            self._measured = world.source.measure(work)
            self._accuracy, is_held = self.game.outcome(self._measured.accuracy, self._choice)
            if is_held:
                self._core.logbook.warn(_NO_SUCH_MODEL)

    def settle(self) -> None:
        """Apply the mechanism's rule at that accuracy, and work out the regrets."""
        with self._phase("settle"):
            game, choice, collected = self._played, self._choice, self._collected
            measured, accuracy = self._measured, self._accuracy
            settled = measured.settled(game, choice, collected, accuracy)
            self._core.responses = best = best_responses(game, choice, self._core.responses)
            expected_utility, regret = expectations(game, choice, collected, best)
            slopes, tolerance = self._noise(settled)
            paid = float(settled.payment.sum())
            server_utility = self._host.roster.server.utility(accuracy, paid)
            value = float(game.context.server_value(accuracy))
            unpaid = value if server_utility == value - paid else server_utility + paid
            self._outcome = self._core.latest = Outcome(
                round=self.number,
                standing=self._core.standing,
                game=game,
                last_terms=self._core.last_terms,
                records=self._core.world.population.records,
                choice=choice,
                collected=collected,
                measurement=replace(measured, deliver=None),  # which holds the whole data set
                accuracy=accuracy,
                as_tested=measured.for_each(game),
                settlement=settled,
                server_utility=server_utility - measured.cost_of_time(game),
                welfare=unpaid - measured.cost_of_time(game) + float(settled.unpaid_utility.sum()),
                slopes=slopes,
                tolerance=tolerance,
                expected_utility=expected_utility,
                regret=regret,
                has_modes=bool(self._core.scenario.all_modes),
                privacy=self._privacy(),
            )

    def close(self) -> None:
        """Let everyone learn from the round, and log it."""
        core, host = self._core, self._host
        with self._phase("close"):
            outcome, terms = self._outcome, self.game.terms
            if any(terms.get(name) is not each for name, each in self._posted.items()):
                core.logbook.note(self.number, "the posted terms were changed")
            self._learn(outcome)
            enter_row(core, outcome)
            host.count_round()
            host.roster.react()
            enter_devices(core, outcome, host.roster.attribute)
            surplus = outcome.settlement.utility - self.game.truth.utility_alone
            core.world.keep_models(outcome.settlement.accuracy)
            core.world.imitate(surplus, self._streams)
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

    def _bring_on(self) -> None:
        """Let events, changes from Python and turnover happen."""
        core, world = self._core, self._core.world
        last_mechanism, last_valuation = world.mechanism, world.valuation
        with blame(f"{core.scenario.origin}: round {self.number}"):
            world.advance(self._streams, self._changes())
        core.standing = standing(world)
        self._host.roster.catch_up()
        if core.changes:  # which newcomers made in their __init__
            with blame(f"{core.scenario.origin}: round {self.number}"):
                world.take(self._changes())
            core.standing = standing(world)
        if world.mechanism != last_mechanism:
            core.last_terms = {}
        if world.valuation != last_valuation:
            forget_values(world)
        core.logbook.add_columns(mechanism_columns(world.mechanism))
        for name in sorted(world.mechanism.first_memory().keys() & world.population.blanks.keys()):
            core.logbook.warn(
                f"the mechanism keeps a {name} of its own for each device, which does not start "
                "from the devices' attribute of that name"
            )
        for what in self._host.roster.described():
            core.logbook.note(self.number, what)

    def _changes(self) -> Changes:
        """Hand over what Python has asked for, and note it for the manifest."""
        changes, self._core.changes = self._core.changes, Changes()
        for what in changes.described():
            self._core.logbook.note(self.number, what)
        return changes

    def _post(self, play: Play) -> Game:
        """The server posts. If strategies then pick their reports, it posts again."""
        core, world, server = self._core, self._core.world, self._host.roster.server
        belief, population = world.source.together(world.truth), world.population
        context = Context(
            expected_accuracy=belief,
            server_value=server.value,
            history=core.logbook.history[:],
            last_terms=LastTerms(core.last_terms),
            last_choices=_read_only(play.last_choice),
            stackelberg=world.now.stackelberg,
            memory=server_memory(population.records, world.mechanism, len(population)),
            last_outcome=last_outcome(population.records, len(population)),
            values=value_forecast(world, as_expectation(belief), self._streams),
            devices=world.truth.device,
            streams=self._streams,
            fine=world.now.fine,
            time_cost=world.now.server.time_cost,
        )
        with self._host.link.posting():
            game = server.post(context, world.truth, world.reports)
            if (
                context.stackelberg
                and game.mechanism.forecast(game.terms, context) is not game.terms
            ):
                core.logbook.warn(_SHORT_SIGHTED)
            if DEADLINE in game.terms and not game.truth.timing:
                core.logbook.warn(f"the posted deadline has no effect: {NO_TIME_TAKEN}")
            if (lies := play.report(game, world.population["lie"])) is None:
                return game
            world.report(lies)
            return server.post(context, world.truth, world.reports)

    def _noise(self, settled: Settlement) -> tuple[Slopes | None, Tolerance]:
        """What the test set's noise is worth in this round, if there is a test set."""
        if not (rows := self._core.world.source.test_rows):
            return None, Tolerance()
        played = self._played, self._choice, self._collected, self._accuracy
        if_lower = partial(self._measured.payment_if_lower, *played)
        slopes = Slopes.of(self._played, settled, self._accuracy, rows, if_lower)
        return slopes, Tolerance.of(slopes, settled.accuracy, rows)

    def _privacy(self) -> tuple[Floats, Floats] | None:
        """The ρ that each device spent in this round, and that its data has spent so far."""
        world = self._core.world
        if not world.scenario.has_privacy:
            return None
        rho = np.where(self._collected > 0, self._played.truth.rho, 0.0)
        population = world.population
        if ledger := world.source.privacy:
            return rho, ledger.totals(population["device"], self._collected, rho, self.number)
        return rho, privacy_spent(population, rho, world.first_newcomer)

    def _learn(self, outcome: Outcome) -> None:
        """Strategies, beliefs and the server take note of what happened."""
        core, game, choice, measured = self._core, outcome.game, outcome.choice, outcome.measurement
        world, population = core.world, core.world.population
        self._play.learn(game, choice, outcome.settlement.utility, measured.flagged)
        population.take_choices(choice)
        if game.truth.modes:
            population.take_modes(game.mode)
        if outcome.privacy and (ledger := world.source.privacy):
            ledger.enter(population["device"], outcome.collected, outcome.privacy[0], self.number)
        elif outcome.privacy:
            population.take_records(PRIVACY_RECORD, {"": outcome.privacy[1]})
        world.source.learn(outcome.believed_totals, measured, self.number, game.context.belief)
        world.source.learn_modes(game, choice, measured)
        learn_values(world, game, choice, measured)
        learn_flags(world, game, choice, measured)
        note_outcome(population, game, outcome.observed)
        core.last_terms = kept(self.game.terms)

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
