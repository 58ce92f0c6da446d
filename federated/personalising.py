"""Personal models: what each device makes of the federation's, at home and on its own samples."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from .algorithms import FedProx
from .assignment import Assignment
from .device_states import PERSONAL, DeviceStates, require_room
from .engines import Updates
from .engines.learner import Learner
from .engines.threads import one_thread_each
from .errors import require
from .global_model import GlobalModel
from .local_training import LocalTraining
from .parameters import Parameters
from .weights import Weights

_MOST_EPOCHS = 1000


class PersonalModels:
    """The personal models of some devices, which train side by side with no server."""

    def __init__(
        self, learner: Learner, assignment: Assignment, seed: int, model: GlobalModel
    ) -> None:
        """A device goes on from its personal model in `model`, or else from its handed one."""
        self._assignment, devices, values = assignment, assignment.device, model.weights.values
        require_room(len(devices), len(values), "a personal model", learner.budget)
        self._local = LocalTraining(learner, assignment, seed, has_own_starts=True)
        kept = model.of_devices.get(PERSONAL, DeviceStates.none(values))
        self.states = kept.extended(devices, model.handed_to(devices).values)

    def train(self, number: int, rounds: int, model: GlobalModel) -> None:
        """The stretch `number` of so many, with any pull toward what `model` hands each device."""
        local, devices = self._local, self._assignment.device
        rows = np.flatnonzero(local.trains & (self._assignment.steps_in(number) > 0))

        def starts(rows: np.ndarray) -> Weights:
            return Weights(self.states.of(devices[rows]), model.weights.counters)

        def move(rows: np.ndarray, updates: Updates) -> None:
            self.states.add(devices[rows], updates.each())

        tasks = local.training(
            rows, number, rounds, starts, lambda it: model.handed_to(devices[it])
        )
        with one_thread_each():
            list(local.commit(tasks, move))


class Personalising(ABC):
    """A personalisation at work beside one federation."""

    def before_communication(self, number: int, rounds: int, model: GlobalModel) -> None:
        """Train beside the communication round `number` of so many, which starts from `model`."""
        return

    @abstractmethod
    def finish(self, model: GlobalModel) -> DeviceStates:
        """The personal models, once the federation has ended with this one."""


@dataclass(frozen=True)
class Personalisation(Parameters, ABC):
    """How a device makes a model of its own from the one that it is handed."""

    lasts: ClassVar[bool] = False
    """Whether a personal model goes on into the next round, where the global one does."""

    @abstractmethod
    def begin(
        self, learner: Learner, assignment: Assignment, seed: int, model: GlobalModel
    ) -> Personalising:
        """For these devices' samples and local steps, beside a federation from `model` on."""


@dataclass(frozen=True)
class Finetune(Personalisation):
    """Each device trains on from the final model, on what it collected."""

    epochs: int = 5
    learning_rate: float | None = None
    """By default, the federation's."""

    def __post_init__(self) -> None:
        require(1 <= self.epochs <= _MOST_EPOCHS, f"epochs must be from 1 to {_MOST_EPOCHS:,}")
        rate = self.learning_rate
        require(rate is None or rate > 0, "learning_rate must be above 0")

    def begin(
        self, learner: Learner, assignment: Assignment, seed: int, model: GlobalModel
    ) -> Personalising:
        recipe = learner.recipe
        rate, epoch = (
            self.learning_rate or recipe.learning_rate,
            -(-assignment.sizes // recipe.batch_size),
        )
        own = replace(recipe, algorithm=FedProx(0), learning_rate=rate, keep_optimizer_state=True)
        by_epoch = replace(assignment, steps=epoch.astype(np.float64))
        return _Finetuning(learner.following(own), by_epoch, seed, self.epochs)


@dataclass(frozen=True)
class _Finetuning(Personalising):
    learner: Learner
    assignment: Assignment
    seed: int
    epochs: int

    def finish(self, model: GlobalModel) -> DeviceStates:
        personal = PersonalModels(self.learner, self.assignment, self.seed, model)
        for epoch in range(self.epochs):
            personal.train(epoch, self.epochs, model)
        return personal.states


@dataclass(frozen=True)
class Ditto(Personalisation):
    """A personal model trains beside the global one, pulled toward it. After Li et al. (2021)."""

    lasts: ClassVar[bool] = True
    pull: float = 0.1
    """λ in the term λ/2·‖v − w‖² of the personal model's loss."""

    def __post_init__(self) -> None:
        require(self.pull >= 0, "pull must be at least 0")

    def begin(
        self, learner: Learner, assignment: Assignment, seed: int, model: GlobalModel
    ) -> Personalising:
        pulled = learner.following(replace(learner.recipe, algorithm=FedProx(self.pull)))
        return _Beside(PersonalModels(pulled, assignment, seed, model))


@dataclass(frozen=True)
class _Beside(Personalising):
    personal: PersonalModels

    def before_communication(self, number: int, rounds: int, model: GlobalModel) -> None:
        self.personal.train(number, rounds, model)

    def finish(self, model: GlobalModel) -> DeviceStates:
        return self.personal.states


PERSONALISATIONS: dict[str, type[Personalisation]] = {"finetune": Finetune, "ditto": Ditto}
