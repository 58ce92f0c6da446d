"""DP-SGD on a wide first layer, with its noise drawn once for all the steps.

Drawing the noise takes most of the time. But under SGD, the noise of single steps matters only by
what it does to the outputs of later batches. After t of T steps, the noise so far is t/T of the
whole, plus a Brownian bridge that is independent of it. On inputs x at step s and y at step t, the
bridge's outputs have the covariance x·y · (min(s, t) − s·t/T). So the whole is drawn once, and the
bridge only as its few outputs. The result is DP-SGD's in distribution, but not draw for draw.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ..optimizers import is_plain_sgd
from .base import Job
from .dense import Layer, PrivateDense
from .learner import Learner

_JITTER = 1e-4
"""Equal samples in a batch make the covariance singular."""


class BridgedLayer(Layer):
    """A first layer whose outputs stray in each step as fresh noise would have made them."""

    def __init__(
        self, weight: Tensor, bias: Tensor, batches: Tensor, job: Job, rate: float
    ) -> None:
        """`batches` is [steps, devices, batch, inputs]."""
        assert job.privacy
        steps, devices, width, _ = batches.shape
        super().__init__(weight, bias, devices)
        self.mean_noise = job.privacy.draw(weight.numel()).view_as(self.weight).div_(steps**0.5)
        normal = job.privacy.draw((steps - 1) * width * len(bias)).view(devices, -1, len(bias))
        strays = (-rate * bridge_factor(batches) @ normal).split(width, dim=1)
        self._strays = iter([0.0, *strays])

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs).add_(next(self._strays))


def bridge_factor(batches: Tensor) -> Tensor:
    """For each device, a root of the covariance among the samples of all steps but the first."""
    steps, _, width, _ = batches.shape
    later = batches[1:].transpose(0, 1).flatten(1, 2)
    t = torch.arange(1, steps, dtype=later.dtype, device=later.device).repeat_interleave(width)
    covariance = (later @ later.mT) * (torch.minimum(t, t[:, None]) - t * t[:, None] / steps)
    covariance.diagonal(dim1=1, dim2=2).mul_(1 + _JITTER).add_(1e-20)
    return torch.linalg.cholesky_ex(covariance).L


class Bridged(PrivateDense):
    """`PrivateDense` with a `BridgedLayer` first."""

    @staticmethod
    def pays(learner: Learner, steps: int) -> bool:
        """Whether it applies, and a communication round has few samples beside the inputs."""
        recipe, inputs = learner.recipe, learner.data.x_train[0].numel()
        is_plain = is_plain_sgd(recipe.optimizer) and not recipe.algorithm.pull
        return is_plain and 0 < (steps - 1) * recipe.batch_size <= inputs / 2

    def _first_layer(
        self, job: Job, starts: Sequence[Tensor], indices: Tensor
    ) -> tuple[Layer, Iterable[Tensor]]:
        batches, rate = (
            self.learner.data.x_train.flatten(1)[indices],
            self.learner.recipe.learning_rate,
        )
        return BridgedLayer(starts[0], starts[1], batches, job, rate), batches

    def _noise(self, job: Job, first: Layer) -> list[Tensor]:
        assert job.privacy
        assert isinstance(first, BridgedLayer)
        return [first.mean_noise, *job.privacy.noise(first=1)]
