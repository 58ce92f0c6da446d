"""Normal noise for many devices, where each device's depends on its own seed alone.

In both kinds, device i's has the standard deviation `spreads[i]`, and the type and hardware of
`like`.
"""

import math

import numpy as np
import torch
from torch import Tensor

from ..hardware import send


class Generated:
    """A generator for each device, which is the faster way on a CPU."""

    def __init__(self, seeds: np.ndarray, spreads: np.ndarray, like: Tensor) -> None:
        self._spreads, self._like = spreads.tolist(), like
        self._streams = [torch.Generator().manual_seed(seed) for seed in seeds.tolist()]

    def draw(self, devices: int, count: int) -> Tensor:
        """[devices, count]: the next numbers of the first so many devices."""
        drawn = self._like.new_empty(devices, count)
        for row, spread, stream in zip(drawn, self._spreads, self._streams, strict=False):
            row.normal_(std=spread, generator=stream)
        return drawn


class Hashed:
    """SplitMix64 for all devices at once, in as many tensor operations as one device would take.

    The top 24 bits of each output go through the inverse of the normal distribution, which so
    ends at 5.4 standard deviations. torch's integers have a sign, and wrap around.
    """

    def __init__(self, seeds: np.ndarray, spreads: np.ndarray, like: Tensor) -> None:
        self._keys = send(seeds.astype(np.int64), like.device)[:, None]
        self._scale = send(spreads * math.sqrt(2), like.device).to(like.dtype)[:, None]
        self._drawn = 0

    def draw(self, devices: int, count: int) -> Tensor:
        """[devices, count]: the next numbers of the first so many devices."""
        places = torch.arange(self._drawn + 1, self._drawn + count + 1, device=self._keys.device)
        self._drawn += count
        bits = self._keys[:devices] + places.mul_(0x9E3779B97F4A7C15 - 2**64)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
            without_sign = (bits >> shift).bitwise_and_(2 ** (64 - shift) - 1)
            bits.bitwise_xor_(without_sign).mul_(factor - 2**64)
        uniform = bits.bitwise_right_shift_(40).to(self._scale.dtype).add_(0.5).div_(2**23)
        return uniform.erfinv_().mul_(self._scale[:devices])
