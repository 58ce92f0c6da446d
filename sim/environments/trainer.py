"""A scenario's training set-up: the data, who holds which samples, and how long to train."""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from torch import nn

from ...agents.base import Floats, Integers, Numbers, rows_by_kind
from ...agents.devices.timing import rounds_to_pass
from ...agents.game.environment import Models
from ...agents.progress import tell
from ...agents.random_streams import RandomStreams
from ...federated.assignment import Assignment
from ...federated.bundles import finish_small
from ...federated.data.repeats import aside_with_twins
from ...federated.data.samples import Samples, fingerprint_of
from ...federated.data.splits import by_name, spare_samples, within_owners
from ...federated.engines.agreement import require_trains
from ...federated.engines.learner import Learner
from ...federated.errors import TrainingError
from ...federated.federation import Federation
from ...federated.global_model import GlobalModel
from ...federated.hardware import CPU, choose_hardware, gains_by_gpu
from ...federated.losses import is_own
from ...federated.matching import Match, match
from ...federated.partitions import redeal
from ...federated.weights import Weights
from ..copying import Copyable
from ..errors import blame
from ..limits import MOST_COMMUNICATION_ROUNDS
from ..scenario.sections import Training
from .base import ClientData
from .labelling import Labeller
from .testing import NO_MODEL, CommonTest, OwnTests, common_test

Item = TypeVar("Item")

MARKS = "is_right"
"""The key under which a stored model has its marks."""
TESTED = "tested"
"""The key under which it has the accuracies of the devices' own models, if they have any."""
_MOST_VALIDATION = 5000


