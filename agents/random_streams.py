"""Randomness that is addressed, not consumed.

A draw is a function of the seed, a purpose, the round and the device's number. Nothing else
moves it: not the order of play, the other devices, the mechanism or a resume.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from .base import Floats, Integers


@dataclass(frozen=True)
class RandomStreams:
    """The random streams of one round."""

    seed: int
    round: int = 0

    def key(self, purpose: str) -> int:
        """A 63-bit seed for this round and purpose."""
        address = f"{self.seed}/{self.round}/{purpose}".encode()
        return int.from_bytes(hashlib.blake2b(address, digest_size=8).digest(), "little") >> 1

    def at(self, server: str) -> "RandomStreams":
        """Streams of a named server's own. Their seed is the same in every round."""
        if not server:
            return self
        return RandomStreams(RandomStreams(self.seed).key(f"server/{server}"), self.round)

    def uniform(self, purpose: str, devices: Integers) -> Floats:
        """One number strictly between 0 and 1 per device: its output of a SplitMix64 stream."""
        bits = (devices.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15 + self.key(purpose)
        bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
        return (((bits ^ (bits >> 31)) >> 12).astype(np.float64) + 0.5) / 2.0**52
