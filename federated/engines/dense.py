"""Stacks of linear layers and ReLU, for many devices at once, with backpropagation by hand."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from ..optimizers import is_plain_sgd
from .base import Engine, Job, Product, Updates
from .learner import Learner
from .privacy import Privacy
from .stepper import Stepper

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_ROOM_FOR_NOISE = 4


class Layer:
    """One linear layer, with a copy for each device."""

    def __init__(self, weight: Tensor, bias: Tensor, devices: int) -> None:
        """The global weight and bias are one for all, or one for each device."""
        self.start = self._anchor = weight, bias.unsqueeze(-2)
        self.weight, self.bias = (each.expand(devices, -1, -1).clone() for each in self.start)
        self._whole = self.weight, self.bias

    def parameters(self) -> list[Tensor]:
        """The weight and the bias, in the shapes that the network has them."""
        return [self.weight, self.bias[:, 0]]

    def pull_toward(self, weight: Tensor, bias: Tensor) -> None:
        """Let a proximal term pull toward these, and not toward the start."""
        self._anchor = weight, bias.unsqueeze(-2)

    def keep_first(self, devices: int) -> None:
        """Go on with only the first so many devices. The others have taken all their steps."""
        self.weight, self.bias = self.weight[:devices], self.bias[:devices]

    def forward(self, inputs: Tensor) -> Tensor:
        """[devices, batch, outputs]."""
        self.inputs = inputs
        return torch.baddbmm(self.bias, inputs, self.weight.mT)

    def input_squares(self) -> Tensor:
        """[devices, batch] squared lengths of the last inputs, with a 1 for the bias."""
        return self.inputs.square().sum(dim=2) + 1

    def backward(self, error: Tensor) -> Tensor:
        """The error of the layer below, whose ReLU gave this layer's inputs."""
        return torch.ops.aten.threshold_backward(torch.bmm(error, self.weight), self.inputs, 0)

    def gradients(self, error: Tensor) -> list[Tensor]:
        """The gradients of the weight and the bias."""
        return [torch.bmm(error.mT, self.inputs), error.sum(dim=1)]

    def descend(self, error: Tensor, rate: float, pull: float) -> None:
        """A step of SGD that never stores the gradient."""
        if pull:
            for own, anchor in zip((self.weight, self.bias), self._anchor, strict=True):
                own.lerp_(anchor[: len(own)] if anchor.ndim == 3 else anchor, rate * pull)
        self.weight.baddbmm_(error.mT, self.inputs, alpha=-rate)
        self.bias.add_(error.sum(dim=1, keepdim=True), alpha=-rate)

    def changes(self) -> list[Tensor | Product]:
        """Every device's weight and bias, less their global values."""
        return [own.sub_(start) for own, start in zip(self._whole, self.start, strict=True)]


class OnlyLayer(Layer):
    """A linear model. It has few outputs, so they lie in memory with the batch last.

    The CPU's kernels work along the last axis, and take several times as long on a short one.
    """

    def forward(self, inputs: Tensor) -> Tensor:
        self.inputs = inputs
        return torch.baddbmm(self.bias.mT, self.weight, inputs.mT).mT


Pairs = list[tuple[Layer, Tensor]]
"""Each layer with its error."""


def _clip(pairs: Pairs, privacy: Privacy) -> None:
    """Scale each sample's errors. Its gradient in a layer has the norm ‖(input, 1)‖·‖error‖."""
    squares = [error.square().sum(dim=2) * layer.input_squares() for layer, error in pairs]
    factors = privacy.factors(torch.stack(squares).sum(dim=0).sqrt_())[..., None]
    for _, error in pairs:
        error.mul_(factors)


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
        batch = min(samples, recipe.batch_size)
        return self._fitting(copies * self.learner.layout.trainable + batch * inputs, batch)

    def _fitting(self, lasting: int, batch: int) -> int:
        """How many devices fit, if each holds so many numbers from step to step.

        A GPU must also have room for what passes within a step.
        """
        learner = self.learner
        outputs = sum(shape[0] for shape in learner.layout.parameter_shapes[::2])
        passing = 0 if learner.hardware.type == "cpu" else 4 * batch * outputs
        return max(learner.budget.chunk // (lasting + passing), 1)

    def train(self, job: Job) -> Updates:
        learner, recipe = self.learner, self.learner.recipe
        starts, devices = learner.layout.split(job.start)[0], len(job.chunk.rows)
        indices = learner.send(job.taken(job.indices()))
        first, feed = self._first_layer(job, starts, indices)
        layers = [
            first,
            *(Layer(starts[at], starts[at + 1], devices) for at in range(2, len(starts), 2)),
        ]
        anchors = learner.layout.split(job.anchor)[0] if job.anchor else []
        for layer, weight, bias in zip(layers, anchors[::2], anchors[1::2], strict=False):
            layer.pull_toward(weight, bias)
        stepper = None
        if not is_plain_sgd(recipe.optimizer):
            stepper = Stepper(learner, job, [own for each in layers for own in each.parameters()])

        parts = learner.send(job.parts()[..., None])
        by_step = map(job.by_step, (learner.data.y_train[indices][..., None], parts, -parts))
        for inputs, label, part, minus_part in zip(feed, *by_step, strict=True):
            if len(label) < devices:
                devices = len(label)
                for each in [*layers, stepper] if stepper else layers:
                    each.keep_first(devices)
            signal = first.forward(inputs)
            for layer in layers[1:]:
                signal = layer.forward(signal.relu_())
            errors = [learner.readout.error(signal, label, part, minus_part)]
            for layer in layers[:0:-1]:
                errors.insert(0, layer.backward(errors[0]))
            pairs = list(zip(layers, errors, strict=True))
            if job.privacy:
                _clip(pairs, job.privacy)
            self._step(pairs, job.privacy.noise(devices) if job.privacy else [], stepper)

        changes = [block for layer in layers for block in layer.changes()]
        return Updates(changes, job.start.counters, stepper.states() if stepper else [])

    def _step(self, pairs: Pairs, noise: list[Tensor], stepper: Stepper | None) -> None:
        recipe = self.learner.recipe
        if stepper:
            gradients = [each for layer, error in pairs for each in layer.gradients(error)]
            for gradient, own in zip(gradients, noise, strict=False):
                gradient += own
            stepper.step(gradients)
            return
        for layer, error in pairs:
            layer.descend(error, recipe.learning_rate, recipe.algorithm.pull)
        for (layer, _), of_weight, of_bias in zip(pairs, noise[::2], noise[1::2], strict=False):
            layer.weight.add_(of_weight, alpha=-recipe.learning_rate)
            layer.bias.add_(of_bias[:, None], alpha=-recipe.learning_rate)

    def _first_layer(
        self, job: Job, starts: Sequence[Tensor], indices: Tensor
    ) -> tuple[Layer, Iterable[Tensor]]:
        """The first layer, and what its `forward` takes in each step."""
        rows = self.learner.data.x_train.flatten(1)
        steps = job.by_step(indices)
        feed = (rows.index_select(0, each.flatten()).view(*each.shape, -1) for each in steps)
        kind = OnlyLayer if len(starts) == 2 else Layer
        return kind(starts[0], starts[1], len(job.chunk.rows)), feed


class PrivateDense(Dense):
    """`Dense` in the chunks that suit DP-SGD, which holds each step's noise beside the weights."""

    def chunk_size(self, samples: int) -> int:
        return max(super().chunk_size(samples) // _ROOM_FOR_NOISE, 1)
