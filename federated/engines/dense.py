"""Stacks of linear layers and ReLU, for many devices at once, with backpropagation by hand."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..optimizers import is_plain_sgd
from .base import Engine, Job, Product, Stepper, Updates
from .learner import Learner

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


class Layer:
    """One linear layer, with a copy for each device."""

    def __init__(self, weight: Tensor, bias: Tensor, devices: int) -> None:
        self.start = weight, bias
        self.weight = weight.expand(devices, -1, -1).clone()
        self.bias = bias.expand(devices, -1).clone()
        self._bias_rows = self.bias[:, None]

    def forward(self, inputs: Tensor) -> Tensor:
        """[devices, batch, outputs]."""
        self.inputs = inputs
        return torch.baddbmm(self._bias_rows, inputs, self.weight.mT)

    def backward(self, error: Tensor) -> Tensor:
        """The error of the layer below, whose ReLU gave this layer's inputs."""
        return torch.ops.aten.threshold_backward(torch.bmm(error, self.weight), self.inputs, 0)

    def gradients(self, error: Tensor) -> list[Tensor]:
        """Those of the weight and the bias."""
        return [torch.bmm(error.mT, self.inputs), error.sum(dim=1)]

    def descend(self, error: Tensor, rate: float, pull: float) -> None:
        """A step of SGD that never stores the gradient."""
        if pull:
            self.weight.lerp_(self.start[0], rate * pull)
            self.bias.lerp_(self.start[1], rate * pull)
        self.weight.baddbmm_(error.mT, self.inputs, alpha=-rate)
        self.bias.add_(error.sum(dim=1), alpha=-rate)

    def changes(self) -> list[Tensor | Product]:
        """The weight and the bias, less their global values."""
        return [self.weight.sub_(self.start[0]), self.bias.sub_(self.start[1])]


class Dense(Engine):
    """Each step of a chunk is a few batched matrix products."""

    @staticmethod
    def suits(learner: Learner) -> bool:
        """Whether the network is exactly Linear, ReLU, …, Linear, on flattened samples."""
        network = learner.network
        if type(network) is not nn.Sequential or not learner.readout.is_plain:
            return False
        layers = list(network)
        first = layers[0]
        if type(first) is nn.Flatten and (first.start_dim, first.end_dim) == (1, -1):
            layers = layers[1:]
        elif learner.data.x_train.ndim != 2:
            return False
        hooked = any(vars(each).get(name) for each in network.modules() for name in _HOOKS)
        pattern = [nn.Linear, nn.ReLU] * (len(layers) // 2) + [nn.Linear]
        return (
            [type(layer) for layer in layers] == pattern
            and len(learner.layout.parameters) == len(layers) + 1
            and not (hooked or learner.layout.statistics or learner.layout.counters)
        )

    def chunk_size(self, samples: int) -> int:
        recipe, inputs = self.learner.recipe, self.learner.data.x_train[0].numel()
        copies = 1 if is_plain_sgd(recipe.optimizer) else 2 + recipe.optimizer.slots
        return self._fitting(
            copies * self.learner.layout.trainable + min(samples, recipe.batch_size) * inputs
        )

    def _fitting(self, floats_per_device: int) -> int:
        """A chunk should stay in a CPU's cache, or keep a GPU busy."""
        budget = 2**21 if self.learner.hardware.type == "cpu" else 2**28
        return max(budget // floats_per_device, 1)

    def train(self, job: Job) -> Updates:
        learner, recipe = self.learner, self.learner.recipe
        starts, devices = learner.layout.split(job.start)[0], len(job.chunk.rows)
        indices = learner.send(job.indices())
        first, feed = self._first_layer(job, starts, indices)
        layers = [
            first,
            *(Layer(starts[at], starts[at + 1], devices) for at in range(2, len(starts), 2)),
        ]
        stepper = None
        if not is_plain_sgd(recipe.optimizer):
            own = [each for layer in layers for each in (layer.weight, layer.bias)]
            stepper = Stepper(learner, job, own)

        # A sample's part in its batch's mean loss, which is 0 for padding.
        parts = ((job.positions >= 0) / job.lengths()[..., None])[..., None]
        parts = learner.send(parts.astype(np.float32))
        labels = learner.data.y_train[indices][..., None]
        for inputs, label, part, minus_part in zip(feed, labels, parts, -parts, strict=True):
            signal = first.forward(inputs)
            for layer in layers[1:]:
                signal = layer.forward(signal.relu_())
            errors = [signal.softmax(dim=2).mul_(part).scatter_add_(2, label, minus_part)]
            for layer in layers[:0:-1]:
                errors.insert(0, layer.backward(errors[0]))
            pairs = zip(layers, errors, strict=True)
            if stepper:
                stepper.step([each for layer, error in pairs for each in layer.gradients(error)])
            else:
                for layer, error in pairs:
                    layer.descend(error, recipe.learning_rate, recipe.algorithm.pull)

        changes = [block for layer in layers for block in layer.changes()]
        return Updates(changes, job.start.counters, stepper.states() if stepper else [])

    def _first_layer(
        self, job: Job, starts: Sequence[Tensor], indices: Tensor
    ) -> tuple[Layer, Iterable[Tensor]]:
        """The first layer, and what its `forward` takes in each step."""
        rows = self.learner.data.x_train.flatten(1)
        feed = (rows.index_select(0, each.flatten()).view(*each.shape, -1) for each in indices)
        return Layer(starts[0], starts[1], len(job.chunk.rows)), feed
