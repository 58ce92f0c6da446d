"""What stays the same through a run: the network, its initial weights, the data and the recipe."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..data.arrays import Data
from ..errors import TrainingError, require
from ..models import Architecture
from ..recipe import Recipe
from ..weights import Layout, Weights
from .dropout import adopt_dropout, borrowed_global_stream, own_stream
from .threads import one_thread_each, spread

CPU = torch.device("cpu")


def choose_hardware(wish: str) -> torch.device:
    """The hardware for `auto`, `cpu` or `cuda`."""
    cuda = wish != "cpu" and torch.cuda.is_available()
    require(cuda or wish != "cuda", "it is 'cuda', but torch finds no GPU; use 'auto' or 'cpu'")
    return torch.device("cuda", torch.cuda.current_device()) if cuda else CPU


class Learner:
    """A network with its data, resident on the hardware.

    `model` is an `Architecture`, or an `nn.Module`, which is copied and keeps its weights.
    """

    def __init__(
        self, model: Any, data: Data, recipe: Recipe, seed: int = 0, hardware: torch.device = CPU
    ) -> None:
        with borrowed_global_stream(seed, CPU):
            if isinstance(model, Architecture):
                model = model.build(tuple(data.x_train.shape[1:]), len(data.labels))
            require(isinstance(model, nn.Module), f"the model is not an nn.Module: {model!r}")
            network = copy.deepcopy(model).to(CPU, data.x_train.dtype)
            adopt_dropout(network)
            self.draws_globally = _try_out(copy.deepcopy(network), data)
            """Whether the network has randomness that only the global generator can seed."""
            with torch.no_grad():
                network.eval()(data.x_train[[0, -1]])  # gives lazy layers their shapes
            self.channels_last = _takes_channels_last(copy.deepcopy(network), data)
        self.layout = Layout(network)
        require(self.layout.trainable, "the model has no trainable parameters")
        self.recipe, self.hardware = recipe, hardware
        self.network, self.data = network.train().to(hardware), data.to(hardware)
        self.initial = self.layout.read(self.network)
        batch_norm = nn.modules.batchnorm._BatchNorm  # noqa: SLF001
        self.has_batch_norm = any(isinstance(module, batch_norm) for module in network.modules())
        self._spare: list[nn.Module] = []

    def send(self, array: np.ndarray) -> Tensor:
        """An array on the hardware, without waiting for the work that is queued there."""
        return torch.from_numpy(array).to(self.hardware, non_blocking=True)

    @contextmanager
    def replica(self, weights: Weights) -> Iterator[nn.Module]:
        """A reused copy of the network with these weights, for one thread at a time."""
        try:
            network = self._spare.pop()
        except IndexError:
            network = copy.deepcopy(self.network)
            if self.channels_last:
                network.to(memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
        self.layout.write(network, weights)
        yield network
        self._spare.append(network)

    @contextmanager
    def seeded(self, network: nn.Module, seed: int) -> Iterator[None]:
        """Within this, whatever the network draws depends on `seed` alone."""
        with own_stream(network, seed, self.hardware):
            if self.draws_globally:
                with borrowed_global_stream(seed, self.hardware):
                    yield
            else:
                yield

    def accuracy(self, weights: Weights, x: Tensor | None = None, y: Tensor | None = None) -> float:
        """The share of samples that the weights classify correctly: by default, of the test set."""
        if x is None or y is None:
            x, y = self.data.x_test, self.data.y_test

        def correct(part: tuple[Tensor, Tensor]) -> Tensor:
            with self.replica(weights) as network, self.seeded(network, 0), torch.no_grad():
                return (network.eval()(part[0]).argmax(dim=1) == part[1]).sum()

        size = 256 if self.channels_last else 2048
        parts = list(zip(x.split(size), y.split(size), strict=True))
        with one_thread_each():
            return int(sum(spread(correct, parts, self.parallel))) / len(y)

    @property
    def parallel(self) -> bool:
        """Whether chunks may run on several threads."""
        return self.hardware.type == "cpu" and not self.draws_globally

    def export(self, weights: Weights) -> nn.Module:
        """A network of its own with these weights, on the CPU and in evaluation mode."""
        network = copy.deepcopy(self.network)
        self.layout.write(network, weights)
        return network.to(CPU).eval()


def _try_out(network: nn.Module, data: Data) -> bool:
    """Check that the network fits the data. Returns whether it drew from the global generator."""
    x, classes = data.x_train[[0, -1]], len(data.labels)
    try:
        with own_stream(network, 0, CPU):
            network.train()(x)  # lazy layers draw their weights in the first pass
            before = torch.get_rng_state()
            logits = network(x)
    except (RuntimeError, ValueError, TypeError, IndexError) as error:
        raise TrainingError(
            f"the model cannot take samples of shape {tuple(x.shape[1:])}: {error}"
        ) from error
    require(
        isinstance(logits, Tensor) and logits.ndim == 2 and logits.shape[1] >= classes,
        f"the model must return a tensor [samples, {classes}], with one logit for each class",
    )
    return not torch.equal(before, torch.get_rng_state())


def _takes_channels_last(network: nn.Module, data: Data) -> bool:
    """Convolutions are faster in this memory format, but a model that calls `view` breaks."""
    if not any(isinstance(module, nn.Conv2d) for module in network.modules()):
        return False
    try:
        network.to(memory_format=torch.channels_last)  # pyright: ignore[reportCallIssue]
        network(data.x_train[[0, -1]]).sum().backward()
    except RuntimeError:
        return False
    return True
