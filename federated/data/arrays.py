"""A data set as a network gets it."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import require
from .samples import ARRAYS, Columns, Samples, usual_layout
from .scaling import Scaling, Units


@dataclass(frozen=True)
class Form:
    """How samples are shown to a network. The default is what the built-in ones get."""

    usual: bool = True
    """Whether inputs are in `usual_layout`, and not in the user's."""
    scaled: bool = True
    integers: torch.dtype | None = None
    """The type of inputs that stay whole numbers, such as tokens. All others become float32."""
    units: Units = "guess"

    def layout(self, x: np.ndarray) -> np.ndarray:
        """A view of raw inputs in this form's shape."""
        return usual_layout(x) if self.usual else x

    def scaling(self, samples: Samples) -> Scaling:
        """Fitted to the training set."""
        x = self.layout(samples.x_train)
        if self.scaled:
            return Scaling.standardising(x, samples, self.units)
        # Image files hold no array of the user's, so they get torchvision's range, from 0 to 1.
        return Scaling(spread=255.0 if samples.kind == "pixels" else 1.0).fitted(x, samples, 1.0)

    def tensor(self, x: np.ndarray, scaling: Scaling) -> Tensor:
        """Raw inputs in this form."""
        if self.integers is None:
            return scaling.apply(self.layout(x))
        return torch.from_numpy(self.layout(x).astype(np.int64, order="C")).to(self.integers)


@dataclass(frozen=True)
class Data:
    """Inputs and targets as tensors. A class is given as its place among a network's outputs."""

    x_train: Tensor
    y_train: Tensor
    x_test: Tensor
    y_test: Tensor
    labels: tuple[Any, ...]
    """The user's label for each of those outputs."""
    form: Form = field(default_factory=Form)
    scaling: Scaling = field(default_factory=Scaling)
    columns: Columns | None = None
    unit: tuple[float, float] | None = None
    """The mean and the spread by which the targets are standardised, if they are."""
    is_masked: bool = False
    """Whether the inputs are passages, with their padding marked as `tokens` says."""
    is_partial: bool = False
    """Whether this is one federation's own copy, in which only its rows are filled in."""

    @classmethod
    @lru_cache(maxsize=1)  # the runs of a sweep mostly share their data, which nothing changes
    def of(cls, samples: Samples, form: Form) -> "Data":
        """Samples in a form, with their classes numbered from 0."""
        scaling, (train, test) = form.scaling(samples), samples.predicted
        unit = samples.reader.unit(train)
        return cls(
            x_train=form.tensor(samples.x_train, scaling),
            y_train=torch.from_numpy(standardised(train, unit)),
            x_test=form.tensor(samples.x_test, scaling),
            y_test=torch.from_numpy(standardised(test, unit)),
            labels=samples.outputs,
            form=form,
            scaling=scaling,
            columns=samples.columns,
            unit=unit,
            is_masked=samples.kind == "tokens",
        )

    @classmethod
    def from_arrays(cls, x_train: Any, y_train: Any, x_test: Any, y_test: Any) -> "Data":
        """Arrays as the built-in models get them."""
        return cls.of(Samples.from_arrays(x_train, y_train, x_test, y_test), Form())

    def with_own_labels(self) -> "Data":
        """This data, with the label 7 at output 7. The labels must be whole numbers from 0."""
        own = torch.tensor(self.labels, dtype=torch.int64)
        outputs = tuple(range(int(own.max()) + 1))
        return replace(self, y_train=own[self.y_train], y_test=own[self.y_test], labels=outputs)

    def scaled_by(self, samples: Samples, rows: np.ndarray, others: np.ndarray) -> "Data":
        """This data, as those who know only these training rows would scale it.

        Of the training inputs, only `rows` and `others` are filled in.
        """
        known = self.form.layout(samples.x_train[rows])
        scaling = self.scaling.fitted(known, samples, constant_spread=np.inf)
        needed = np.concatenate([rows, others])
        # numpy's zeros take no memory until they are written to.
        x_train = torch.from_numpy(np.zeros(self.x_train.shape, dtype=np.float32))
        x_train[needed] = self.form.tensor(samples.x_train[needed], scaling)
        x_test = self.form.tensor(samples.x_test, scaling)
        own = {"x_train": x_train, "x_test": x_test, "scaling": scaling, "is_partial": True}
        return replace(self._in_unit_of(rows), **own)

    def _in_unit_of(self, rows: np.ndarray) -> "Data":
        """Standardised targets, less the mean of some. Those few may have no spread to speak of."""
        if not self.unit:
            return self
        (mean, spread), own = self.unit, float(self.y_train[torch.from_numpy(rows)].mean())
        unit = mean + own * spread, spread
        return replace(self, y_train=self.y_train - own, y_test=self.y_test - own, unit=unit)

    def to(self, hardware: torch.device) -> "Data":
        """This data, resident on other hardware."""
        return replace(self, **{name: getattr(self, name).to(hardware) for name in ARRAYS})


def standardised(targets: np.ndarray, unit: tuple[float, float] | None) -> np.ndarray:
    """Targets as a network is trained on them."""
    return ((targets - unit[0]) / unit[1]).astype(np.float32) if unit else targets


class Classifier(nn.Module):
    """Scales raw inputs, and gives the network's output for each of `labels`."""

    mean: Tensor
    spread: Tensor
    # A network that 0.1 saved has none of these.
    _fill: Tensor | None = None
    _integers: torch.dtype | None = None
    _columns: Columns | None = None
    _takes_passages = False

    def __init__(self, network: nn.Module, data: Data) -> None:
        super().__init__()
        self.network, self.labels, self._shape = network, data.labels, data.x_train.shape[1:]
        self._integers, self._columns, scaling = data.form.integers, data.columns, data.scaling
        self._takes_passages = data.is_masked
        self.register_buffer("mean", torch.as_tensor(scaling.mean, dtype=torch.float64))
        self.register_buffer("spread", torch.as_tensor(scaling.spread, dtype=torch.float32))
        self._fill = None if scaling.fill is None else torch.tensor(scaling.fill)

    def encode(self, rows: Any) -> Tensor:
        """The inputs for a DataFrame with the columns of the table that was learnt."""
        require(self._columns, "only a model that was trained on a table encodes rows")
        assert self._columns
        return torch.from_numpy(self._columns.encode(rows))

    def forward(self, inputs: Any = None, **more: Any) -> Any:
        """Takes a tensor, an array or a DataFrame. Passages may be a tokenizer's keys."""
        if self._takes_passages:
            return self.network(more.pop("input_ids", inputs), **more)
        require(not more, f"the model takes one input, and not {', '.join(more)}")
        if self._columns and hasattr(inputs, "columns"):
            inputs = self.encode(inputs)
        inputs = inputs if isinstance(inputs, Tensor) else torch.tensor(np.asarray(inputs))
        size, is_one = math.prod(self._shape), inputs.ndim <= len(self._shape)
        require(
            math.prod(inputs.shape[1:]) == size or (is_one and inputs.numel() == size),
            f"the model takes samples of shape {list(self._shape)}, but got {list(inputs.shape)}",
        )
        inputs = inputs.to(self.mean.device).reshape(-1, *self._shape)
        if self._integers:
            return self.network(inputs.to(self._integers))
        if self._fill is not None:
            inputs = torch.where(inputs.isnan(), self._fill.to(inputs.device), inputs)
        return self.network((inputs - self.mean).float() / self.spread)
