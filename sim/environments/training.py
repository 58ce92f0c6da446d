"""The environment that really trains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from ...agents.game.effort import Effort
from ...agents.game.environment import Measurement
from .base import MarketEnvironment
from .delivery import deliver
from .round_training import RoundTraining
from .trainer import Trainer, rows_of_one


@dataclass(frozen=True, kw_only=True)
class TrainingEnvironment(MarketEnvironment):
    """A is the test accuracy of federated training on exactly what was contributed."""

    trainer: Trainer

    def measure(self, effort: Effort) -> Measurement:
        return self._finished(RoundTraining(self, self.trainer, effort))

    def measure_all(self, efforts: Sequence[Effort]) -> Iterator[Measurement]:
        trainings = (RoundTraining(self, self.trainer, effort) for effort in efforts)
        return map(self._finished, self.trainer.batched(trainings, RoundTraining.to_bundle))

    def redrawn(self) -> Self:
        if self.start is not None:  # the model goes on from its own weights
            return self
        return replace(self, trainer=self.trainer.redrawn(self.streams))

    def _finished(self, training: RoundTraining) -> Measurement:
        measured, federation = training.measure(), training.federation
        goes_on = self.start is not None
        if measured.diverged or not (self.delivers and (goes_on or federation.model.rounds)):
            return measured
        alone = None if goes_on else rows_of_one(federation.assignment)
        trained = self.trainer, federation.weights, alone, measured.accuracy
        handing = partial(deliver, *trained, self.streams.key("ladder"), self.clients.device)
        return replace(measured, deliver=handing)
