"""The processor that trains: which one, how much work it takes at a time, and how exactly."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .errors import require

CPU = torch.device("cpu")

# No GPU has confirmed the next three, which `benchmarks/gpu.py` measures.
CHUNKS_PER_CARD = 16
LEAST_GPU_WORK = 2e7
"""The floating-point operations in one step of all devices, below which a GPU would spend longer
on launching the work than a CPU on doing it."""
TF32 = False
"""Convolutions in TF32 keep 10 bits of each factor, which can move an accuracy by points."""

_CARD_OF_META = 16 * 2**30


@dataclass(frozen=True)
class Budget:
    """How many numbers may be held at once."""

    chunk: int
    """By devices that train together. That should stay in a CPU's cache, or keep a GPU busy."""
    piece: int
    """In one piece of a measurement, which may make several copies of it."""
    kept: int
    """By what is kept only to save working it out again."""
    most: float = np.inf
    """By what cannot be cut into pieces."""

    @classmethod
    def of(cls, hardware: torch.device) -> "Budget":
        """A card's goes by all its memory, so that no result depends on what else is running."""
        if hardware.type == "cpu":
            return cls(chunk=2**21, piece=2**24, kept=2**26)
        if hardware.type == "meta":
            return cls.of_card(_CARD_OF_META)
        return cls.of_card(torch.cuda.get_device_properties(hardware).total_memory)

    @classmethod
    def of_card(cls, size: int) -> "Budget":
        """For a GPU with so many bytes."""
        floats = size // 4
        return cls(floats // CHUNKS_PER_CARD, floats // 64, floats // 8, floats // 3)

    def require_room(self, numbers: int, what: str) -> None:
        """Refuse what would not fit beside the data and the training."""
        require(
            numbers <= self.most,
            f"{what} would take {4 * numbers / 1e9:.1f} GB, which is over a third of the GPU's "
            "memory; use fewer devices, a smaller model, or training.hardware = 'cpu'",
        )


def choose_hardware(wish: str) -> torch.device:
    """The hardware for `auto`, `cpu` or `cuda`."""
    cuda = wish != "cpu" and torch.cuda.is_available()
    require(cuda or wish != "cuda", "it is 'cuda', but torch finds no GPU; use 'auto' or 'cpu'")
    return torch.device("cuda", torch.cuda.current_device()) if cuda else CPU


def gains_by_gpu(operations_per_step: float) -> bool:
    """Whether `auto` takes a GPU for training whose devices together do so much in one step."""
    return operations_per_step >= LEAST_GPU_WORK


def send(array: np.ndarray, hardware: torch.device) -> Tensor:
    """An array on the hardware. Only a copy from pinned memory does not wait for a GPU's queue."""
    tensor = torch.from_numpy(array)
    if hardware.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(hardware, non_blocking=True)


@contextmanager
def repeatable_convolutions() -> Iterator[None]:
    """Within this, cuDNN computes in float32, and by algorithms that always give the same bits."""
    settings = _settings_of_cudnn() if torch.cuda.is_initialized() else []
    before = [(owner, name, getattr(owner, name)) for owner, name, _ in settings]
    try:
        for each in settings:
            setattr(*each)
        yield
    finally:
        for each in before:
            setattr(*each)


def _settings_of_cudnn() -> list[tuple[Any, str, Any]]:
    """Newer versions of torch refuse `allow_tf32` once anyone has set a precision."""
    cudnn: Any = torch.backends.cudnn
    settings: list[tuple[Any, str, Any]] = [
        (cudnn, "benchmark", False),
        (cudnn, "deterministic", True),
    ]
    if not hasattr(cudnn, "conv"):
        return [*settings, (cudnn, "allow_tf32", TF32)]
    precision = "tf32" if TF32 else "ieee"
    return settings + [(layers, "fp32_precision", precision) for layers in (cudnn.conv, cudnn.rnn)]
