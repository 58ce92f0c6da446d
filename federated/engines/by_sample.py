"""The gradient of a batch, and of each sample in it, for any network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.func import grad

from .learner import Learner


def gradients_of(loss: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    """By `backward`, since `torch.autograd.grad` does not reach into a reentrant checkpoint."""
    loss.backward()
    found = [torch.zeros_like(it) if it.grad is None else it.grad.to_dense() for it in parameters]
    for each in parameters:
        each.grad = None
    return found


def one_by_one(
    learner: Learner, network: nn.Module, parameters: Sequence[Tensor], x: Tensor, labels: Tensor
) -> list[Tensor]:
    """[samples, ...] for each parameter, from a batch of one for each sample."""
    each_sample = []
    for sample, label in zip(x, labels, strict=True):
        loss = learner.readout.loss(network, sample[None].clone(), label[None])
        each_sample.append(gradients_of(loss, parameters))
    return [torch.stack(each) for each in zip(*each_sample, strict=True)]


def at_once(
    learner: Learner, network: nn.Module, parameters: Sequence[Tensor], x: Tensor, labels: Tensor
) -> list[Tensor]:
    """Each sample's gradient by `vmap`. It raises if the network draws, or branches on data."""

    def loss(own: list[Tensor], sample: Tensor, label: Tensor) -> Tensor:
        forward = learner.layout.calling(network, own)
        return learner.readout.loss(forward, sample[None], label[None]).sum()

    own = [each.detach() for each in parameters]
    return torch.vmap(grad(loss), in_dims=(None, 0, 0))(own, x, labels)
