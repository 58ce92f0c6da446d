"""How a batch is handed to a network."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

Forward = Callable[..., Any]
"""A network, or anything that is called like one."""


def is_from_hugging_face(network: Any) -> bool:
    """Whether this is a model of transformers, or PEFT's wrapper of one."""
    return hasattr(getattr(network, "config", None), "model_type")


@dataclass(frozen=True)
class Feed:
    """One tensor as it is, or passages as their tokens and, if it takes one, their mask."""

    is_masked: bool = False
    takes_mask: bool = False
    takes_any_length: bool = False
    padding: int | None = None
    """The token by which the network itself tells padding."""

    @classmethod
    def of(cls, network: nn.Module, is_masked: bool) -> "Feed":
        """For inputs that are marked as `data.tokens` says, or are not."""
        if not is_masked:
            return cls()
        if is_from_hugging_face(network):
            return cls(True, True, True, getattr(network.config, "pad_token_id", None))
        return cls(True, "attention_mask" in inspect.signature(network.forward).parameters)

    def trimmed(self, x: Tensor) -> Tensor:
        """A batch with its padding on the right, where that shifts no token's position.

        On the CPU, what is padding in all its passages is cut off. A GPU would have to wait.
        """
        if not self.takes_any_length:
            return x
        x = x.gather(1, (x < 0).byte().argsort(dim=1, stable=True))
        if not x.is_cpu:
            return x
        return x[:, : x.shape[1] - int((x >= 0).any(dim=0).flip(0).byte().argmax())]

    def __call__(self, network: Forward, x: Tensor) -> Any:
        if not self.is_masked:
            return network(x)
        is_real = x >= 0
        tokens = x.where(is_real, -1 - x if self.padding is None else self.padding)
        return (
            network(tokens, attention_mask=is_real.long()) if self.takes_mask else network(tokens)
        )
