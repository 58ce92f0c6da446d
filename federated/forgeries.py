"""What a device uploads when it has trained nothing."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .errors import require

_FIRST_NOISE = 1e-3


@dataclass(frozen=True, kw_only=True)
class Sight:
    """What every device sees. Tensors are flat, with one entry per trainable parameter."""

    weights: Tensor
    """The global weights."""
    last_step: Tensor
    """How they moved in the last communication round. It is 0 before the first."""
    first_step_size: float | Tensor
    """The mean absolute entry of the first step, or 1e-3 before it."""
    round: int
    """How many communication rounds have passed."""
    generator: torch.Generator
    """This device's randomness in this communication round."""

    def noise(self) -> Tensor:
        """A standard normal number for each parameter."""
        return torch.empty_like(self.weights).normal_(generator=self.generator)


Forgery = Callable[[Sight], Tensor]
"""From what a device sees to the change that it uploads."""


def _plain(sight: Sight) -> Tensor:
    """No change."""
    return torch.zeros_like(sight.weights)


def _noise(sight: Sight) -> Tensor:
    """Gaussian noise that decays as 1/t (Fraboni et al., 2021)."""
    return sight.noise().mul_(sight.first_step_size / max(sight.round, 1))


def _delta(sight: Sight) -> Tensor:
    """The last global step, with a little noise (Lin et al., 2019)."""
    return sight.noise().mul_(_FIRST_NOISE).add_(sight.last_step)


FORGERIES: dict[str, Forgery] = {"plain": _plain, "noise": _noise, "delta": _delta}


class Forger:
    """Follows the global weights over time, and makes forged updates from them."""

    def __init__(self, like: Tensor, trainable: int) -> None:
        """`like` are the first weights."""
        self._trainable, self._round = trainable, 0
        self._weights, self._last_step = like, torch.zeros_like(like)
        self._first_step_size: float | Tensor = _FIRST_NOISE

    def see(self, step: Tensor, weights: Tensor) -> None:
        """Take note of a communication round's global step, and of the weights after it."""
        if self._round == 0:
            self._first_step_size = step[: self._trainable].abs().mean()
        self._weights, self._last_step, self._round = weights, step, self._round + 1

    def update(self, forgery: str | Forgery, seed: int) -> Tensor:
        """The forged change to the global weights. BatchNorm's statistics are left as they are."""
        size, update = self._trainable, torch.zeros_like(self._last_step)
        hardware = "cpu" if update.is_meta else update.device
        sight = Sight(
            weights=self._weights[:size].clone(),  # so that no forgery can write to them
            last_step=self._last_step[:size].clone(),
            first_step_size=self._first_step_size,
            round=self._round,
            generator=torch.Generator(hardware).manual_seed(seed),
        )
        forged = (FORGERIES[forgery] if isinstance(forgery, str) else forgery)(sight)
        require(
            isinstance(forged, Tensor) and forged.shape == (size,),
            f"a forgery must return a tensor like sight.weights, with {size:,} entries",
        )
        update[:size] = forged
        return update
