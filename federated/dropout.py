"""Dropout whose masks come from the device's own random stream."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from .hardware import generator


class SeededDropout(nn.Dropout):
    """`nn.Dropout` that draws from `generator` when it has one, so that threads can share a CPU."""

    generator: torch.Generator | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self.generator is None or not self.training or self.p in (0, 1):
            return super().forward(input)
        draws = torch.rand(input.shape, generator=self.generator, device=input.device)
        return input * draws.ge_(self.p).div_(1 - self.p)


def adopt_dropout(network: nn.Module) -> None:
    """Replace the network's `nn.Dropout` layers with seeded ones."""
    for module in list(network.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Dropout:
                setattr(module, name, SeededDropout(child.p))


@contextmanager
def own_stream(network: nn.Module, seed: int, hardware: torch.device) -> Iterator[None]:
    """Within this, the network's seeded dropout depends on `seed` alone."""
    layers = [module for module in network.modules() if isinstance(module, SeededDropout)]
    stream = generator(hardware, seed) if layers else None
    for layer in layers:
        layer.generator = stream
    try:
        yield
    finally:
        for layer in layers:
            layer.generator = None
