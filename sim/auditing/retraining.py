"""Playing the last round again with real training, under other luck and with other choices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...agents.base import Floats
from ...agents.devices.curves import PowerLaw
from ...agents.devices.modes import Mode, ModeTable
from ...agents.game.actions import Choice, as_choice
from ...agents.game.game import Game
from ...agents.random_streams import RandomStreams
from ...agents.strategies.base import scripted_forgeries
from ...analysis.store.files import FolderError
from ...analysis.store.runs import Run
from ..engine.state import World
from ..environments.source import Measurement, Work
from ..errors import blame
from ..market.handing_in import work_for
from ..market.records.checkpoints import last_checkpoint, scenario_of
from ..market.records.migrations import is_outdated
from .last_round import LastRound


class Retraining:
    """The last round's devices, with their data and the network."""

    def __init__(self, run: Run, last: LastRound) -> None:
        scenario, state = scenario_of(run), last_checkpoint(run)
        if is_outdated(state):
            raise FolderError(
                f"{run.path} was played by an earlier release, whose test sets and beliefs differ, "
                "so it cannot be trained again. Play its scenario.toml into another folder"
            )
        with blame(scenario.origin):
            self.world = World(scenario, lambda message: None)  # the run gave its warnings
            self.world.require_same_training(state)
            self.world.restore(state, last.number)
        self.last, population = last, self.world.population
        # Imitation may have changed the strategies since they were played.
        played = state["played"]["strategy"]
        self.scripted = scripted_forgeries(population.kinds["strategy"])[played]
        self.forges = (self.scripted != "") | (last.game.truth.collected(np.ones(len(played))) == 0)

    def resolution(self) -> Floats:
        """What half a test row is worth to each device, at the accuracy that it expects."""
        game = self.last.game
        half_row = self.world.source.test_row_step / 2
        if game.truth.holdings:
            half_row = np.maximum(half_row, 1 - game.truth.holdings.test_ceiling)
        return half_row * game.truth.payoff.slope(game.expected(self.last.choice)[1])

    def replicate(self, number: int) -> "Replicate":
        """One draw of the initial weights and of the batches."""
        return Replicate(self, RandomStreams(self.last.streams.key(f"replicate {number}")))


Try = tuple[int, Choice | float | None]
"""A device's row, and a choice of its own while the others hold, or None for the one it made."""
_Alone = tuple[int, float, float]
"""A device's row, the samples that it trains on by itself, and its care."""


@dataclass(frozen=True)
class _Trial:
    """What must be trained to settle one `Try`."""

    row: int
    game: Game
    choice: Floats
    work: Work | None
    """None if the device stays out."""
    is_as_played: bool
    alone: _Alone


class Replicate:
    """All that is trained in one replicate shares its luck."""

    def __init__(self, retraining: Retraining, streams: RandomStreams) -> None:
        self._world, self._streams = retraining.world, streams
        self._source = self._world.source.redrawn(streams)
        self._game, self._choice = retraining.last.game, retraining.last.choice
        self._scripted, self._continues = retraining.scripted, self._world.scenario.continues

    def utilities(self, tries: Sequence[Try]) -> Iterator[float]:
        """The device's utility in each. Small trainings go side by side."""
        trials = [self._trial(*each) for each in tries]
        alone = self._accuracies_alone(list(dict.fromkeys(each.alone for each in trials)))
        played = work_for(self._world, self._game, self._choice, self._scripted, self._streams)
        others = [each.work for each in trials if each.work and not each.is_as_played]
        measurements = self._source.measure_all([played, *others])
        as_played = next(measurements)
        for trial in trials:
            if not trial.work:
                yield self._utility_alone(trial.row, alone[trial.alone])
            else:
                measured = as_played if trial.is_as_played else next(measurements)
                yield self._settled(trial, measured, alone[trial.alone])

    def _trial(self, row: int, deviation: Choice | float | None) -> _Trial:
        game, choice, scripted = self._game, self._choice.copy(), self._scripted.copy()
        if deviation is not None:
            chosen, mode = as_choice(deviation), game.mode.copy()
            choice[row], mode[row], scripted[row] = chosen.amount, chosen.mode, ""
            game = game.in_modes(mode)
        if choice[row] < 0:
            return _Trial(row, game, choice, None, False, (row, game.truth.local_optimum[row], 1.0))
        work = work_for(self._world, game, choice, scripted, self._streams)
        is_as_played = deviation is None or (choice[row] == 0 and self._choice[row] <= 0)
        alone = row, work.collected[row], work.manner.care[row] if work.manner else 1.0
        return _Trial(row, game, choice, work, is_as_played, alone)

    def _utility_alone(self, row: int, accuracy: float) -> float:
        own = self._game.truth.take(np.array([row]))
        if self._continues:
            return float(own.utility_alone[0])
        return float((own.payoff(accuracy) - own.cost_of(own.local_optimum))[0])

    def _settled(self, trial: _Trial, measured: Measurement, alone: float) -> float:
        """The market's own settlement, with the device's own model in place of its curve."""
        assert trial.work
        game, collected = trial.game, trial.work.collected
        if not self._continues:
            game = replace(game, truth=replace(game.truth, curve=PowerLaw(alone, b=0.0, beta=1.0)))
        accuracy, _ = game.outcome(measured.accuracy, trial.choice)
        settled = measured.settled(game, trial.choice, collected, accuracy)
        return float(settled.utility[trial.row])

    def _accuracies_alone(self, needed: list[_Alone]) -> dict[_Alone, float]:
        """Where training continues there are none: no checkpoint has a device's own weights."""
        if self._continues or self._game.mechanism.buys != "samples":
            return dict.fromkeys(needed, 0.0)
        measurements = self._source.measure_all([self._work_alone(*each) for each in needed])
        return {
            each: measured.accuracy if measured.as_tested is None else measured.as_tested[each[0]]
            for each, measured in zip(needed, measurements, strict=True)
        }

    def _work_alone(self, row: int, samples: float, care: float) -> Work:
        only = np.where(np.arange(len(self._choice)) == row, samples, 0.0)
        manner = ModeTable.as_stated([("", Mode(care=care))]).take(np.zeros(len(only), np.int64))
        clients = self._world.population.client_data()
        return Work(
            clients=clients, collected=only, claimed=only, manner=manner, streams=self._streams
        )
