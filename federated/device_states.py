"""What is kept for each device between communication rounds: a model, or a server's memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from .errors import require
from .hardware import Budget, send

MOST_NUMBERS = 250_000_000
"""In one model, one update or one memory for each device: 1 GB. A round holds several such sets."""
HANDED, PERSONAL, MEMORY = "handed", "personal", "memory of "
"""The names of a model's `DeviceStates`. The last is followed by the algorithm's own name."""


@dataclass(frozen=True)
class DeviceStates:
    """A row of numbers for each of some devices."""

    device: np.ndarray
    """Their numbers, which rise."""
    rows: Tensor
    other: Tensor
    """The row of any other device."""

    @classmethod
    def none(cls, other: Tensor) -> "DeviceStates":
        """Where all have the same row."""
        return cls(np.arange(0), other.new_empty(0, *other.shape), other)

    def extended(self, devices: np.ndarray, first: Tensor | None = None) -> "DeviceStates":
        """A copy that has these devices too. A new one gets `other`, or its row of `first`."""
        device, shape = np.union1d(self.device, devices), self.other.shape
        more = DeviceStates(device, self.other.new_empty(len(device), *shape), self.other)
        more.put(devices, (self.other if first is None else first).expand(len(devices), *shape))
        more.put(self.device, self.rows)
        return more

    def among(self, devices: np.ndarray) -> "DeviceStates":
        """Those of its devices that are among these."""
        kept = np.intersect1d(self.device, devices)
        if len(kept) == len(self.device):
            return self
        return DeviceStates(kept, self.of(kept), self.other)

    def sound(self) -> "DeviceStates":
        """Without the devices whose rows hold NaN or infinity."""
        is_finite = self.rows.isfinite().view(len(self.device), self.other.numel()).all(dim=1)
        return self.among(self.device[is_finite.cpu().numpy()])

    def of(self, devices: np.ndarray) -> Tensor:
        """A copy of some devices' rows."""
        places = self.device.searchsorted(devices)
        has_one = np.append(self.device, -1)[places] == devices
        found = self.rows.index_select(0, send(places[has_one], self.rows.device))
        if has_one.all():
            return found
        rows = self.other.expand(len(devices), *self.other.shape).clone()
        return rows.index_copy_(0, send(np.flatnonzero(has_one), rows.device), found)

    def put(self, devices: np.ndarray, rows: Tensor) -> None:
        """Overwrite the rows of some of its devices."""
        self.rows.index_copy_(0, self._places(devices), rows)

    def add(self, devices: np.ndarray, steps: Tensor) -> None:
        """Add to the rows of some of its devices."""
        self.rows.index_add_(0, self._places(devices), steps)

    def _places(self, devices: np.ndarray) -> Tensor:
        return send(self.device.searchsorted(devices), self.rows.device)

    def as_arrays(self) -> dict[str, np.ndarray]:
        """The states as a checkpoint holds them."""
        rows, other = self.rows.cpu().numpy(), self.other.cpu().numpy()
        return {"device": self.device, "rows": rows, "other": other}

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], to_hardware: Callable[[np.ndarray], Tensor]
    ) -> "DeviceStates":
        """Undo `as_arrays`."""
        return cls(arrays["device"], to_hardware(arrays["rows"]), to_hardware(arrays["other"]))


def require_room(devices: int, size: int, what: str, budget: Budget) -> None:
    """Refuse so many numbers for each device, if that is past the limit or the hardware's room."""
    require(
        devices * size <= MOST_NUMBERS,
        f"{what} of {size:,} numbers for each of {devices:,} devices makes {devices * size:,}, and "
        f"the limit is {MOST_NUMBERS:,}; use at most {MOST_NUMBERS // size:,} devices, or a model "
        "with fewer trainable weights",
    )
    budget.require_room(2 * devices * size, f"{what} for each device")