class Trainer(Labeller, Copyable):
    """Turns "these devices give so many samples" into a federation."""

    def __init__(
        self,
        settings: Training,
        samples: Samples,
        seed: int,
        by_owner: bool,
        devices: int,
        matched: Match | None = None,
    ) -> None:
        """`by_owner` says that the devices are the data's owners. There are so many `devices`.

        `matched` is the form in which a stored model got the data.
        """
        self.settings, self._streams = settings, RandomStreams(seed)
        with blame("training.hardware"):
            hardware = choose_hardware(settings.hardware)
        self.samples = samples
        self.validation, self.pool = self._set_validation_aside(by_owner)
        self.shares = {}
        self.tested_on: dict[int, np.ndarray] = {}
        """Where devices are false names: all the samples of the member behind each."""

        recipe, own_loss = settings.recipe(), is_own(settings.loss)
        with blame("training.model, with training.loss" if own_loss else "training.model"):
            self.match = matched or match(settings.model, self.samples, settings.scale, recipe.task)
            data, model_seed = self.match.data, self._streams.key("model")
            learner_on = partial(Learner, settings.model, data, recipe, model_seed)
            self.learner = learner_on(CPU)
            self.why_not_gpu = ""
            """What failed there, if `auto` would have taken one."""
            is_asked = settings.hardware == "cuda"
            if hardware != CPU and (is_asked or gains_by_gpu(self._step_size(devices))):
                try:
                    require_trains(on_gpu := learner_on(hardware))
                    self.learner = on_gpu
                except TrainingError as error:
                    if is_asked:
                        raise TrainingError(f"on the GPU, {error}") from error
                    self.why_not_gpu = str(error)
        self.test, guess = common_test(self.samples, data, self.learner)
        self.ceiling = self.test.ceiling
        """The highest accuracy that may enter a payoff."""
        self.guess = self.test.marks(guess)
        self.guessing = self.test.accuracy(self.guess)
        """The accuracy of a blind guess, such as always naming the largest class."""
        self.fingerprints = {
            "dataset": self.samples.fingerprint,
            "model": _fingerprint(self.learner.network, self.match),
        }

    def _detach(self, copies: dict[int, Any]) -> None:
        self.learner = copy.copy(self.learner)  # whose labels are swapped

    def _step_size(self, devices: int) -> float:
        """The floating-point operations in one local step of all the devices."""
        samples = min(devices * self.settings.batch_size, len(self.pool))
        return samples * self.learner.specimen.operations()

    def _set_validation_aside(self, by_owner: bool) -> tuple[np.ndarray, np.ndarray]:
        """The rows for validation, and the others. Both are in random order."""
        labels, owners = self.samples.y_train, self.samples.owners if by_owner else None
        count, size = len(labels), self.settings.validation_size
        random = np.random.default_rng(self._streams.key("split"))
        if own := self.samples.validation:
            if size not in (None, own):
                raise ValueError(
                    f"training.validation_size: the data set has its own {own:,}, so leave it out"
                )
            return np.arange(count - own, count), random.permutation(count - own)
        most = spare_samples(owners.train) if owners else count - 1
        size = min(count // 10, _MOST_VALIDATION, most) if size is None else size
        if size > most:
            limit = f"at most {most}, so that each owner keeps a sample"
            limit = limit if owners else f"below the {count} training samples"
            raise ValueError(f"training.validation_size: must be {limit}")
        shuffled = random.permutation(count)
        owner = by_name(owners.train, owners.names)[shuffled] if owners else 0 * shuffled
        classes = by_name(labels, self.samples.labels)[shuffled]

        def pick(rows: np.ndarray) -> np.ndarray:
            wanted = min(math.ceil(size * len(rows) / count), spare_samples(owner[rows]))
            if not owners:
                return np.arange(len(rows)) < wanted
            return within_owners(owner[rows], classes[rows], wanted, random)

        twins = shuffled if self.samples.twins is None else self.samples.twins[shuffled]
        is_aside = aside_with_twins(twins, owner, pick)
        return shuffled[is_aside], shuffled[~is_aside]

    @cached_property
    def owned(self) -> dict[str, np.ndarray]:
        """The rows that each owner can train on, in random order."""
        owners = self.samples.owners
        assert owners
        places = rows_by_kind(owners.train[self.pool])
        return {owners.names[owner]: self.pool[own] for owner, own in places}

    def dealt(self, sizes: dict[int, int]) -> dict[int, np.ndarray]:
        """A share of its size for each device, which keeps what it holds."""
        partition, seed = self.settings.partition, self._streams.key("partition")
        return redeal(self.shares, sizes, self.pool, self.samples.y_train, partition, seed)

    def steps(self, sizes: Floats, own: Floats) -> Floats:
        """Local steps per communication round: the devices' `own`, or where NaN the scenario's."""
        usual = self.settings.local_steps
        usual = np.ceil(sizes / self.settings.batch_size) if usual == "epoch" else usual
        return np.where(np.isnan(own), usual, own)

    def rounds_for(self, sizes: Floats, steps: Floats) -> int:
        """The communication rounds that let every device pass over its samples `epochs` times."""
        return int(self.rounds_needed(sizes, steps).max(initial=self.settings.communication_rounds))

    def rounds_needed(self, sizes: Floats, steps: Floats) -> Floats:
        """The communication rounds that each device which takes steps would need by itself."""
        settings, moves = self.settings, steps > 0
        needed = rounds_to_pass(sizes[moves], steps[moves], settings.batch_size, settings.epochs)
        if needed.max(initial=0) > MOST_COMMUNICATION_ROUNDS:
            raise ValueError(
                f"local_steps: a device with {steps[moves][needed.argmax()]:g} needs "
                f"{needed.max():,.0f} communication rounds for its samples, and the limit is "
                f"{MOST_COMMUNICATION_ROUNDS:,}"
            )
        return np.maximum(needed, self.settings.communication_rounds)

    def federation(
        self, assignment: Assignment, rounds: int, seed: int, start: GlobalModel | None = None
    ) -> Federation:
        """From the run's initial weights, or on from `start`, whose inputs keep their scale."""
        learner = self.learner if start else self.learner_for(rows_of_one(assignment))
        assignment = replace(assignment, earlier_rounds=start.rounds if start else 0)
        return Federation(learner, assignment, rounds, seed, None, start, self.validation)

    def batched(
        self, trainings: Iterator[Item], to_bundle: Callable[[Item], Federation | None]
    ) -> Iterator[Item]:
        """These trainings, with their small federations finished. Few are set up at a time."""
        while some := list(islice(trainings, self._federations_at_once())):
            tell(f"training {len(some):,} federations side by side")
            finish_small(list(filter(None, map(to_bundle, some))))
            while some:  # each then lets go of what it holds
                yield some.pop(0)

    def _federations_at_once(self) -> int:
        """Each holds weights and its devices' arrays, and one that trains alone may hold data."""
        learner = self.learner
        held = 4 * len(learner.initial.values) + 16 * len(self.shares)
        if self.match.scales_alone:
            held += learner.data.x_train.numel() + learner.data.x_test.numel()
        return max(learner.budget.piece // held, 1)

    def learner_for(self, alone: np.ndarray | None) -> Learner:
        """`alone` are the rows of a device or a coalition that trains by itself, if one does."""
        if alone is None or not self.match.scales_alone:
            return self.learner
        return self.learner.on(self.learner.data.scaled_by(self.samples, alone, self.validation))

    def own_tests(
        self, devices: Integers, owners: np.ndarray, test: CommonTest | None = None
    ) -> OwnTests:
        """How these devices test a model on their own data, within the test set or another."""
        held, test = self.tested_on or self.shares, test or self.test
        return test.own_tests([held[each] for each in devices.tolist()], owners.tolist())

    def redrawn(self, streams: RandomStreams) -> "Trainer":
        """A trainer of these devices and samples, with other initial weights."""
        other, learner = copy.copy(self), self.learner
        data = learner.data.to(CPU)
        other.learner = Learner(
            self.settings.model, data, learner.recipe, streams.key("model"), learner.hardware
        )
        return other

    def accuracy(self, marks: np.ndarray) -> float:
        """The common accuracy of a model with these marks, within the ceiling."""
        return min(self.test.accuracy(marks), self.ceiling)

    def accuracy_for_each(self, clients: ClientData, marks: np.ndarray) -> Numbers:
        """A model's accuracy on each device's test, or one number if all use the common one."""
        if not (own := clients.tests_on).any():
            return self.accuracy(marks)
        accuracy = np.full(len(clients), self.accuracy(marks))
        accuracy[own] = self.own_tests(clients.device[own], clients.owner[own]).accuracy(marks)
        return accuracy

    def global_model(self, arrays: Models) -> GlobalModel:
        """The model that a `TrainingReport` holds, or for {} the untrained one."""
        if not arrays:
            return GlobalModel.untrained(self.learner.initial)
        return GlobalModel.from_arrays(dict(arrays), self.learner.send)

    def marks_by(self, arrays: Models) -> np.ndarray:
        """The marks of `global_model(arrays)`."""
        return arrays[MARKS] if arrays else self.marks(self.learner, self.learner.initial)

    def accuracy_by(self, arrays: Models, clients: ClientData) -> Floats:
        """The accuracy of each device's model, on its test, where `global_model(arrays)` is."""
        if own := arrays.get(TESTED):
            places = own["device"].searchsorted(clients.device).clip(max=len(own["device"]) - 1)
            is_known = own["device"][places] == clients.device
            first = self.accuracy_by(
                {} if self.settings.hands_out else {MARKS: arrays[MARKS]}, clients
            )
            return np.where(is_known, own["accuracy"][places], first)
        return self.accuracy_for_each(clients, self.marks_by(arrays)) + np.zeros(len(clients))

    def marks(self, learner: Learner, weights: Weights) -> np.ndarray:
        """A model's marks on the test set. One that has diverged has none."""
        is_sound = weights.values.isfinite().all()
        return self.test.marks(learner.answers(weights)) if is_sound else NO_MODEL


def rows_of_one(assignment: Assignment) -> np.ndarray | None:
    """What is trained on, if it all belongs to one device."""
    held = [own for own in assignment.samples if len(own)]
    return held[0] if len(held) == 1 else None


def _fingerprint(network: nn.Module, match: Match) -> str:
    """A digest of what no checkpoint holds: the layers, frozen weights, and what they are fed."""
    shapes = [list(each.shape) for each in network.state_dict().values()]
    layers = [type(each).__name__ for each in network.modules()]
    parts = [np.array(f"{layers} {shapes}")]
    parts += [each.cpu().numpy() for each in network.parameters() if not each.requires_grad]
    is_usual = match.data.form.scaled and match.outputs[-1] == len(match.outputs) - 1
    if not is_usual:
        parts += [np.array(match.data.form.scaled), match.outputs]
    return fingerprint_of(*parts)
