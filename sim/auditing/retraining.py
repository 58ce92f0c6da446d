"""Playing the last round again with real training, under other luck and with other choices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from ...agents.base import Floats
from ...agents.competition.competition import Competition
from ...agents.competition.either import actions_in
from ...agents.competition.moves import Moves
from ...agents.competition.outcome import resolve_moves
from ...agents.devices.curves import PowerLaw
from ...agents.devices.mode_table import Mode, ModeTable
from ...agents.devices.modes import NEUTRAL_MODES
from ...agents.devices.timing import NEUTRAL_TIMING
from ...agents.game.actions import Actions, Choice, as_choice
from ...agents.game.effort import HONEST, Effort
from ...agents.game.environment import Environment, Measurement
from ...agents.game.outcome import Outcome, resolve, resolve_all
from ...agents.random_streams import RandomStreams
from ...analysis.store.files import FolderError
from ...analysis.store.runs import Run
from ..engine.components.warm_start import WarmStarting
from ..engine.lifecycle import restored
from ..engine.state import State
from ..environments.base import MarketEnvironment
from ..market.records.checkpoints import last_checkpoint, scenario_of
from ..market.records.migrations import is_outdated
from .last_round import LastRound


class Retraining:
    """The last round's devices, with their data and the network."""

    def __init__(self, run: Run, last: LastRound) -> None:
        state = last_checkpoint(run)
        if is_outdated(state):
            raise FolderError(
                f"{run.path} was played by an earlier release, whose test sets and beliefs differ, "
                "so it cannot be trained again. Play its scenario.toml into another folder"
            )
        self.state, self.last = restored(scenario_of(run, state), state), last
        self.scripted = np.broadcast_to(self.state.play().forgeries(), last.choice.shape)
        self.forges = Effort(last.game.truth, last.choice, self.scripted).forges

    def resolution(self) -> Floats:
        """What half a test row is worth to each device, at the accuracy that it expects."""
        game = Competition.of(self.last.game)
        half_row = self.state.source.test_row_step / 2
        if game.truth.holdings:
            half_row = np.maximum(half_row, 1 - game.truth.holdings.test_ceiling)
        assert self.state.source.calibration
        moves = game.moves(self.last.choice)
        each = [own.expected(moves.seen_by(at).amount)[1] for at, own in enumerate(game.games)]
        expected = np.array(np.broadcast_arrays(moves.amount, *each)[1:])[
            moves.server.clip(0), game.truth.row
        ]
        scale = self.state.source.calibration.trainer.test.metric.scale_at(expected)
        return half_row * scale * game.truth.payoff.slope(expected)

    def replicate(self, number: int) -> "Replicate":
        """One draw of the initial weights and of the batches."""
        return Replicate(self, RandomStreams(self.last.streams.key(f"replicate {number}")))

    def environments(
        self, streams: RandomStreams, posed: State | None = None
    ) -> dict[str, MarketEnvironment]:
        """Each server's last training on other luck, for the names of a `posed` state."""
        state = self.state.copy()
        if posed:
            state.population, state.truth = posed.population, posed.truth
        return {name: _again(own, streams) for name, own in state.by_server().items()}


def _again(state: State, streams: RandomStreams) -> MarketEnvironment:
    environment = replace(state.environment(streams), is_logged=False)
    if state.scenario.continues:
        environment = replace(environment, start=state.component(WarmStarting).last_start)
    return environment.redrawn()


Try = tuple[int, Choice | float | None]
"""A device's row, and a choice of its own while the others hold, or None for the one it made."""
_Alone = tuple[int, float, float]
"""A device's row, the samples that it trains on by itself, and its care."""


@dataclass(frozen=True)
class _Deviation:
    """All the devices' play in one `Try`."""

    row: int
    actions: Actions
    scripted: np.ndarray
    needs_training: bool
    alone: _Alone


@dataclass(frozen=True)
class _Trained(Environment):
    """For effort that would train just as some other already has."""

    measurement: Measurement

    def measure(self, effort: Effort) -> Measurement:
        return self.measurement


