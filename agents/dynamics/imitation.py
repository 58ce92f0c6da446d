"""Strategies that spread by being copied."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field
from scipy.special import expit

from ..base import Floats, Integers, Settings
from ..random_streams import RandomStreams


class Imitation(Settings):
    """The Fermi rule. All devices compare at once, with the strategies of the round just played."""

    rate: float = Field(default=0.1, ge=0, le=1)
    """The chance that a device looks at a peer after a round."""
    intensity: float = Field(default=1.0, ge=0, le=1e15)
    """A device copies with probability 1 / (1 + exp(−intensity × (peer's surplus − its own)))."""
    mutation: float = Field(default=0.0, ge=0, le=1)
    """The chance that it takes a random strategy instead."""

    def spread(
        self,
        strategy: Integers,
        surplus: Floats,
        peer: Integers,
        mutants: Sequence[int],
        devices: Integers,
        streams: RandomStreams,
    ) -> Integers:
        """The next round's strategies. `peer` is the row that each device would look at."""
        looks = streams.uniform("imitation/look", devices) < self.rate
        keen = expit(self.intensity * (surplus[peer] - surplus))
        copies = looks & (streams.uniform("imitation/copy", devices) < keen)
        mutates = streams.uniform("imitation/mutate", devices) < self.mutation
        mutant = (streams.uniform("imitation/mutant", devices) * len(mutants)).astype(np.int64)
        return np.where(
            mutates, np.array(mutants)[mutant], np.where(copies, strategy[peer], strategy)
        )
