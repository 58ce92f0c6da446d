"""The processor that trains: which one, how much work it takes at a time, and how exactly."""

import os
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

SHARERS = "FEDMARKET_WORKERS_PER_GPU"
"""The environment variable that says how many processes share this one's GPU."""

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
        """A card's goes by this process's share of its memory, and not by what is free."""
        if hardware.type == "cpu":
            return cls(chunk=2**21, piece=2**24, kept=2**26)
        sharers = os.environ.get(SHARERS) or "1"
        require(sharers.isdecimal() and int(sharers), f"{SHARERS} must be a whole number from 1")
        if hardware.type == "meta":
            return cls.of_card(_CARD_OF_META // int(sharers))
        return cls.of_card(torch.cuda.get_device_properties(hardware).total_memory // int(sharers))

    @classmethod
    def of_card(cls, size: int) -> "Budget":
        """For a GPU with so many bytes."""
        floats = size // 4
        return cls(floats // CHUNKS_PER_CARD, floats // 64, floats // 8, floats // 3)

    def require_room(self, numbers: int, what: str) -> None:
        """Refuse what would not fit beside the data and the training."""
        require(
            numbers <= self.most,
            f"{what} would take {4 * numbers / 1e9:.1f} GB, which is over a third of this "
            "process's share of the GPU's memory; use fewer devices or workers, a smaller model, "
            "or training.hardware = 'cpu'",
        )


def choose_hardware(wish: str) -> torch.device:
    """The hardware for `auto`, `cpu` or `cuda`."""
    cuda = wish != "cpu" and torch.cuda.is_available()
    require(cuda or wish != "cuda", "it is 'cuda', but torch finds no GPU; use 'auto' or 'cpu'")
    return torch.device("cuda", torch.cuda.current_device()) if cuda else CPU


def take_a_card(place: int, workers: int) -> None:
    """Make this thread use its share of the GPUs, as one of so many workers that all see them."""
    if cards := torch.cuda.device_count():
        torch.cuda.set_device(place % cards)
        os.environ[SHARERS] = str(len(range(place % cards, workers, cards)))


def name_of(hardware: torch.device) -> str:
    """The hardware's name, as a manifest gives it."""
    return torch.cuda.get_device_name(hardware) if hardware.type == "cuda" else hardware.type


def gains_by_gpu(operations_per_step: float) -> bool:
    """Whether `auto` takes a GPU for training whose devices together do so much in one step."""
    return operations_per_step >= LEAST_GPU_WORK


def send(array: np.ndarray, hardware: torch.device) -> Tensor:
    """An array on the hardware. Only a copy from pinned memory does not wait for a GPU's queue."""
    tensor = torch.from_numpy(array)
    if hardware.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(hardware, non_blocking=True)


def generator(hardware: torch.device, seed: int) -> torch.Generator:
    """A random stream for tensors on the hardware."""
    return torch.Generator(CPU if hardware.type == "meta" else hardware).manual_seed(seed)


@contextmanager
def exact_arithmetic() -> Iterator[None]:
    """Within this, torch computes in full float32, and cuDNN always gives the same bits.

    torch has an older and a newer switch for each precision, and raises where it reads an older
    one that differs from the newer. So both are set, and only the newer are read.
    """
    backends: Any = torch.backends
    cudnn, products = backends.cudnn, (backends.mkldnn.matmul, backends.cuda.matmul)
    owners = (cudnn, cudnn.conv, cudnn.rnn, *products)

    def apply(benchmark: bool, deterministic: bool, precisions: list[str]) -> None:
        cudnn.benchmark, cudnn.deterministic = benchmark, deterministic
        cudnn.allow_tf32 = precisions[1] == "tf32"
        older = "high" if precisions[-1] == "tf32" else "highest"
        torch.set_float32_matmul_precision("medium" if "bf16" in precisions else older)
        for owner, precision in zip(owners, precisions, strict=True):
            owner.fp32_precision = precision

    before = cudnn.benchmark, cudnn.deterministic, [each.fp32_precision for each in owners]
    try:
        apply(False, True, ["tf32" if TF32 else "ieee"] * 3 + ["ieee"] * 2)
        yield
    finally:
        apply(*before)
