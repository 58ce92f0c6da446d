"""What a device uploads when it has trained nothing."""

import torch
from torch import Tensor

_FIRST_NOISE = 1e-3


class Forger:
    """Forged updates, made from what every device sees: the global weights over time."""

    def __init__(self, like: Tensor, trainable: int) -> None:
        self._trainable, self._round = trainable, 0
        self._last_step = torch.zeros_like(like)
        self._noise: float | Tensor = _FIRST_NOISE

    def see(self, step: Tensor) -> None:
        """Take note of a communication round's global step."""
        if self._round == 0:
            self._noise = step[: self._trainable].abs().mean()
        self._last_step, self._round = step, self._round + 1

    def update(self, forgery: str, seed: int) -> Tensor:
        """The forged change to the global weights. BatchNorm's statistics are left as they are.

        `plain` is no change. `noise` is Gaussian and decays as 1/t (Fraboni et al., 2021).
        `delta` repeats the last global step, with a little noise (Lin et al., 2019).
        """
        update = torch.zeros_like(self._last_step)
        if forgery != "plain":
            generator = torch.Generator(update.device).manual_seed(seed)
            forged = update[: self._trainable].normal_(generator=generator)
            if forgery == "noise":
                forged.mul_(self._noise / max(self._round, 1))
            else:
                forged.mul_(_FIRST_NOISE).add_(self._last_step[: self._trainable])
        return update
