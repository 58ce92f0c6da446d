"""Playing the last round again with real training, under other luck and with other choices."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from ...agents.base import Floats
from ...agents.devices.curves import PowerLaw
from ...agents.devices.modes import Manner, Mode
from ...agents.game.choice import Choice, as_choice
from ...agents.game.game import Game
from ...agents.luck import Luck
from ...agents.strategies.base import scripted_forgeries
from ...analysis.store.runs import Run
from ..accuracy.source import Measurement, Work
from ..errors import blame
from ..market.handing_in import work_for
from ..market.records.checkpoints import last_checkpoint, scenario_of
from ..market.world import World
from .last_round import LastRound


class Retraining:
    """The last round's devices, with their data and the network."""

    def __init__(self, run: Run, last: LastRound) -> None:
        scenario, state = scenario_of(run), last_checkpoint(run)
        with blame(scenario.origin):
            self.world = World(scenario, lambda message: None)  # the run gave its warnings
            self.world.require_same_training(state)
            self.world.restore(state, last.number)
        self.last, people = last, self.world.population
        # Imitation may have changed the strategies since they were played. Format 1 cannot tell.
        played = state["played"].get("strategy", people["strategy"])
        self.scripted = scripted_forgeries(people.kinds["strategy"])[played]
        self.forges = (self.scripted != "") | (last.game.truth.collected(np.ones(len(played))) == 0)

    def resolution(self) -> Floats:
        """What half a test row is worth to each device, at the accuracy that it expects."""
        game = self.last.game
        half_row = self.world.source.test_row_step / 2
        if game.truth.holdings:
            half_row = np.maximum(half_row, 1 - game.truth.holdings.test_ceiling)
        return half_row * game.truth.payoff.slope(game.expected(self.last.choice)[1])

    def replicate(self, number: int) -> "Replicate":
        """One draw of the initial weights, of the samples that devices give, and of batches."""
        return Replicate(self, Luck(self.last.luck.key(f"replicate {number}")))


class Replicate:
    """All that is trained in one replicate shares its luck."""

    def __init__(self, retraining: Retraining, luck: Luck) -> None:
        self._world, self._luck = retraining.world, luck
        self._source = self._world.source.redrawn(luck)
        self._game, self._choice = retraining.last.game, retraining.last.choice
        self._scripted, self._continues = retraining.scripted, self._world.scenario.continues
        self._alone: dict[tuple[int, float, float], float] = {}

    def utility(self, row: int, deviation: Choice | float | None = None) -> float:
        """A device's utility as it played, or with a choice of its own while the others hold."""
        game, choice, scripted = self._game, self._choice.copy(), self._scripted.copy()
        if deviation is not None:
            chosen, mode = as_choice(deviation), game.mode.copy()
            choice[row], mode[row], scripted[row] = chosen.amount, chosen.mode, ""
            game = game.in_modes(mode)
        if choice[row] < 0:
            return self._utility_alone(row)
        work = work_for(self._world, game, choice, scripted, self._luck)
        is_as_played = deviation is None or (choice[row] == 0 and self._choice[row] <= 0)
        measured = self._as_played if is_as_played else self._source.measure(work)
        return self._settled(row, game, choice, work, measured)

    @cached_property
    def _as_played(self) -> Measurement:
        work = work_for(self._world, self._game, self._choice, self._scripted, self._luck)
        return self._source.measure(work)

    def _utility_alone(self, row: int) -> float:
        own = self._game.truth.take(np.array([row]))
        if self._continues:  # no checkpoint has its own model's weights
            return float(own.utility_alone[0])
        accuracy = self._accuracy_alone(row, own.local_optimum[0])
        return float((own.payoff(accuracy) - own.cost_of(own.local_optimum))[0])

    def _settled(
        self, row: int, game: Game, choice: Floats, work: Work, measured: Measurement
    ) -> float:
        """The market's own settlement, with the device's own model in place of its curve."""
        if not self._continues:
            care = work.manner.care[row] if work.manner else 1.0
            alone = self._accuracy_alone(row, work.collected[row], care)
            game = replace(game, truth=replace(game.truth, curve=PowerLaw(alone, b=0.0, beta=1.0)))
        settled = measured.settled(game, choice, work.collected, game.outcome(measured.accuracy))
        return float(settled.utility[row])

    def _accuracy_alone(self, row: int, samples: float, care: float = 1.0) -> float:
        if self._game.mechanism.buys != "samples":
            return 0.0
        if (row, samples, care) not in self._alone:
            only = np.where(np.arange(len(self._choice)) == row, samples, 0.0)
            manner = Manner.as_stated([("", Mode(care=care))]).take(np.zeros(len(only), np.int64))
            holders = self._world.population.holders()
            measured = self._source.measure(
                Work(holders=holders, collected=only, claimed=only, manner=manner, luck=self._luck)
            )
            tested = measured.as_tested
            accuracy = measured.accuracy if tested is None else float(tested[row])
            self._alone[row, samples, care] = accuracy
        return self._alone[row, samples, care]