class Replicate:
    """All that is trained in one replicate shares its random streams."""

    def __init__(self, retraining: Retraining, streams: RandomStreams) -> None:
        state, self._game = retraining.state, retraining.last.game
        self._played = actions_in(self._game, retraining.last.choice), retraining.scripted
        self._continues, self._buys_data = state.scenario.continues, state.now.resource.is_data
        self._environments = retraining.environments(streams)

    def utilities(self, tries: Sequence[Try]) -> Iterator[float]:
        """The device's utility in each try. Small trainings go as a batch."""
        deviations = [self._deviation(*each) for each in tries]
        alone = self._accuracies_alone(list(dict.fromkeys(each.alone for each in deviations)))
        if isinstance(self._game, Competition):
            yield from self._among_servers(self._game, deviations, alone)
            return
        plays = [(each.actions, each.scripted) for each in deviations if each.needs_training]
        outcomes = resolve_all(self._game, [self._played, *plays], self._environments[""])
        as_played = _Trained(next(outcomes).measurement)
        for each in deviations:
            if each.actions.amount[each.row] < 0:
                yield self._utility_alone(each.row, alone[each.alone])
            elif each.needs_training:
                yield self._utility(next(outcomes), each.row, alone[each.alone])
            else:
                outcome = resolve(self._game, each.actions, as_played, each.scripted)
                yield self._utility(outcome, each.row, alone[each.alone])

    def _among_servers(
        self, game: Competition, deviations: Sequence[_Deviation], alone: dict[_Alone, float]
    ) -> Iterator[float]:
        """Any other move is trained anew, since even staying out changes the rivals' models."""
        is_new = [
            each.actions.differs(self._played[0]).any() or each.needs_training
            for each in deviations
        ]
        plays: Any = [
            self._played,
            *((it.actions, it.scripted) for it in compress(deviations, is_new)),
        ]
        outcomes = resolve_moves(game, plays, self._environments)
        as_played = next(outcomes)
        for each, trains in zip(deviations, is_new, strict=True):
            outcome = next(outcomes) if trains else as_played
            if (server := outcome.moves.server[each.row]) < 0:
                utility = self._utility_alone(each.row, alone[each.alone])
            else:
                own = list(outcome.by_server.values())[server]
                utility = self._utility(own, each.row, alone[each.alone])
            yield utility - float(outcome.rivalry_cost[each.row])

    def _deviation(self, row: int, choice: Choice | float | None) -> _Deviation:
        actions, scripted = self._played[0].copy(), self._played[1].copy()
        was = self._played[0].amount
        if choice is not None:
            actions[row], scripted[row] = self._as_action(as_choice(choice)), ""
        truth, amount = self._game.truth.in_modes(actions.mode), actions.amount[row]
        if amount < 0:
            return _Deviation(row, actions, scripted, False, (row, truth.local_optimum[row], 1.0))
        is_as_played = choice is None or (amount == 0 and was[row] <= 0)
        collected = Effort(truth, actions.amount, scripted).collected[row]
        care = truth.modes.take(np.array([row])).now.care[0]
        return _Deviation(row, actions, scripted, not is_as_played, (row, collected, care))

    def _as_action(self, choice: Choice) -> Choice:
        if isinstance(self._game, Competition):
            return Moves.to(self._game.places(choice.server), choice.amount, choice.mode)
        return choice

    def _utility_alone(self, row: int, accuracy: float) -> float:
        own = self._game.truth.take(np.array([row]))
        if self._continues:
            return float(own.utility_alone[0])
        return float((own.payoff(accuracy) - own.cost_of(own.local_optimum))[0])

    def _utility(self, outcome: Outcome, row: int, alone: float) -> float:
        """A device's utility as the market settles it, with its own model in place of its curve."""
        if not self._continues:
            truth = replace(outcome.game.truth, curve=PowerLaw(alone, b=0.0, beta=1.0))
            outcome = replace(outcome, game=replace(outcome.game, truth=truth))
        return float(outcome.settlement.utility[row])

    def _accuracies_alone(self, needed: list[_Alone]) -> dict[_Alone, float]:
        """Where training continues there are none: no checkpoint has a device's own weights."""
        if self._continues or not self._buys_data:
            return dict.fromkeys(needed, 0.0)
        at_home = replace(
            next(iter(self._environments.values())),
            detector=None,
            valuation=None,
            delivers=False,
            at_home=True,
        )
        measurements = at_home.measure_all([self._effort_alone(*each) for each in needed])
        count = len(self._game.truth)
        return {
            each: float(np.broadcast_to(measured.model_accuracy, count)[each[0]])
            for each, measured in zip(needed, measurements, strict=True)
        }

    def _effort_alone(self, row: int, samples: float, care: float) -> Effort:
        modes = replace(NEUTRAL_MODES, table=ModeTable.as_stated([("", Mode(care=care))]))
        devices = replace(self._game.truth, modes=modes, timing=NEUTRAL_TIMING)
        return Effort(devices, np.where(np.arange(len(devices)) == row, samples, 0.0), HONEST)
