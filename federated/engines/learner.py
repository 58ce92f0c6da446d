"""What stays the same through a run: the network, its initial weights, the data and the recipe."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ..algorithms import FedAvg
from ..copies import copied
from ..data.arrays import Data
from ..dropout import adopt_dropout, has_own_attention, own_stream
from ..errors import card_memory, require, users_code
from ..frozen import NORMS, frozen_layers, set_training
from ..hardware import CPU, Budget, send
from ..losses import is_own
from ..metrics import Answers
from ..models import build, is_built_in
from ..readout import Measure, Readout
from ..recipe import Recipe
from ..streams import borrowed_global_stream, global_state
from ..weights import Layout, Weights
from .specimen import Specimen
from .threads import one_thread_each, spread

Result = TypeVar("Result")

_NO_SERVER = FedAvg()


class Learner:
    """A network with its data, resident on the hardware.

    `model` is an `Architecture`, or an `nn.Module`, which is copied and keeps its weights.
    """

    def __init__(
        self, model: Any, data: Data, recipe: Recipe, seed: int = 0, hardware: torch.device = CPU
    ) -> None:
        some = torch.linspace(0, len(data.y_train) - 1, 7, dtype=torch.float64).long()
        self._some = replace(data, x_train=data.x_train[some], y_train=data.y_train[some])
        self.is_built_in = is_built_in(model) and not is_own(recipe.loss)
        x = data.x_train[[0, -1]]
        with borrowed_global_stream(seed, CPU):
            network = build(model, tuple(x.shape[1:]), len(data.labels))
            network.to(x.dtype if x.is_floating_point() else torch.float32)
            if is_built_in(model):
                recipe.task.initialise(network)
            self.frozen = frozen_layers(network)
            if self.is_built_in or not _redraws_dropout(network, self.frozen, data, recipe):
                adopt_dropout(network)
            tried = self.in_training(copied(network))
            self._seeds_attention = hardware == CPU and has_own_attention(network)
            readout, self.draws_globally = _try_out(tried, data, recipe, self._seeds_attention)
            """Whether the network or the loss has randomness that only global generators seed."""
            with torch.no_grad():  # this pass also gives lazy layers their shapes
                tested = _readout(network.eval(), data, recipe)
        trainable = (each for each in tried.named_parameters() if each[1].requires_grad)
        self.unreached = [name for name, each in trainable if each.grad is None]
        """The trainable parameters that a backward pass gave no gradient."""
        self.layout, self.recipe, self.hardware = Layout(network), recipe, hardware
        self.in_training(network)  # every copy starts in this mode
        self.specimen = Specimen(network, readout, self._some.x_train[::2])
        with card_memory():
            criterion, self.budget = recipe.loss.criterion(hardware), Budget.of(hardware)
            self.network = network if hardware == CPU else copied(network, hardware)
            self.data, self.initial = data.to(hardware), self.layout.read(self.network)
        self.readout = replace(readout, writes_inputs=tested.writes_inputs, criterion=criterion)
        training = [each for each in network.modules() if each.training]
        batch_norm = nn.modules.batchnorm._BatchNorm  # noqa: SLF001
        self.has_batch_norm = any(isinstance(each, batch_norm) for each in training)
        self.has_convolutions = any(isinstance(each, nn.Conv2d) for each in network.modules())
        has_dropout = any(isinstance(each, nn.Dropout) and each.p for each in training)
        self.draws = self.draws_globally or has_dropout or self._seeds_attention
        self.spare: dict[bool, list[nn.Module]] = defaultdict(list)
        self._found: dict[Hashable, Any] = {}

    @cached_property
    def activations(self) -> int:
        """How many numbers backpropagation keeps for each sample."""
        return self.specimen.activations()

    def once(self, name: Hashable, find: Callable[[], Result]) -> Result:
        """Something about the network that is worked out only the first time."""
        if name not in self._found:
            self._found[name] = find()
        return self._found[name]

    def for_trial(self, rate: float, quiet: bool = False) -> "Learner":
        """A copy with seven samples and plain SGD. If `quiet`, its layers draw nothing."""
        other = self.on(replace(self._some, x_test=self._some.x_train, y_test=self._some.y_train))
        other.recipe = Recipe(rate, loss=self.recipe.loss, task=self.recipe.task)
        other.spare = defaultdict(list)
        if quiet:
            other.frozen = self.frozen + [
                name
                for name, each in self.network.named_modules()
                if isinstance(each, nn.Dropout)
                or ((self.draws_globally or self._seeds_attention) and not isinstance(each, NORMS))
            ]
        other.network = other.in_training(copied(self.network, self.hardware))
        return other

    def on(self, data: Data) -> "Learner":
        """A learner with this network and these weights, on other data of the same form."""
        other = copy.copy(self)
        with card_memory():
            other.data = data.to(self.hardware)
        return other

    def following(self, recipe: Recipe) -> "Learner":
        """This learner with a recipe that differs only in its algorithm or its learning rate."""
        other = copy.copy(self)
        other.recipe = recipe
        return other

    def at_home(self) -> "Learner":
        """This learner with no server's algorithm, for a device that trains by itself."""
        return self.following(replace(self.recipe, algorithm=_NO_SERVER))

    @property
    def identity(self) -> Hashable:
        """The same for learners that train alike, on one data set or each on a partial one."""
        data = None if self.data.is_partial else self.data
        return tuple(map(id, (self.network, data, *vars(self.recipe).values())))

    def in_training(self, network: nn.Module) -> nn.Module:
        """Put one of the network's copies into training mode, but for what its author froze."""
        return set_training(network, self.frozen)

    def send(self, array: np.ndarray) -> Tensor:
        """An array on the hardware, without waiting for the work that is queued there."""
        return send(array, self.hardware)

    @contextmanager
    def replica(self, weights: Weights, channels_last: bool = False) -> Iterator[nn.Module]:
        """A reused copy of the network with these weights, for one thread at a time."""
        channels_last |= self.is_built_in and self.has_convolutions
        try:
            network = self.spare[channels_last].pop()
        except IndexError:
            network = copied(self.network, self.hardware)
            if channels_last:
                network.to(memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
        self.layout.write(network, weights)
        yield network
        self.spare[channels_last].append(network)

    @contextmanager
    def seeded(self, network: nn.Module, seed: int) -> Iterator[None]:
        """Within this, whatever the network draws depends on `seed` alone."""
        with own_stream(network, seed, self.hardware, self._seeds_attention):
            if self.draws_globally:
                with borrowed_global_stream(seed, self.hardware):
                    yield
            else:
                yield

    def accuracy(self, weights: Weights, x: Tensor | None = None, y: Tensor | None = None) -> float:
        """The score of the weights by the recipe's metric: by default, on the test set."""
        return self.recipe.marking.of(self.answers(weights, x, y))

    def answers(
        self, weights: Weights, x: Tensor | None = None, y: Tensor | None = None
    ) -> Answers:
        """What the weights make of some samples: by default, of the test set."""
        if x is None or y is None:
            x, y = self.data.x_test, self.data.y_test
        outputs = self.by_row(weights, x, y, self.readout.outputs).cpu().numpy()
        return self.recipe.task.answers(outputs, y.cpu().numpy(), self.data)

    def loss(self, weights: Weights, rows: np.ndarray) -> float:
        """The mean training loss of the weights on some training samples, in evaluation mode."""
        total, size = 0.0, self._samples_at_once(self.data.x_train, self.data.y_train)
        with self.replica(weights) as network, self.seeded(network, 0), torch.no_grad():
            for batch in self.send(rows).split(size):
                x, y = self.data.x_train[batch], self.data.y_train[batch]
                total += len(batch) * float(self.readout.loss(network.eval(), x, y))
        return total / len(rows)

    def by_row(self, weights: Weights, x: Tensor, y: Tensor, measure: Measure) -> Tensor:
        """A measure of each sample, left on the hardware."""

        def measured(part: tuple[Tensor, Tensor]) -> Tensor:
            with self.replica(weights) as network, self.seeded(network, 0), torch.no_grad():
                return measure(self.readout.tested(network.eval(), part[0]), part[1])

        size = self._samples_at_once(x, y)
        parts = list(zip(x.split(size), y.split(size), strict=True))
        with one_thread_each():
            return torch.cat(list(spread(measured, parts, self.parallel)))

    def _samples_at_once(self, x: Tensor, y: Tensor) -> int:
        is_sequence = x.ndim == 3 or not x.is_floating_point()
        size = 256 if self.has_convolutions or is_sequence else 2048
        if self.hardware.type != "cpu" and self.is_built_in:
            size = max(self.budget.piece // self.activations, 1)
        logits = self.readout.width * math.prod(y.shape[1:])  # a passage's can run to millions
        return min(size, max(self.budget.piece // logits, 1))

    @property
    def parallel(self) -> bool:
        """Whether chunks may run on several threads."""
        return self.hardware.type == "cpu" and not self.draws_globally

    def export(self, weights: Weights) -> nn.Module:
        """A network of its own with these weights, on the CPU and in evaluation mode."""
        network = copied(self.network, shares_frozen=False)
        self.layout.write(network, weights)
        return network.eval()

    def for_users(self, weights: Weights) -> nn.Module:
        """The same, so that it takes raw inputs, and answers in the user's units."""
        return self.recipe.task.for_users(self.export(weights), self.data)


def _readout(network: nn.Module, data: Data, recipe: Recipe) -> Readout:
    return recipe.task.readout.of(network, data.x_train[[0, -1]], data.labels, data.is_masked)


def _try_out(
    network: nn.Module, data: Data, recipe: Recipe, seeds_attention: bool
) -> tuple[Readout, bool]:
    """How to read the network's output, and whether a step draws from a global generator."""
    x, labels = data.x_train[[0, -1]], data.y_train[[0, -1]]
    criterion = recipe.loss.criterion(CPU)
    with own_stream(network, 0, CPU, seeds_attention):
        readout = _readout(network, data, recipe)  # lazy layers draw their weights now
        trains = any(each.requires_grad for each in network.parameters())
        require(trains, "the model has no trainable parameters")
        before = global_state()
        readout = readout.with_loss(criterion, network, x, labels)
    return readout, before != global_state()


def _redraws_dropout(network: nn.Module, frozen: list[str], data: Data, recipe: Recipe) -> bool:
    """Whether dropout runs again in the backward pass, as it does within a checkpoint.

    It must then draw from the global generator, the only one that a checkpoint winds back.
    """
    if not any(type(each) is nn.Dropout for each in network.modules()):
        return False
    network = set_training(copied(network), frozen)
    layers, calls = [each for each in network.modules() if type(each) is nn.Dropout], []
    x = data.x_train[[0, -1]]
    with borrowed_global_stream(0, CPU):
        total = _readout(network, data, recipe).scores(network, x).sum()
        for layer in layers:
            layer.register_forward_pre_hook(lambda *_: calls.append(1))
        if total.requires_grad:
            with users_code("the gradient of the model cannot be taken"):
                total.backward()
    return bool(calls)
