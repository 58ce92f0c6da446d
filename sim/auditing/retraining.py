"""Playing the last round again with real training, under other luck and with other choices."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...agents.base import Floats
from ...agents.devices.curves import PowerLaw
from ...agents.luck import Luck
from ...analysis.store.runs import Run
from ..accuracy.source import Measurement, Work
from ..errors import blame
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
        self.forgery: list[Any] = [people.kinds["strategy"][each].forges() for each in played]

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
        world, self._luck = retraining.world, luck
        self._source = world.source.redrawn(luck)
        self._holders, self._detector = world.population.holders(), world.now.detector
        self._game, self._choice = retraining.last.game, retraining.last.choice
        self._forgery, self._valuation = retraining.forgery, world.valuation
        self._continues = world.scenario.continues
        self._alone: dict[tuple[int, float], float] = {}

    def utility(self, row: int, deviation: float | None = None) -> float:
        """A device's utility as it played, or with an honest deviation while the others hold."""
        choice, forgery = self._choice.copy(), list(self._forgery)
        if deviation is not None:
            choice[row], forgery[row] = deviation, ""
        truth = self._game.truth
        if choice[row] < 0 and self._continues:  # no checkpoint has its own model's weights
            return float(truth.utility_alone[row])
        if choice[row] < 0:
            own = truth.take(np.array([row]))
            accuracy = self._accuracy_alone(row, own.local_optimum[0])
            return float((own.payoff(accuracy) - own.cost_of(own.local_optimum))[0])
        is_as_played = deviation is None or (deviation == 0 and self._choice[row] <= 0)
        measured = self._as_played if is_as_played else self._federated(choice, forgery)
        return self._settled(row, choice, _collected(choice, forgery), measured)

    @cached_property
    def _as_played(self) -> Measurement:
        return self._federated(self._choice, self._forgery)

    def _settled(self, row: int, choice: Floats, collected: Floats, measured: Measurement) -> float:
        """The market's own settlement, with the device's own model in place of its curve."""
        game = self._game
        if not self._continues:
            own_model = PowerLaw(a_opt=self._accuracy_alone(row, collected[row]), b=0.0, beta=1.0)
            game = replace(game, truth=replace(game.truth, curve=own_model))
        settled = measured.settled(game, choice, collected, game.outcome(measured.accuracy))
        return float(settled.utility[row])

    def _federated(self, choice: Floats, forgery: list[Any]) -> Measurement:
        work, game = self._work(choice, forgery), self._game
        usual = self._holders.weights(work.claimed, game.mechanism.buys == "samples")
        watched = replace(
            work,
            detector=self._detector,
            delivers=game.mechanism.delivers(),
            has_values=self._valuation is not None,
            valuation=self._valuation,
            weight=game.weights(usual),
        )
        return self._source.measure(watched)

    def _accuracy_alone(self, row: int, samples: float) -> float:
        if self._game.mechanism.buys != "samples":
            return 0.0
        if (row, samples) not in self._alone:
            only = np.where(np.arange(len(self._choice)) == row, samples, 0.0)
            measured = self._source.measure(self._work(only, [""] * len(only)))
            tested = measured.as_tested
            self._alone[row, samples] = measured.accuracy if tested is None else float(tested[row])
        return self._alone[row, samples]

    def _work(self, choice: Floats, forgery: list[Any]) -> Work:
        return Work(
            holders=self._holders,
            collected=_collected(choice, forgery),
            claimed=np.maximum(choice, 0),
            forgery=forgery if any(forgery) else (),
            luck=self._luck,
        )


def _collected(choice: Floats, forgery: list[Any]) -> Floats:
    return np.where([bool(each) for each in forgery], 0.0, np.maximum(choice, 0))
