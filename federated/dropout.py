"""Dropout whose masks come from the device's own random stream."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from .feed import is_from_hugging_face
from .hardware import generator


class SeededDropout(nn.Dropout):
    """`nn.Dropout` that draws from `generator` when it has one, so that threads can share a CPU."""

    generator: torch.Generator | None = None

    def forward(self, input: Tensor) -> Tensor:
        if self.generator is None or not self.training or self.p in (0, 1):
            return super().forward(input)
        return _dropped(input, self.p, self.generator)


def _dropped(values: Tensor, p: float, stream: torch.Generator) -> Tensor:
    draws = torch.rand(values.shape, generator=stream, device=values.device)
    return values * draws.ge_(p).div_(1 - p)


class _SeededAttention(TorchFunctionMode):
    """Within this, on this thread, the dropout of torch's attention draws from a stream."""

    def __init__(self, stream: torch.Generator) -> None:
        super().__init__()
        self._stream = stream

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        is_attention = func is functional.scaled_dot_product_attention and len(args) == 3
        if not (is_attention and 0 < kwargs.get("dropout_p", 0) < 1) or kwargs.get("enable_gqa"):
            return func(*args, **kwargs)
        # With the identity for its values, attention returns its weights.
        query, key, value = args
        identity = torch.eye(key.shape[-2]).to(value).expand(*key.shape[:-1], -1)
        weights = func(query, key, identity, **kwargs | {"dropout_p": 0.0})
        return _dropped(weights, kwargs["dropout_p"], self._stream) @ value


def has_own_attention(network: nn.Module) -> bool:
    """Whether `own_stream` seeds its attention too, which lets devices train side by side.

    That is a transformer of Hugging Face's whose dropout layers were adopted, and which does not
    run them again in the backward pass.
    """
    layers = list(network.modules())
    return (
        any(map(is_from_hugging_face, layers))
        and any(isinstance(each, SeededDropout) for each in layers)
        and not any(vars(each).get("gradient_checkpointing") for each in layers)
    )


def adopt_dropout(network: nn.Module) -> None:
    """Replace the network's `nn.Dropout` layers with seeded ones."""
    for module in list(network.modules()):
        for name, child in module.named_children():
            if type(child) is nn.Dropout:
                setattr(module, name, SeededDropout(child.p))


@contextmanager
def own_stream(
    network: nn.Module, seed: int, hardware: torch.device, attention: bool = False
) -> Iterator[None]:
    """Within this, the network's seeded dropout depends on `seed` alone. So may its attention's."""
    layers = [module for module in network.modules() if isinstance(module, SeededDropout)]
    stream = generator(hardware, seed) if layers else None
    for layer in layers:
        layer.generator = stream
    try:
        with _SeededAttention(stream) if stream and attention else nullcontext():
            yield
    finally:
        for layer in layers:
            layer.generator = None
