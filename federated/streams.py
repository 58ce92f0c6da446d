"""The global random generators, which a user's code may draw from."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

_in_use = threading.RLock()


@contextmanager
def borrowed_global_stream(seed: int, hardware: torch.device) -> Iterator[None]:
    """Seed those of torch, numpy and Python, and put them back afterwards."""
    cuda = hardware.type == "cuda"
    with _in_use, torch.random.fork_rng(devices=[hardware] if cuda else []):
        before = random.getstate(), np.random.get_state()  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        torch.default_generator.manual_seed(seed)
        if cuda:
            with torch.cuda.device(hardware):
                torch.cuda.manual_seed(seed)
        try:
            yield
        finally:
            random.setstate(before[0])
            np.random.set_state(before[1])  # noqa: NPY002


def global_state() -> tuple[Any, ...]:
    """A value that changes when any of them is drawn from."""
    _, keys, *rest = np.random.get_state()  # noqa: NPY002
    return torch.get_rng_state().tolist(), random.getstate(), np.asarray(keys).tolist(), rest
