"""The server's model between two communication rounds, with what all have seen of its past."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .weights import Weights


@dataclass(frozen=True)
class GlobalModel:
    """All that a federation needs to go on where another stopped."""

    weights: Weights
    last_step: Tensor
    """How the weights moved in the last communication round. It is 0 before the first."""
    first_step_size: Tensor
    """The mean absolute change of a parameter in the first."""
    rounds: int
    """How many communication rounds it has been through."""

    @classmethod
    def untrained(cls, weights: Weights) -> "GlobalModel":
        """Before any communication round."""
        return cls(weights, torch.zeros_like(weights.values), weights.values.new_zeros(()), 0)

    def after(self, step: Tensor, counters: Tensor, trainable: int) -> "GlobalModel":
        """One communication round later."""
        size = self.first_step_size if self.rounds else step[:trainable].abs().mean()
        weights = Weights(self.weights.values + step, counters)
        return GlobalModel(weights, step, size, self.rounds + 1)

    def as_arrays(self) -> dict[str, Any]:
        """The model as a checkpoint holds it."""
        tensors = vars(self.weights) | {"last_step": self.last_step, "size": self.first_step_size}
        arrays = {name: each.cpu().numpy() for name, each in tensors.items()}
        return arrays | {"rounds": self.rounds}

    @classmethod
    def from_arrays(
        cls, arrays: dict[str, Any], send: Callable[[np.ndarray], Tensor]
    ) -> "GlobalModel":
        """Undo `as_arrays`. `send` puts an array on the hardware."""
        weights = Weights(send(arrays["values"]), send(arrays["counters"]))
        return cls(weights, send(arrays["last_step"]), send(arrays["size"]), arrays["rounds"])
