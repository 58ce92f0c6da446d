"""The networks that a round ends with: the trained one, each device's own, and noised copies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import nn

from ...agents.base import Floats, Integers, Numbers
from ...agents.game.environment import Models
from ...federated.device_states import DeviceStates
from ...federated.engines.learner import Learner
from ...federated.engines.threads import one_thread_each, spread
from ...federated.ladder import Ladder
from ...federated.scoring.validation import Validation
from ...federated.weights import Weights
from .base import ClientData
from .testing import CommonTest
from .trainer import Trainer

Score = Callable[[Weights], float]


@dataclass(frozen=True)
class Networks:
    """A finished federation's networks, and the devices that test them."""

    trainer: Trainer
    clients: ClientData
    weights: Weights
    """The global ones."""
    own: DeviceStates | None
    """The values of the devices' own models. None where all have the global one."""
    alone: np.ndarray | None
    """The rows that were trained on, if they were all one device's."""

    def tested(self, marks: np.ndarray) -> tuple[Numbers, bool]:
        """Each device's model's accuracy on its test, and whether all those models are sound.

        `marks` are the global model's. One number stands for all, where they share model and test.
        """
        trainer, clients = self.trainer, self.clients
        if not (self.own and len(marks)):
            return trainer.accuracy_for_each(clients, marks), True
        learner, has_one = self._learner, np.isin(clients.device, self.own.device)
        accuracy, is_sound = np.zeros(len(clients)), True
        if not has_one.all():
            marks = trainer.marks(learner, Weights(self.own.other, self.weights.counters))
            accuracy += trainer.accuracy_for_each(clients, marks)
        places = np.flatnonzero(has_one).tolist()
        with one_thread_each():
            answers = spread(lambda it: learner.answers(self._of(it)), places, learner.parallel)
            for place, each in zip(places, answers, strict=True):
                accuracy[place] = self._on_its_test(place, trainer.test.marks(each))
                is_sound &= each.are_sound
        return accuracy, is_sound

    def deliver(self, accuracy: Numbers, seed: int, entitled: Floats) -> tuple[Floats, Models]:
        """Noise each device's model down to its entitlement, from the `accuracy` that it has.

        Returns what each then tests at, which is 0 where none is owed, and the models as arrays.
        """
        learner, accuracy = self._learner, np.broadcast_to(accuracy, entitled.shape)
        delivered, multiples, owed = np.zeros(len(entitled)), np.zeros(len(entitled)), entitled > 0
        for places in self._alike(np.flatnonzero(owed)):
            first, top = int(places[0]), float(accuracy[places[0]])
            ladder = Ladder(self._of(first), learner.layout.trainable, seed)
            multiples[places] = ladder.assign(entitled[places], top, self._validating(first))
            used, rung = np.unique(multiples[places], return_inverse=True)
            marks = (self.trainer.marks(learner, ladder.rung(each)) for each in used.tolist())
            tested = np.array([self._on_its_test(first, each) for each in marks])
            delivered[places] = np.minimum(tested[rung], top)
        rungs = {"seed": seed, "devices": self.clients.device[owed], "multiples": multiples[owed]}
        return delivered, self.as_stored() | rungs

    def as_stored(self) -> dict[str, Any]:
        """The networks as arrays. Frozen parameters are not among them."""
        stored = {"weights": {name: it.cpu().numpy() for name, it in vars(self.weights).items()}}
        stored |= {"own": self.own.as_arrays()} if self.own else {}
        return stored | ({} if self.alone is None else {"alone": self.alone})

    @cached_property
    def _learner(self) -> Learner:
        return self.trainer.learner_for(self.alone)

    def _of(self, place: int) -> Weights:
        return _weights_of(self.weights, self.own, int(self.clients.device[place]))

    def _on_its_test(self, place: int, marks: np.ndarray) -> float:
        clients, one = self.clients, [place]
        if not clients.tests_on[place]:
            return self.trainer.accuracy(marks)
        return float(
            self.trainer.own_tests(clients.device[one], clients.owner[one]).accuracy(marks)[0]
        )

    def _alike(self, places: Integers) -> Iterator[Integers]:
        """The devices at these places, in groups that have the same model and the same test."""
        is_apart = self.clients.tests_on[places] | bool(self.own)
        if not is_apart.all():
            yield places[~is_apart]
        yield from places[is_apart, None]

    def _validating(self, place: int) -> Score:
        """What stands for a device's test on the validation set."""
        validation, clients, one = self._validation, self.clients, [place]
        if not clients.tests_on[place]:
            return validation.accuracy
        test = self._validation_test
        own = self.trainer.own_tests(clients.device[one], clients.owner[one], test)
        return lambda it: float(
            own.accuracy(test.marks(self._learner.answers(it, validation.x, validation.y)))[0]
        )

    @cached_property
    def _validation(self) -> Validation:
        return Validation(self._learner, self.trainer.validation)

    @cached_property
    def _validation_test(self) -> CommonTest:
        return self.trainer.test.on_validation(self.trainer.validation, self._learner)


def network_of(trainer: Trainer, models: Models, device: int | None = None) -> nn.Module:
    """The global network in `models`, or a device's: its own, with any noise that it was given."""
    learner = trainer.learner_for(models.get("alone"))
    weights = Weights(**{name: learner.send(each) for name, each in models["weights"].items()})
    if device is not None and "own" in models:
        weights = _weights_of(
            weights, DeviceStates.from_arrays(models["own"], learner.send), device
        )
    if device is not None and "multiples" in models:
        ladder = Ladder(weights, learner.layout.trainable, models["seed"])
        weights = ladder.rung(float(models["multiples"][models["devices"] == device][0]))
    return learner.for_users(weights)


def _weights_of(weights: Weights, own: DeviceStates | None, device: int) -> Weights:
    return Weights(own.of(np.array([device]))[0], weights.counters) if own else weights
