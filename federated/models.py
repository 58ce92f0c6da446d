"""The networks, by the names that scenarios use."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

from torch import nn

from .copies import copied
from .errors import TrainingError, require, users_code
from .parameters import Parameters

Shape = tuple[int, ...]
MOST_WEIGHTS = 500_000_000


@dataclass(frozen=True)
class Architecture(Parameters, ABC):
    """A recipe for a network with one output for each class, or one in all for regression."""

    needs_images: ClassVar[bool] = False

    @abstractmethod
    def build(self, shape: Shape, classes: int) -> nn.Module:
        """A freshly initialised network for samples of this shape."""


@dataclass(frozen=True)
class Logistic(Architecture):
    """Multinomial logistic regression."""

    def build(self, shape: Shape, classes: int) -> nn.Module:
        return MLP(()).build(shape, classes)


@dataclass(frozen=True)
class Linear(Logistic):
    """The same single layer, by its name in regression."""


@dataclass(frozen=True)
class MLP(Architecture):
    """Fully connected layers with ReLU between them."""

    hidden: tuple[int, ...] = (64,)

    def __post_init__(self) -> None:
        require(all(width >= 1 for width in self.hidden), "hidden widths must be at least 1")

    def build(self, shape: Shape, classes: int) -> nn.Module:
        layers: list[nn.Module] = [nn.Flatten()]
        inputs = math.prod(shape)
        weights = sum(map(math.prod, pairwise((inputs, *self.hidden, classes))))
        require(
            weights <= MOST_WEIGHTS,
            f"hidden = {list(self.hidden)} makes {weights:,} weights, and the limit is "
            f"{MOST_WEIGHTS:,}; training holds several copies of them",
        )
        for width in self.hidden:
            layers += [nn.Linear(inputs, width), nn.ReLU()]
            inputs = width
        return nn.Sequential(*layers, nn.Linear(inputs, classes))


@dataclass(frozen=True)
class CNN(Architecture):
    """Two pooled 5×5 convolutions of 10 and 20 channels, and 50 hidden units.

    Images under 16 pixels a side are padded in each convolution.
    """

    needs_images: ClassVar[bool] = True

    def build(self, shape: Shape, classes: int) -> nn.Module:
        channels, height, width = _image(shape, "cnn")
        padding = 2 if min(height, width) < 16 else 0
        layers: list[nn.Module] = []
        for outputs in (10, 20):
            layers += [nn.Conv2d(channels, outputs, 5, padding=padding), nn.MaxPool2d(2), nn.ReLU()]
            channels = outputs
            height, width = ((side - 4 + 2 * padding) // 2 for side in (height, width))
        head = [nn.Linear(channels * height * width, 50), nn.ReLU(), nn.Linear(50, classes)]
        return nn.Sequential(*layers, nn.Flatten(), *head)


@dataclass(frozen=True)
class RealFMCNN(Architecture):
    """The MNIST network of RealFM's experiments: three blocks with BatchNorm and dropout."""

    needs_images: ClassVar[bool] = True

    def build(self, shape: Shape, classes: int) -> nn.Module:
        channels, height, width = _image(shape, "realfm_cnn")
        layers: list[nn.Module] = []
        for outputs, strides in ((32, (1, 1, 2)), (64, (1, 1, 2)), (128, (1,))):
            for stride in strides:
                convolution = nn.Conv2d(channels, outputs, 3, stride, padding=1)
                layers += [convolution, nn.ReLU(inplace=True), nn.BatchNorm2d(outputs)]
                channels = outputs
            layers += [nn.MaxPool2d(2, ceil_mode=True), nn.Dropout(0.25)]
        features = channels * math.ceil(height / 32) * math.ceil(width / 32)
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, classes))


@dataclass(frozen=True)
class ResNet18(Architecture):
    """ResNet18 with the usual stem for 32×32 images: a 3×3 convolution, and no pooling."""

    needs_images: ClassVar[bool] = True

    def build(self, shape: Shape, classes: int) -> nn.Module:
        from torchvision.models import resnet18

        network = resnet18(num_classes=classes)
        network.conv1 = nn.Conv2d(_image(shape, "resnet18")[0], 64, 3, padding=1, bias=False)
        network.add_module("maxpool", nn.Identity())
        return network


@dataclass(frozen=True)
class Custom(Architecture):
    """The user's own class or function. It is given `shape` and `classes` if it names them."""

    factory: Callable[..., nn.Module]
    keywords: Mapping[str, Any]

    def __post_init__(self) -> None:
        try:
            inspect.signature(self.factory).bind(**self._arguments((), 0))
        except TypeError as error:
            raise TrainingError(f"cannot make the model with these parameters: {error}") from None

    def build(self, shape: Shape, classes: int) -> nn.Module:
        return self.factory(**self._arguments(shape, classes))

    def _arguments(self, shape: Shape, classes: int) -> dict[str, Any]:
        named = inspect.signature(self.factory).parameters
        offered = {"shape": shape, "classes": classes}
        return {key: value for key, value in offered.items() if key in named} | dict(self.keywords)


MODELS: dict[str, type[Architecture]] = {
    "logistic": Logistic,
    "linear": Linear,
    "mlp": MLP,
    "cnn": CNN,
    "realfm_cnn": RealFMCNN,
    "resnet18": ResNet18,
}


def is_built_in(model: Any) -> bool:
    """Whether this is one of `MODELS`. A subclass of one is the user's."""
    return type(model) in MODELS.values()


def build(model: Any, shape: Shape, classes: int) -> nn.Module:
    """A network of its own: the one that an `Architecture` makes, or a copy of a finished one."""
    if isinstance(model, Architecture):
        with users_code("making the model failed"):
            model = model.build(shape, classes)
    require(isinstance(model, nn.Module), f"the model is not an nn.Module: {model!r}")
    with users_code("the model cannot be copied"):
        return copied(model, shares_frozen=False)


def _image(shape: Shape, model: str) -> Shape:
    require(
        len(shape) == 3 and min(shape[1:]) >= 4,
        f"the model {model} needs images of at least 4×4, but a sample has shape {shape}; try mlp",
    )
    return shape
