"""Any model for many devices at once through `torch.vmap`: the engine for convolutions on a GPU."""

from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call

from ..streams import borrowed_global_stream
from .base import Engine, Job, Stepper, Updates
from .learner import Learner

_VALUES_PER_CHUNK = 2**26
_INPUTS_PER_CHUNK = 2**22


class Mapped(Engine):
    """Devices whose batches have the same length share a step, so BatchNorm never sees padding.

    Dropout draws from the chunk's stream, so it matches the other engines in distribution only.
    """

    threads = False  # `functional_call` swaps the tensors of the one shared network

    @staticmethod
    def suits(learner: Learner) -> bool:
        """Whether the network runs under `vmap`, which data-dependent control flow prevents."""
        engine, inputs, labels = Mapped(learner), learner.data.x_train, learner.data.y_train
        values, counters = learner.layout.split(learner.initial)
        stacked = [each.expand(2, *each.shape).clone() for each in values + counters]
        try:
            with borrowed_global_stream(0, learner.hardware):
                batches = inputs[:1].expand(2, 2, *inputs.shape[1:]), labels[:1].expand(2, 2)
                engine.losses(stacked, *batches)
        except (RuntimeError, ValueError, TypeError):
            return False
        return True

    def chunk_size(self, samples: int) -> int:
        learner = self.learner
        inputs = min(samples, learner.recipe.batch_size) * learner.data.x_train[0].numel()
        most = min(_VALUES_PER_CHUNK // len(learner.initial.values), _INPUTS_PER_CHUNK // inputs)
        return max(most, 1)

    def train(self, job: Job) -> Updates:
        learner, devices = self.learner, len(job.chunk.rows)
        starts, counters = learner.layout.split(job.start)
        tensors = [each.expand(devices, *each.shape).clone() for each in starts + counters]
        parameters = [each.requires_grad_() for each in tensors[: len(learner.layout.parameters)]]
        stepper = Stepper(learner, job, parameters)
        with borrowed_global_stream(job.seeds[0], learner.hardware):
            for indices, lengths in zip(learner.send(job.indices()), job.lengths(), strict=True):
                losses = [
                    self._loss(tensors, indices[:, :length], np.flatnonzero(lengths == length))
                    for length in np.unique(lengths)
                ]
                loss = torch.stack(losses).sum()
                stepper.step(torch.autograd.grad(loss, parameters, materialize_grads=True))
        changes = [each.detach() - start for each, start in zip(tensors, starts, strict=False)]
        largest = [each.amax(dim=0).reshape(-1).long() for each in tensors[len(starts) :]]
        return Updates(changes, torch.cat([job.start.counters[:0], *largest]), stepper.states())

    def _loss(self, tensors: list[Tensor], indices: Tensor, among: np.ndarray) -> Tensor:
        """The sum of some devices' mean losses. Their buffers are updated in `tensors`."""
        data, own, rows = self.learner.data, tensors, None
        if len(among) < len(indices):
            rows = self.learner.send(among)
            own, indices = [each[rows] for each in tensors], indices[rows]
        losses = self.losses(own, data.x_train[indices], data.y_train[indices])
        if rows is not None:
            first = len(self.learner.layout.parameters)
            for whole, part in zip(tensors[first:], own[first:], strict=True):
                whole[rows] = part
        return losses.sum()

    def losses(self, tensors: list[Tensor], inputs: Tensor, labels: Tensor) -> Tensor:
        """Each device's loss on its own batch. All arguments are [devices, ...]."""
        layout, network = self.learner.layout, self.learner.network
        names = layout.parameters + layout.statistics + layout.counters

        def one_device(own: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
            forward = partial(functional_call, network, dict(zip(names, own, strict=True)))
            return self.learner.readout.loss(forward, x, y)

        return torch.vmap(one_device, randomness="different")(tensors, inputs, labels)
