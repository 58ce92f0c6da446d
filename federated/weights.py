"""A network's state as one vector, so that updates can be added, compared and forged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call


@dataclass(frozen=True)
class Weights:
    """A model's state."""

    values: Tensor
    """The trainable parameters, then floating-point buffers such as BatchNorm's statistics."""
    counters: Tensor
    """The integer buffers. They are never averaged: the server keeps the largest."""


class Layout:
    """Where each of a network's tensors lies in `Weights`."""

    def __init__(self, network: nn.Module) -> None:
        buffers = dict(network.named_buffers())
        self.parameters = [name for name, each in network.named_parameters() if each.requires_grad]
        # A buffer with infinities, such as an attention mask, is a constant and has no mean.
        self.statistics = [
            name
            for name, each in buffers.items()
            if each.is_floating_point() and each.isfinite().all()
        ]
        self.counters = [name for name, each in buffers.items() if not each.is_floating_point()]
        self.names = self.parameters + self.statistics + self.counters
        values, counters = self.tensors(network)
        self._kinds = [each.dtype for each in values + counters]
        self._shapes = [each.shape for each in values], [each.shape for each in counters]
        self.parameter_shapes = self._shapes[0][: len(self.parameters)]
        self.trainable = sum(each.numel() for each in values[: len(self.parameters)])
        """How many of the leading values are parameters."""

    def tensors(self, network: nn.Module) -> tuple[list[Tensor], list[Tensor]]:
        """The network's own tensors, not copies: those in `values`, and those in `counters`."""
        named = {**dict(network.named_parameters()), **dict(network.named_buffers())}
        values = [named[name] for name in self.parameters + self.statistics]
        return values, [named[name] for name in self.counters]

    def parameters_of(self, network: nn.Module) -> list[Tensor]:
        """The trainable ones among those."""
        return self.tensors(network)[0][: len(self.parameters)]

    def split(self, weights: Weights) -> tuple[list[Tensor], list[Tensor]]:
        """Views of the weights in the shapes of `tensors`, after any axis of devices."""
        values, counters = self._shapes
        return _views(weights.values, values), _views(weights.counters, counters)

    def typed(self, weights: Weights) -> list[Tensor]:
        """The tensors of `names` in the network's own types: a Boolean mask is no integer."""
        values, counters = self.split(weights)
        return [each.to(kind) for each, kind in zip(values + counters, self._kinds, strict=True)]

    def stacked(self, weights: Weights, devices: int) -> list[Tensor]:
        """A copy of each of those for every device, as [devices, ...]."""
        pairs = zip(self.typed(weights), self._shapes[0] + self._shapes[1], strict=True)
        return [each.expand(devices, *shape).clone() for each, shape in pairs]

    def calling(self, network: nn.Module, tensors: list[Tensor]) -> Callable[..., Any]:
        """The network as a function, with these in the place of its first tensors of `names`."""
        named = dict(zip(self.names, tensors, strict=False))
        return lambda *inputs, **more: functional_call(network, named, inputs, more)

    def read(self, network: nn.Module) -> Weights:
        """The network's present state."""
        values, counters = self.tensors(network)
        flat = torch.cat([each.detach().reshape(-1) for each in values])
        none = flat.new_empty(0, dtype=torch.int64)
        return Weights(flat, torch.cat([none, *(each.reshape(-1).long() for each in counters)]))

    @torch.no_grad()
    def write(self, network: nn.Module, weights: Weights) -> None:
        """Give the network this state."""
        for targets, sources in zip(self.tensors(network), self.split(weights), strict=True):
            for target, source in zip(targets, sources, strict=True):
                target.copy_(source)


def _views(flat: Tensor, shapes: list[torch.Size]) -> list[Tensor]:
    parts, leading = flat.split([shape.numel() for shape in shapes], dim=-1), flat.shape[:-1]
    return [part.view(leading + shape) for part, shape in zip(parts, shapes, strict=True)]
