"""The environment that really trains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...agents.devices.names import Names
from ...agents.game.effort import Effort
from ...agents.game.environment import Measurement
from ...federated.detectors import DETECTORS
from ...federated.valuations import VALUATIONS
from .base import MarketEnvironment
from .round_training import RoundTraining
from .shared_results import SharedResults
from .trainer import Trainer

_BUILT_IN = {type(None), *DETECTORS.values(), *VALUATIONS.values()}


@dataclass(frozen=True, kw_only=True)
class TrainingEnvironment(MarketEnvironment):
    """A is the test accuracy of federated training on exactly what was contributed."""

    trainer: Trainer
    shared: SharedResults | None = None
    """Where other runs may have trained on the same effort, with the same luck."""

    def measure(self, effort: Effort) -> Measurement:
        def train() -> Measurement:
            return self.finished(RoundTraining(self, self.trainer, effort))

        if self.shared and self.shared.folder and (question := self.question(effort)):
            return self.shared.while_room(question, train)
        return train()

    def measure_all(self, efforts: Sequence[Effort]) -> Iterator[Measurement]:
        return _side_by_side([(self, effort) for effort in efforts])

    @staticmethod
    def measure_each(pairs: Sequence[tuple[Any, Effort]]) -> Iterator[Measurement]:
        """Runs share only a whole batch, since a training's rounding depends on its company."""
        if len(pairs) == 1:
            return MarketEnvironment.measure_each(pairs)
        if (shared := pairs[0][0].shared) and shared.folder:
            questions = [own.question(effort) for own, effort in pairs]
            if all(questions):
                return iter(shared.while_room(questions, lambda: list(_side_by_side(pairs))))
        return _side_by_side(pairs)

    def redrawn(self) -> Self:
        if self.start is not None:  # the model goes on from its own weights
            return self
        return replace(self, trainer=self.trainer.redrawn(self.streams), shared=None)

    def under_names(self, names: Names) -> Self:
        trainer, devices = self.trainer.copy(), self.clients.device
        whole = (trainer.shares[member] for member in names.member.tolist())
        trainer.tested_on = dict(zip(devices.tolist(), whole, strict=True))
        trainer.shares = names.shares(devices, trainer.shares)
        return replace(self, trainer=trainer)

    def question(self, effort: Effort) -> list[Any] | None:
        """All that a measurement depends on. None if it holds a model, or runs a user's code."""
        has_plug_in = not {type(self.detector), type(self.valuation)} <= _BUILT_IN
        has_plug_in = has_plug_in or any(map(callable, effort.scripted))
        if has_plug_in or self.delivers or self.start is not None:
            return None
        watchers = repr(self.detector), repr(self.valuation)
        trainer, devices, clients = self.trainer, effort.devices, self.clients
        gives, clock = effort.claimed > 0, devices.timing.clock
        weights = effort.weigh(self.resource.weights(effort.claimed, clients.samples))
        in_modes = devices.local_steps, devices.rho, devices.clip, devices.modes.now.care
        in_modes += (devices.modes.now.sabotage,)
        return [
            [repr(self.streams), self.resource.is_data, trainer.settings.log_accuracy],
            [self.at_home, self.to_plateau, trainer.settings.has_own_models and devices.falls_back],
            [watchers, self.has_values, self.until_verdict, self.is_logged, self.spotted(effort)],
            [trainer.labels, trainer.validation, trainer.shares],
            trainer.learner.initial.values.cpu().numpy(),  # a resumed run brings its own
            [clients.device, clients.owner, clients.tests_on],
            [effort.claimed, effort.trained_on, weights, effort.forgery[gives].tolist()],
            [np.where(gives, each, 0) for each in in_modes],
            [devices.timing.is_neutral, clock.cohort, clock.unbiased_weights],
            [each for each in vars(effort.participation(gives)).values() if each is not clock],
        ]

    def finished(self, training: RoundTraining) -> Measurement:
        """The measurement of one of its trainings."""
        measured, federation = training.measure(), training.federation
        goes_on = self.start is not None
        if measured.diverged or not (self.delivers and (goes_on or federation.model.rounds)):
            return measured
        handing = partial(
            training.networks.deliver, measured.model_accuracy, self.streams.key("ladder")
        )
        return replace(measured, deliver=handing)


def _side_by_side(pairs: Sequence[tuple[TrainingEnvironment, Effort]]) -> Iterator[Measurement]:
    trainings = (RoundTraining(own, own.trainer, effort) for own, effort in pairs)
    batched = pairs[0][0].trainer.batched(trainings, RoundTraining.to_bundle) if pairs else ()
    return (own.finished(each) for (own, _), each in zip(pairs, batched, strict=True))
