"""The server's model between two communication rounds, with what all have seen of its past."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .device_states import HANDED, MEMORY, PERSONAL, DeviceStates
from .weights import Weights


@dataclass(frozen=True)
class GlobalModel:
    """All that a federation needs to go on where another stopped."""

    weights: Weights
    last_step: Tensor
    """How the weights moved in the last communication round. It is 0 before the first."""
    first_step_size: Tensor
    """The mean absolute change of a parameter in the first."""
    rounds: int
    """How many communication rounds it has been through."""
    of_devices: Mapping[str, DeviceStates] = field(default_factory=dict)
    """The devices' own models, and what the algorithm remembers of each, by name."""

    @classmethod
    def untrained(cls, weights: Weights) -> "GlobalModel":
        """Before any communication round."""
        return cls(weights, torch.zeros_like(weights.values), weights.values.new_zeros(()), 0)

    def after(self, step: Tensor, counters: Tensor, trainable: int) -> "GlobalModel":
        """One communication round later."""
        size = self.first_step_size if self.rounds else step[:trainable].abs().mean()
        weights = Weights(self.weights.values + step, counters)
        return GlobalModel(weights, step, size, self.rounds + 1, self.of_devices)

    def with_states(self, states: Mapping[str, DeviceStates]) -> "GlobalModel":
        """The model with these among its `of_devices`."""
        return replace(self, of_devices={**self.of_devices, **states})

    def knowing(self, devices: np.ndarray) -> "GlobalModel":
        """The model, with an algorithm that remembers no other devices. All keep their models."""
        memory = {name: each for name, each in self.of_devices.items() if MEMORY in name}
        return self.with_states({name: each.among(devices) for name, each in memory.items()})

    def handed_to(self, devices: np.ndarray) -> Weights:
        """What some devices were handed: the global weights, or a row of values for each.

        Running statistics are always the global ones.
        """
        if not (handed := self.of_devices.get(HANDED)):
            return self.weights
        return Weights(self._with_statistics(handed.of(devices)), self.weights.counters)

    def own_models(self, personalised: np.ndarray) -> DeviceStates | None:
        """The values of the model that each device ends with, unless all have the global one.

        Only the devices in `personalised` use their personal models.
        """
        handed, personal = self.of_devices.get(HANDED), self.of_devices.get(PERSONAL)
        if not (handed or personal):
            return None
        models = DeviceStates.none(self.weights.values)
        if handed:
            rows, other = map(self._with_statistics, (handed.rows, handed.other[None]))
            models = DeviceStates(handed.device, rows, other[0])
        if personal:
            models = models.extended(personalised)
            models.put(personalised, personal.of(personalised))
        return models

    def _with_statistics(self, parameters: Tensor) -> Tensor:
        statistics = self.weights.values[parameters.shape[1] :].expand(len(parameters), -1)
        return torch.cat([parameters, statistics], dim=1) if statistics.shape[1] else parameters

    def as_arrays(self) -> dict[str, Any]:
        """The model as a checkpoint holds it."""
        tensors = vars(self.weights) | {"last_step": self.last_step, "size": self.first_step_size}
        arrays = {name: each.cpu().numpy() for name, each in tensors.items()}
        own = {name: each.as_arrays() for name, each in self.of_devices.items()}
        return arrays | {"rounds": self.rounds} | ({"of_devices": own} if own else {})

    @classmethod
    def from_arrays(
        cls, arrays: dict[str, Any], send: Callable[[np.ndarray], Tensor]
    ) -> "GlobalModel":
        """Undo `as_arrays`. `send` puts an array on the hardware."""
        weights = Weights(send(arrays["values"]), send(arrays["counters"]))
        own = {
            name: DeviceStates.from_arrays(each, torch.from_numpy if MEMORY in name else send)
            for name, each in arrays.get("of_devices", {}).items()
        }
        return cls(weights, send(arrays["last_step"]), send(arrays["size"]), arrays["rounds"], own)
