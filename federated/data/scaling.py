"""Standardising inputs, and filling the gaps in a table."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch

from .samples import Samples

Units = Literal["guess", "channels", "features"]
"""Which values of a sample with several axes share a unit: those of a channel, none, or unknown."""

_VALUES_PER_SLICE = 2**20
_SAMPLES_LOOKED_AT = 2000
_UNLIKE = 5
"""Two sensors are unlike if one scale for both would shrink one of them by more than this."""


@dataclass(frozen=True, eq=False)
class Scaling:
    """Inputs become (raw − mean) / spread. The default leaves them as they are."""

    mean: np.ndarray | float = 0.0
    spread: np.ndarray | float = 1.0
    fill: np.ndarray | None = None
    """What stands in for a gap in each column of a table."""
    by_feature: bool = False
    """Whether each column or sensor has its own mean and spread. In images, each channel has."""
    axes: tuple[int, ...] = ()
    """The axes over which the means were taken. Empty if nothing is standardised."""

    @classmethod
    def standardising(cls, x: np.ndarray, samples: Samples, units: Units) -> "Scaling":
        """Fitted to `x`, which is the training inputs of `samples` in some layout."""
        may_be_sequences = samples.kind == "arrays" and samples.x_train.ndim == 3
        if x.ndim <= 2 or units == "features":
            own_axes, by_feature = range(1, x.ndim), True
        elif units == "guess" and may_be_sequences and (sensors := _sensor_axes(x)):
            own_axes, by_feature = sensors, True
        else:
            own_axes, by_feature = (() if x.ndim == 3 else (1,)), False
        axes = tuple(axis for axis in range(x.ndim) if axis not in own_axes)
        return cls(by_feature=by_feature, axes=axes).fitted(x, samples, constant_spread=1.0)

    def fitted(self, x: np.ndarray, samples: Samples, constant_spread: float) -> "Scaling":
        """A scaling of this kind, fitted to other inputs.

        A feature that does not vary among them gets `constant_spread`. With infinity, it is 0 in
        every sample.
        """
        fill = _column_means(x) if samples.kind == "table" else None
        if not self.axes:
            return replace(self, fill=fill)
        mean = x.mean(self.axes, np.float64, keepdims=True) if fill is None else fill[None]
        squares = sum(
            np.nansum(np.square(part - mean), self.axes, keepdims=True) for part in _slices(x)
        )
        spread = np.sqrt(squares / (x.size / mean.size))
        varies = spread > 1e-12 * np.abs(mean)
        if samples.columns:  # scaled, a rare category would be a huge input
            spread = np.where(samples.columns.indicators, 1.0, spread)
        return replace(self, mean=mean, spread=np.where(varies, spread, constant_spread), fill=fill)

    def apply(self, x: np.ndarray) -> torch.Tensor:
        """Inputs as float32."""
        result = np.empty(x.shape, dtype=np.float32)
        for target, part in zip(_slices(result), _slices(x), strict=True):
            filled = part if self.fill is None else np.where(np.isnan(part), self.fill, part)
            np.subtract(filled, self.mean, out=target, casting="unsafe")
        result /= np.asarray(self.spread, dtype=np.float32)
        return torch.from_numpy(result)


def _slices(x: np.ndarray) -> list[np.ndarray]:
    """Views that are small enough to work on in float64."""
    return np.array_split(x, 1 + x.size // _VALUES_PER_SLICE)


def _column_means(x: np.ndarray) -> np.ndarray:
    """Gaps are left out. A column with nothing else has a mean of 0."""
    total = sum(np.nansum(part, axis=0, dtype=np.float64) for part in _slices(x))
    count = sum(np.count_nonzero(part == part, axis=0) for part in _slices(x))
    return total / np.maximum(count, 1)


def _sensor_axes(x: np.ndarray) -> tuple[int, ...]:
    """Which of the last two axes lists sensors in unlike units. In a grey image, neither does.

    An image changes smoothly, so neighbouring rows or columns have a similar mean and spread. Only
    its border is different, where it is blank in most samples, and so that is left out. And most
    of an image's lines reach about as far as its brightest, which a sensor's need not.
    """
    some = x[:: 1 + len(x) // _SAMPLES_LOOKED_AT]
    return tuple(axis for axis in (x.ndim - 2, x.ndim - 1) if _has_unlike_lines(some, axis))


def _has_unlike_lines(x: np.ndarray, axis: int) -> bool:
    lines = np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1).astype(np.float64)
    reach = np.sort(np.ptp(lines, axis=1))
    reach = reach[reach > 0]
    if len(reach) and reach[-1] > _UNLIKE * reach[(len(reach) - 1) // 2]:
        return True
    low, high = np.quantile(lines, [0.25, 0.75], axis=1)
    lines = lines[low < high]
    mean, variance = lines.mean(axis=1), lines.var(axis=1)
    of_pairs = (variance[1:] + variance[:-1]) / 2 + np.diff(mean) ** 2 / 4
    return bool((of_pairs > _UNLIKE**2 * np.minimum(variance[1:], variance[:-1])).any())
