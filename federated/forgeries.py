"""What a device uploads when it has trained nothing."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .errors import require
from .global_model import GlobalModel
from .hardware import generator

_FIRST_NOISE = 1e-3


@dataclass(frozen=True, kw_only=True)
class Sight:
    """What every device sees. Tensors are flat, with one entry per trainable parameter.

    >>> class Echo(agents.Strategy):
    ...     def choose(self, situation):
    ...         return 50
    ...
    ...     def forges(self):
    ...         return lambda sight: sight.last_step
    >>> training = {"dataset": "digits", "model": "logistic", "communication_rounds": 2}
    >>> devices = {"all": {"count": 2, "cost": 0.001, "capacity": 50}}
    >>> keys = {"rounds": 1, "mechanism": "equal_share", "devices": devices}
    >>> devices["echo"] = devices["all"] | {"count": 1, "strategy": Echo()}
    >>> sim.run(keys | {"training": training}).agents["claimed"].iloc[-1].item()
    50.0
    """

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
    """The update that changes nothing."""
    return torch.zeros_like(sight.weights)


def _noise(sight: Sight) -> Tensor:
    """Gaussian noise that decays as 1/t (Fraboni et al., 2021)."""
    return sight.noise().mul_(sight.first_step_size / max(sight.round, 1))


def _delta(sight: Sight) -> Tensor:
    """The last global step, with a little noise (Lin et al., 2019)."""
    return sight.noise().mul_(_FIRST_NOISE).add_(sight.last_step)


FORGERIES: dict[str, Forgery] = {"plain": _plain, "noise": _noise, "delta": _delta}


def forged_update(forgery: str | Forgery, model: GlobalModel, trainable: int, seed: int) -> Tensor:
    """The forged change to the global weights. BatchNorm's statistics are left as they are."""
    update = torch.zeros_like(model.last_step)
    sight = Sight(
        weights=model.weights.values[:trainable].clone(),  # so that no forgery can write to them
        last_step=model.last_step[:trainable].clone(),
        first_step_size=model.first_step_size if model.rounds else _FIRST_NOISE,
        round=model.rounds,
        generator=generator(update.device, seed),
    )
    forged = (FORGERIES[forgery] if isinstance(forgery, str) else forgery)(sight)
    require(
        isinstance(forged, Tensor) and forged.shape == (trainable,),
        f"a forgery must return a tensor like sight.weights, with {trainable:,} entries",
    )
    update[:trainable] = forged
    return update
