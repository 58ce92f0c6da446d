"""Dense networks on devices with few samples, without a copy of the first layer for each.

Under SGD, a device's first layer stays W + CᵀX, where X holds its samples and C one row of
coefficients for each. Its outputs are then XWᵀ + (XXᵀ)C. The product XWᵀ is one large one for
the whole chunk, and the Gram matrix XXᵀ is the same in every communication round.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..optimizers import is_plain_sgd
from .base import Job, Product
from .dense import Dense, Layer
from .learner import Learner


class GramLayer(Layer):
    """The first layer, as coefficients on the samples. `forward` takes rows of the samples."""

    def __init__(self, weight: Tensor, bias: Tensor, samples: Tensor, gram: Tensor) -> None:
        self._samples, self._gram = samples, gram.flatten(0, 1)
        self._global = torch.addmm(bias, samples.flatten(0, 1), weight.T)
        self._flat = torch.zeros_like(self._global)
        self._coefficients = self._active = self._flat.view(*samples.shape[:2], -1)

    def keep_first(self, devices: int) -> None:
        self._active = self._active[:devices]

    def forward(self, inputs: Tensor) -> Tensor:
        self.inputs = rows = inputs.flatten()
        outputs = self._global.index_select(0, rows).view(*inputs.shape, -1)
        overlaps = self._gram.index_select(0, rows).view(*inputs.shape, -1)
        return outputs.baddbmm_(overlaps, self._active)

    def descend(self, error: Tensor, rate: float, pull: float) -> None:
        if pull:
            self._active.mul_(1 - rate * pull)
        self._flat.index_add_(0, self.inputs, error.flatten(0, 1), alpha=-rate)

    def changes(self) -> list[Tensor | Product]:
        return [Product(self._coefficients, self._samples), self._coefficients.sum(dim=1)]


class Gram(Dense):
    """`Dense` with a `GramLayer` first."""

    @staticmethod
    def pays(learner: Learner, samples: np.ndarray, steps: np.ndarray, rounds: int) -> np.ndarray:
        """For which devices this is less work than `Dense`, over so many communication rounds."""
        outputs, inputs = learner.layout.parameter_shapes[0]
        seen = steps * samples / np.ceil(samples / learner.recipe.batch_size)
        # Multiplications per output of the layer. Copying a weight and reading it back costs as
        # much as some 40 samples, and each step's pass over it as much as 6.
        direct = inputs * (2 * seen + 6 * steps + 40)
        building = inputs * (samples + 100) / (outputs * rounds)
        through_gram = samples * (2 * inputs + 2 * seen + 6 * steps + building)
        pays = (through_gram < direct) & is_plain_sgd(learner.recipe.optimizer)
        # On a GPU, or for little work, a second engine's calls would cost more than it saves.
        if learner.hardware.type == "cpu":
            is_little = len(samples) * learner.layout.trainable < learner.budget.chunk / 4
            return pays & (pays.all() or not is_little)
        kept = len(samples) * samples.max() * (inputs + samples.max())
        return pays & pays.all() & (kept <= learner.budget.kept)

    def chunk_size(self, samples: int) -> int:
        first = self.learner.layout.parameter_shapes[0]
        later = self.learner.layout.trainable - first.numel()
        batch = min(samples, self.learner.recipe.batch_size)
        return self._fitting(later + samples * (samples + 2 * first[0]), batch)

    def _first_layer(
        self, job: Job, starts: Sequence[Tensor], indices: Tensor
    ) -> tuple[Layer, Iterable[Tensor]]:
        chunk, learner = job.chunk, self.learner
        if chunk.kept is None:
            rows = learner.data.x_train.flatten(1).index_select(
                0, learner.send(chunk.samples.ravel())
            )
            samples = rows.view(*chunk.samples.shape, -1)
            chunk.kept = samples, torch.bmm(samples, samples.mT).add_(1)  # the 1 is the bias
        offsets = np.arange(len(chunk.rows))[:, None] * chunk.samples.shape[1]
        feed = job.by_step(learner.send(job.taken(np.maximum(job.positions, 0) + offsets)))
        return GramLayer(starts[0], starts[1], *chunk.kept), feed
