"""DP-SGD (Abadi et al., 2016): how far gradients are clipped, and the noise that is added.

A sample is in one batch of each pass, and moves that batch's sum by at most `clip`. With noise of
σ·clip, each pass is a Gaussian mechanism, and E passes spend ρ = E / (2σ²). The sum is divided by
the batch size even in a short batch, whose few samples would otherwise magnify the noise.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..assignment import Assignment
from ..errors import require
from .batches import mix
from .learner import Learner
from .noise import Generated, Hashed

_NEVER_ZERO = 1e-6


def require_no_batch_norm(learner: Learner) -> None:
    """Refuse a network in which one sample changes the others' gradients."""
    require(
        not learner.has_batch_norm,
        "private training cannot use BatchNorm, which mixes the samples of a batch; use GroupNorm "
        "or LayerNorm, or freeze it",
    )


def noise_multipliers(assignment: Assignment, rounds: int, batch_size: int) -> np.ndarray:
    """σ for each device, with which it spends its `rho` in so many communication rounds."""
    assert assignment.rho is not None
    return np.sqrt(assignment.passes(rounds, batch_size) / (2 * assignment.rho))


class Privacy:
    """Some private devices in one communication round. Each draws from a stream of its own."""

    def __init__(
        self, learner: Learner, clip: np.ndarray, multiplier: np.ndarray, seeds: np.ndarray
    ) -> None:
        self._learner, like = learner, learner.initial.values
        self._clip = learner.send(clip).to(like.dtype)[:, None]
        spreads = multiplier * clip / learner.recipe.batch_size
        own_seeds = mix(seeds, 1) >> 1  # dropout uses the seeds themselves
        kind = Generated if like.device.type == "cpu" else Hashed
        self._noise = kind(own_seeds, spreads, like)

    def factors(self, norms: Tensor) -> Tensor:
        """What each sample's gradient is multiplied by, given their norms [devices, samples]."""
        within = self._clip[: len(norms)] / (norms + _NEVER_ZERO)
        return within.clamp_(max=1) / self._learner.recipe.batch_size

    def noise(self, devices: int = 1) -> list[Tensor]:
        """One step's noise for the leading devices, as [devices, ...] for each parameter."""
        shapes = self._learner.layout.parameter_shapes
        sizes = [shape.numel() for shape in shapes]
        parts = self._noise.draw(devices, sum(sizes)).split(sizes, dim=1)
        return [part.view(devices, *shape) for part, shape in zip(parts, shapes, strict=True)]

    def gradients(self, by_sample: Sequence[Tensor]) -> list[Tensor]:
        """One device's private gradients, from its samples' own, each as [samples, ...]."""
        norms = torch.stack([each.reshape(len(each), -1).norm(dim=1) for each in by_sample])
        factors = self.factors(norms.norm(dim=0)[None])[0]
        return [
            torch.tensordot(factors, each, dims=1) + noise[0]
            for each, noise in zip(by_sample, self.noise(), strict=True)
        ]
