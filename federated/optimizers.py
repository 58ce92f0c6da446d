"""Local optimisers, each as torch's own and as a step for many devices at once."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from .errors import require
from .parameters import Parameters


@dataclass(frozen=True)
class Optimizer(Parameters, ABC):
    """How a device turns a gradient into a step.

    `textbook` and `step` must agree. If a subclass overrides only one, every engine uses that one.
    """

    slots: ClassVar[int] = 0
    """How many tensors of state it keeps per parameter."""

    @abstractmethod
    def textbook(self, parameters: Iterable[Tensor], rate: float) -> torch.optim.Optimizer:
        """This optimiser as `torch.optim` has it."""

    @abstractmethod
    def step(
        self, weight: Tensor, gradient: Tensor, state: Sequence[Tensor], count: Tensor, rate: float
    ) -> None:
        """Update [devices, ...] in place. `count` is each device's number of this step, from 1."""

    def travel(self, steps: np.ndarray) -> np.ndarray:
        """The total weight that so many steps put on their gradients: FedNova's ‖a‖₁."""
        return steps.astype(np.float64)


@dataclass(frozen=True)
class SGD(Optimizer):
    """Plain stochastic gradient descent."""

    def textbook(self, parameters: Iterable[Tensor], rate: float) -> torch.optim.Optimizer:
        return torch.optim.SGD(parameters, lr=rate)

    def step(
        self, weight: Tensor, gradient: Tensor, state: Sequence[Tensor], count: Tensor, rate: float
    ) -> None:
        weight.add_(gradient, alpha=-rate)


def is_plain_sgd(optimizer: Optimizer) -> bool:
    """Whether its step is SGD's own, which engines may work out in other ways."""
    return type(optimizer).step is SGD.step


@dataclass(frozen=True)
class Momentum(Optimizer):
    """SGD with heavy-ball momentum."""

    slots: ClassVar[int] = 1
    momentum: float = 0.9

    def __post_init__(self) -> None:
        require(0 <= self.momentum < 1, "momentum must be at least 0 and below 1")

    def textbook(self, parameters: Iterable[Tensor], rate: float) -> torch.optim.Optimizer:
        return torch.optim.SGD(parameters, lr=rate, momentum=self.momentum)

    def step(
        self, weight: Tensor, gradient: Tensor, state: Sequence[Tensor], count: Tensor, rate: float
    ) -> None:
        weight.add_(state[0].mul_(self.momentum).add_(gradient), alpha=-rate)

    def travel(self, steps: np.ndarray) -> np.ndarray:
        rho = self.momentum
        return (steps - rho * (1 - rho**steps) / (1 - rho)) / (1 - rho)


@dataclass(frozen=True)
class Adam(Optimizer):
    """Adam with torch's defaults: betas 0.9 and 0.999, and epsilon 1e-8."""

    slots: ClassVar[int] = 2

    def textbook(self, parameters: Iterable[Tensor], rate: float) -> torch.optim.Optimizer:
        return torch.optim.Adam(parameters, lr=rate)

    def step(
        self, weight: Tensor, gradient: Tensor, state: Sequence[Tensor], count: Tensor, rate: float
    ) -> None:
        mean, square = state
        mean.lerp_(gradient, 0.1)
        square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        count = count.view(-1, *[1] * (weight.ndim - 1))
        first, second = (1 - 0.9**count).to(weight.dtype), (1 - 0.999**count).to(weight.dtype)
        scale = square.sqrt().div_(second.sqrt()).add_(1e-8).mul_(first)
        weight.addcdiv_(mean, scale, value=-rate)


OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": SGD, "momentum": Momentum, "adam": Adam}
