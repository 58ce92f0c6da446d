"""A data set in memory: checked, standardised, and with labels numbered from 0."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from ..errors import TrainingError, require


@dataclass(frozen=True)
class Data:
    """Inputs are float32: [samples, columns] or [samples, channels, height, width]."""

    x_train: torch.Tensor
    y_train: torch.Tensor
    x_test: torch.Tensor
    y_test: torch.Tensor
    labels: tuple[Any, ...]
    """The user's label for each class number."""
    mean: np.ndarray | float = 0.0
    spread: np.ndarray | float = 1.0
    """Inputs are (raw − mean) / spread."""

    @classmethod
    def from_arrays(cls, x_train: Any, y_train: Any, x_test: Any, y_test: Any) -> "Data":
        """Standardise by the training set: each column of a table, each channel of images."""
        train, test = _inputs(x_train, "x_train"), _inputs(x_test, "x_test")
        require(
            train.shape[1:] == test.shape[1:],
            f"a sample has shape {train.shape[1:]} in x_train, but {test.shape[1:]} in x_test",
        )
        known, asked = _labels(y_train, len(train), "y_train"), _labels(y_test, len(test), "y_test")
        require(np.isin(asked, known).any(), "y_train and y_test have no label in common")
        labels, classes = np.unique(np.concatenate([known, asked]), return_inverse=True)
        require(len(labels) >= 2, "the labels must name at least two classes")
        require(
            len(labels) <= max(len(classes) // 2, 20),
            f"{len(classes)} samples have {len(labels)} different labels; labels must be classes",
        )
        mean, spread = _moments(train)
        y = torch.from_numpy(classes.astype(np.int64))
        x = [_standardised(part, mean, spread) for part in (train, test)]
        data = cls(
            x[0], y[: len(train)], x[1], y[len(train) :], tuple(labels.tolist()), mean, spread
        )
        # The raw samples are the same on every machine, however it rounds their mean.
        vars(data)["fingerprint"] = fingerprint_of(train, test, y.numpy())
        return data

    @cached_property
    def fingerprint(self) -> str:
        """A digest that tells this data from any other."""
        tensors = self.x_train, self.y_train, self.x_test, self.y_test
        return fingerprint_of(*(each.cpu().numpy() for each in tensors))

    @property
    def ceiling(self) -> float:
        """The highest accuracy that the test set can vouch for: half a sample short of 1."""
        return 1 - 1 / (2 * len(self.y_test))

    def for_raw_inputs(self, network: nn.Module) -> nn.Module:
        """A network trained on this data, behind its standardisation."""
        return Classifier(network, self).eval()

    def to(self, hardware: torch.device) -> "Data":
        """The same data, resident on other hardware."""
        names = ("x_train", "y_train", "x_test", "y_test")
        return replace(self, **{name: getattr(self, name).to(hardware) for name in names})


class Classifier(nn.Module):
    """Standardises raw inputs, and gives one logit for each of `labels`."""

    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(self, network: nn.Module, data: Data) -> None:
        super().__init__()
        self.network, self.labels, self._shape = network, data.labels, data.x_train.shape[1:]
        self.register_buffer("mean", torch.as_tensor(data.mean, dtype=torch.float64))
        self.register_buffer("spread", torch.as_tensor(data.spread, dtype=torch.float32))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.network((inputs.reshape(-1, *self._shape) - self.mean).float() / self.spread)


def fingerprint_of(*arrays: np.ndarray) -> str:
    """A digest of some arrays' shapes, types and values."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(f"{array.shape} {array.dtype}".encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _inputs(values: Any, name: str) -> np.ndarray:
    x = np.asarray(values)
    require(x.dtype.kind in "biuf", f"{name} must hold numbers, not {x.dtype}")
    require(x.size, f"{name} is empty")
    require(1 <= x.ndim <= 4, f"{name} must hold table rows or images, but has shape {x.shape}")
    if x.dtype.kind == "f" and not (finite := np.isfinite(x).reshape(len(x), -1).all(1)).all():
        raise TrainingError(f"{name} has NaN or infinity in sample {finite.argmin()}")
    if x.ndim in (1, 3):
        return x[:, None]
    channels_last = x.ndim == 4 and x.shape[3] <= 4 < x.shape[1]
    return x.transpose(0, 3, 1, 2) if channels_last else x


def _labels(values: Any, count: int, name: str) -> np.ndarray:
    y = np.asarray(values)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    require(y.shape == (count,), f"{name} needs one label for each of {count} samples: {y.shape}")
    require(y.dtype.kind != "f" or np.isfinite(y).all(), f"{name} has a NaN or infinite label")
    return y


def _moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation, in float64 and in slices, to spare memory."""
    axes = (0, *range(2, x.ndim))
    mean = x.mean(axis=axes, dtype=np.float64, keepdims=True)
    slices = np.array_split(x, 1 + x.size // 2**20)
    squares = sum(np.square(part - mean).sum(axis=axes, keepdims=True) for part in slices)
    spread = np.sqrt(squares / (x.size / x.shape[1]))
    return mean, np.where(spread > 1e-12 * np.abs(mean), spread, 1.0)


def _standardised(x: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> torch.Tensor:
    result = np.empty(x.shape, dtype=np.float32)
    np.subtract(x, mean, out=result, casting="unsafe")
    result /= spread.astype(np.float32)
    return torch.from_numpy(result)
