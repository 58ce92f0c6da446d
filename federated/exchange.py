"""A communication round as an algorithm sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from .hardware import send


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """One communication round. Arrays and tensors have a row for each device that uploaded.

    Updates and weights are flat, with one entry per trainable parameter.

    >>> class Shy(federated.Algorithm):
    ...     def hand_out(self, exchange, step):
    ...         return (exchange.updates + step) / 2
    >>> training = {"dataset": "digits", "model": "logistic", "communication_rounds": 2}
    >>> devices = {"all": {"count": 2, "cost": 0.001, "capacity": 50}}
    >>> keys = {"rounds": 1, "mechanism": "equal_share", "devices": devices}
    >>> result = sim.run(keys | {"training": training | {"algorithm": Shy()}})
    >>> "model_accuracy" in result.agents
    True
    """

    device: np.ndarray
    """The devices' numbers, as in the log."""
    share: np.ndarray
    """Their averaging weights, which are above 0 and sum to 1."""
    factors: np.ndarray
    """What the default step multiplies each update by: its share, or as `unbiased_weights` says."""
    updates: Tensor
    """[devices, entries]: how far each moved from its start."""
    weights: Tensor
    """The global model, before this step."""
    memory: dict[str, np.ndarray]
    """What `first_memory` names, with a row for each device. Assign to an entry to change it."""
    round: int
    """How many communication rounds the global model has behind it."""
    random: np.random.Generator
    """The only randomness to use."""
    read_starts: Callable[[], Tensor] = field(repr=False)
    read_losses: Callable[[], np.ndarray] = field(repr=False)
    read_predictions: Callable[[], np.ndarray] = field(repr=False)

    @cached_property
    def starts(self) -> Tensor:
        """[devices, entries]: the model that each started from."""
        return self.read_starts()

    @property
    def losses(self) -> np.ndarray:
        """Each device's mean loss on its own samples, at its start.

        A forger has none, and a private device tells none. Both report the others' median, or 1.
        """
        return self.read_losses().copy()

    @property
    def predictions(self) -> np.ndarray:
        """[devices, samples, ...]: what each one's start plus update makes of the validation set.

        Each device's part is as a `Metric` gets its `outputs`.
        """
        return self.read_predictions().copy()

    def weighted(self, factors: Any) -> Tensor:
        """The sum of the updates, each times its factor.

        Factors [devices] give one sum, and [sums, devices] give several.
        """
        if not isinstance(factors, Tensor):
            factors = send(np.array(factors, dtype=np.float64), self.updates.device)
        return factors.to(self.updates) @ self.updates

    def among(self, places: np.ndarray) -> "Exchange":
        """The round, had only some devices uploaded. Changes to it leave this one as it is."""
        rows, part = send(places, self.updates.device), self.share[places].sum()
        random = np.random.Generator(np.random.PCG64())
        random.bit_generator.state = self.random.bit_generator.state
        return replace(
            self,
            device=self.device[places],
            share=self.share[places] / part,
            factors=self.factors[places] / part,
            updates=self.updates[rows],
            weights=self.weights.clone(),
            memory={name: each[places] for name, each in self.memory.items()},
            random=random,
            read_starts=lambda: self.starts[rows],
            read_losses=lambda: self.read_losses()[places],
            read_predictions=lambda: self.read_predictions()[places],
        )
