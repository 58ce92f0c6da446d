"""What devices minimise, by the names that scenarios use."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .errors import require, users_code
from .parameters import Parameters

Criterion = Callable[[Any, Tensor], Tensor]
"""From a model's output and a batch's labels to the batch's loss."""
_TENSOR_KEYS = ("weight", "pos_weight")
"""torch's losses take these as tensors, which a scenario writes as lists or numbers."""


@dataclass(frozen=True)
class Loss(Parameters):
    """What `training.loss` holds."""

    def criterion(self, hardware: torch.device) -> Criterion | None:
        """The user's function, or None for the task's own loss."""
        return None


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """The mean over a batch. For a model with one output, it is the binary one."""


@dataclass(frozen=True)
class SquaredError(Loss):
    """The mean over a batch, on standardised targets."""


@dataclass(frozen=True)
class Custom(Loss):
    """The user's own function, or a class that makes one, such as torch's losses."""

    factory: Callable[..., Any]
    keywords: Mapping[str, Any]

    def __post_init__(self) -> None:
        require(callable(self.factory), f"must be a function or a class, not {self.factory!r}")

    def criterion(self, hardware: torch.device) -> Criterion:
        keywords = {
            key: torch.tensor(value, dtype=torch.float32, device=hardware)
            if key in _TENSOR_KEYS and isinstance(value, list | tuple | int | float)
            else value
            for key, value in self.keywords.items()
        }
        made = self.factory
        if isinstance(made, type):
            with users_code("making the loss failed"):
                made, keywords = made(**keywords), {}
        if isinstance(made, nn.Module):
            learns = any(each.requires_grad for each in made.parameters())
            require(not learns, "the loss has parameters, which would never be trained")
            made = copy.deepcopy(made).to(hardware)
        return partial(made, **keywords)


LOSSES: dict[str, type[Loss]] = {"cross_entropy": CrossEntropy, "squared_error": SquaredError}


def is_own(loss: Loss) -> bool:
    """Whether this is the user's, and not a task's."""
    return type(loss) not in LOSSES.values()
