"""DP-SGD on a wide first layer, with its noise drawn once for all the steps.

Drawing the noise takes most of the time. But under SGD, the noise of single steps matters only by
what it does to the outputs of later batches. After t of T steps, the noise so far is t/T of the
whole, plus a Brownian bridge that is independent of it. On inputs x at step s and y at step t, the
bridge's outputs have the covariance x·y · (min(s, t) − s·t/T). So the whole is drawn once, and the
bridge only as its few outputs. The result is DP-SGD's in distribution, but not draw for draw.
As in `gram.py`, the steps reach later outputs through the products x·y, with a 1 for the bias.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..optimizers import is_plain_sgd
from .base import Job, Product
from .dense import Layer, PrivateDense
from .learner import Learner
from .privacy import Privacy

_JITTER = 1e-4
"""Equal samples in a batch make the covariance singular."""


class BridgedLayer(Layer):
    """The first layer, with its own noise. `forward` takes a step's place among the samples."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        samples: Tensor,
        steps: int,
        privacy: Privacy,
        rate: float,
    ) -> None:
        """`samples` is [devices, steps × batch, inputs], with the batches one after the other."""
        devices, count, _ = samples.shape
        self._samples, self._gram = samples, torch.bmm(samples, samples.mT).add_(1)
        self._coefficients = samples.new_zeros(devices, count, len(bias))
        self._weight_noise = privacy.draw(weight.numel()).view(devices, *weight.shape)
        self._bias_noise, self._scale = privacy.draw(len(bias)), -rate * steps**0.5

        width = count // steps
        step = torch.arange(steps, dtype=samples.dtype, device=samples.device).repeat_interleave(
            width
        )
        whole = torch.baddbmm(self._bias_noise[:, None], samples, self._weight_noise.mT)
        self._outputs = functional.linear(samples, weight, bias)
        self._outputs.addcmul_(whole, step[:, None], value=self._scale / steps)
        root = _root_of_bridge(self._gram[:, width:, width:], step[width:], steps)
        normal = privacy.draw((count - width) * len(bias)).view(devices, -1, len(bias))
        self._outputs[:, width:] -= rate * (root @ normal)

    def forward(self, inputs: Any) -> Tensor:
        self._batch = inputs
        return torch.baddbmm(self._outputs[:, inputs], self._gram[:, inputs], self._coefficients)

    def input_squares(self) -> Tensor:
        return self._gram.diagonal(dim1=1, dim2=2)[:, self._batch]

    def descend(self, error: Tensor, rate: float, pull: float) -> None:
        self._coefficients[:, self._batch] = -rate * error

    def changes(self) -> list[Tensor | Product]:
        return [
            self._weight_noise.baddbmm_(self._coefficients.mT, self._samples, beta=self._scale),
            self._coefficients.sum(dim=1).add_(self._bias_noise, alpha=self._scale),
        ]


def _root_of_bridge(gram: Tensor, step: Tensor, steps: int) -> Tensor:
    """For each device, a root of the covariance of the bridge's outputs at these steps."""
    covariance = gram * (torch.minimum(step, step[:, None]) - step * step[:, None] / steps)
    covariance.diagonal(dim1=1, dim2=2).mul_(1 + _JITTER)
    return torch.linalg.cholesky_ex(covariance).L


class Bridged(PrivateDense):
    """`PrivateDense` with a `BridgedLayer` first."""

    even_steps = True

    @staticmethod
    def pays(learner: Learner, steps: np.ndarray) -> np.ndarray:
        """Where it applies, and a communication round has few samples beside the inputs.

        A GPU draws noise quickly, and gains more from one chunk for devices of any steps.
        """
        recipe, inputs = learner.recipe, learner.data.x_train[0].numel()
        is_plain = is_plain_sgd(recipe.optimizer) and not recipe.algorithm.pull
        is_short = (steps > 1) & (steps - 1 <= inputs / 2 / recipe.batch_size)
        return is_short & (is_plain and learner.hardware.type == "cpu")

    def _first_layer(
        self, job: Job, starts: Sequence[Tensor], indices: Tensor
    ) -> tuple[Layer, Iterable[Any]]:
        assert job.privacy
        (steps, devices, width), rate = job.positions.shape, self.learner.recipe.learning_rate
        rows = self.learner.data.x_train.flatten(1).index_select(
            0, indices.view(steps, devices, width).transpose(0, 1).flatten()
        )
        samples = rows.view(devices, steps * width, -1)
        layer = BridgedLayer(starts[0], starts[1], samples, steps, job.privacy, rate)
        return layer, (slice(at, at + width) for at in range(0, steps * width, width))

    def _noise(self, job: Job, devices: int) -> list[Tensor]:
        assert job.privacy
        return job.privacy.noise(devices, first=2)
