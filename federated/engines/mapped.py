"""Any model for many devices at once through `torch.vmap`: the engine for convolutions on a GPU."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.func import grad
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..streams import borrowed_global_stream
from .base import Engine, Job, Updates
from .learner import Learner
from .stepper import Stepper


class Mapped(Engine):
    """A step is one pass, in which a short batch's padding has no part in the loss.

    That would be wrong for BatchNorm, or for a loss of the user's, which sees its whole batch, and
    it cannot be checked where a network draws at random by itself. There, each length of batch gets
    a pass of its own.
    """

    threads = False  # `functional_call` swaps the tensors of the one shared network
    draws_apart = True
    pads = True

    @staticmethod
    def suits(learner: Learner) -> bool:
        return learner.hardware.type != "cpu"

    def chunk_size(self, samples: int) -> int:
        learner, recipe = self.learner, self.learner.recipe
        weights = (3 + 2 * recipe.optimizer.slots) * len(learner.initial.values)
        activations = 2 * min(samples, recipe.batch_size) * learner.activations
        return max(learner.budget.chunk // (weights + activations), 1)

    def train(self, job: Job) -> Updates:
        learner, layout = self.learner, self.learner.layout
        tensors = active = layout.stacked(job.start, len(job.chunk.rows))
        stepper = Stepper(learner, job, tensors[: len(layout.parameters)])
        indices = job.by_step(learner.send(job.taken(job.indices())))
        parts = job.by_step(learner.send(job.parts()))
        # Attention in plain operations, which `vmap` batches on any hardware.
        with borrowed_global_stream(job.seeds[0], learner.hardware), sdpa_kernel(SDPBackend.MATH):
            for batches, part, lengths in zip(indices, parts, job.lengths(), strict=True):
                if (devices := len(batches)) < len(active[0]):
                    active = [each[:devices] for each in tensors]
                    stepper.keep_first(devices)
                stepper.step(self._gradients(job, active, batches, part, lengths[:devices]))
        starts = layout.split(job.start)[0]
        changes = [each.sub_(start) for each, start in zip(tensors, starts, strict=False)]
        largest = [each.amax(dim=0).reshape(-1).long() for each in tensors[len(starts) :]]
        return Updates(changes, torch.cat([job.start.counters[:0], *largest]), stepper.states())

    def _gradients(
        self, job: Job, tensors: list[Tensor], batches: Tensor, part: Tensor, lengths: np.ndarray
    ) -> Sequence[Tensor]:
        """The gradients of the parameters, which lead the `tensors`. Buffers change in place."""
        learner, data, count = self.learner, self.learner.data, len(self.learner.layout.parameters)
        parameters = [each.detach().requires_grad_() for each in tensors[:count]]
        tensors = parameters + tensors[count:]
        may_mix = learner.has_batch_norm or learner.readout.criterion or learner.draws_globally
        if may_mix or learner.readout.mixes_samples or not self.pads:
            losses = [
                self._loss_among(tensors, batches[:, :length], np.flatnonzero(lengths == length))
                for length in np.unique(lengths)
            ]
            loss = torch.stack(losses).sum()
        else:
            by_sample = self._losses(tensors, data.x_train[batches], data.y_train[batches], "none")
            loss = (by_sample.view_as(part) * part).sum()
        return torch.autograd.grad(loss, parameters, materialize_grads=True)

    def _loss_among(self, tensors: list[Tensor], indices: Tensor, among: np.ndarray) -> Tensor:
        """The sum of some devices' mean losses. Their buffers are updated in `tensors`."""
        data, own, rows = self.learner.data, tensors, None
        if len(among) < len(indices):
            rows = self.learner.send(among)
            own, indices = [each[rows] for each in tensors], indices[rows]
        losses = self._losses(own, data.x_train[indices], data.y_train[indices])
        if rows is not None:
            first = len(self.learner.layout.parameters)
            for whole, part in zip(tensors[first:], own[first:], strict=True):
                whole[rows] = part
        return losses.sum()

    def _losses(
        self, tensors: list[Tensor], inputs: Tensor, labels: Tensor, reduction: str = "mean"
    ) -> Tensor:
        """Each device's on its own batch. All the tensors are [devices, ...]."""
        one_device = partial(self._loss, reduction=reduction)
        return torch.vmap(one_device, randomness="different")(tensors, inputs, labels)

    def _loss(
        self, own: list[Tensor], x: Tensor, labels: Tensor, reduction: str = "mean"
    ) -> Tensor:
        forward = self.learner.layout.calling(self.learner.network, own)
        return self.learner.readout.loss(forward, x, labels, reduction)


class MappedByLength(Mapped):
    """`Mapped` for any other network in which the samples of a batch affect each other."""

    pads = False


class PrivateMapped(Mapped):
    """`Mapped` for DP-SGD, with a second `vmap` over each device's samples."""

    def chunk_size(self, samples: int) -> int:
        batch = min(samples, self.learner.recipe.batch_size)
        return max(min(super().chunk_size(samples), self._samples_at_once // batch), 1)

    @property
    def _samples_at_once(self) -> int:
        learner = self.learner
        return max(
            learner.budget.chunk // (2 * (learner.layout.trainable + learner.activations)), 1
        )

    def _gradients(
        self, job: Job, tensors: list[Tensor], batches: Tensor, part: Tensor, lengths: np.ndarray
    ) -> Sequence[Tensor]:
        assert job.privacy
        data, width = self.learner.data, max(self._samples_at_once // len(batches), 1)
        gradients = job.privacy.noise(len(batches))
        for some, counts in zip(batches.split(width, 1), part.split(width, 1), strict=True):
            by_sample = self._by_sample(tensors, data.x_train[some], data.y_train[some])
            flat = [each.reshape(*some.shape, -1) for each in by_sample]
            norms = torch.stack([each.norm(dim=2) for each in flat]).norm(dim=0)
            factors = (job.privacy.factors(norms) * counts)[:, None]
            for total, each in zip(gradients, flat, strict=True):
                total += (factors @ each).view_as(total)
        return gradients

    def _by_sample(self, tensors: list[Tensor], inputs: Tensor, labels: Tensor) -> list[Tensor]:
        """[devices, samples, ...] for each parameter."""

        def loss(own: list[Tensor], buffers: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
            return self._loss(own + buffers, x[None], y[None]).sum()

        count = len(self.learner.layout.parameters)
        one_device = torch.vmap(grad(loss), (None, None, 0, 0), randomness="different")
        all_devices = torch.vmap(one_device, randomness="different")
        return all_devices(tensors[:count], tensors[count:], inputs, labels)
