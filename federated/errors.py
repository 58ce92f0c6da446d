"""The learning side's error, kept apart so that catching it does not import torch."""

import re
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_MOST_NAMED = 5
_LIBRARIES = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
_MISPLACED = re.compile(
    r"same device|torch\.cuda\.\w+Tensor|not compiled with CUDA|no NVIDIA driver|No CUDA GPUs"
)
"""How torch says that tensors lie on different hardware, or on some that is missing."""


class TrainingError(ValueError):
    """Training that cannot be done as described. The message names the cause."""


def require(condition: object, message: str) -> None:
    """Raise `TrainingError` unless the condition holds."""
    if not condition:
        raise TrainingError(message)


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Report a failure in a user's model, loss or data as one message, with their line."""
    try:
        with card_memory():
            yield
    except (TrainingError, MemoryError):
        raise
    except Exception as error:
        found = f"{type(error).__name__}: {error}{_place(error)}"
        if _MISPLACED.search(found):
            raise TrainingError(
                "the model or its loss picks the CPU or the GPU for a tensor by itself. Leave out "
                ".to(DEVICE) and .cuda(), and give other tensors the input's device, as in "
                f"torch.zeros(3, device=x.device) or weight.to(x.device). {found}"
            ) from error
        raise TrainingError(f"{what}: {found}") from error


@contextmanager
def card_memory() -> Iterator[None]:
    """Report a full GPU as a `MemoryError` that says what to lower."""
    try:
        yield
    except RuntimeError as error:
        if not re.search(r"out of memory|STATUS_ALLOC_FAILED", str(error)):
            raise
        raise MemoryError(
            "The GPU is full: lower training.batch_size, or --workers if several share it, or set "
            "training.hardware = 'cpu'."
        ) from error


def _place(error: Exception) -> str:
    """The innermost line that is neither ours nor a library's."""
    places = [
        f" (in {frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(("fedmarket.", "federated."))
        and not frame.f_code.co_filename.startswith((*_LIBRARIES, "<frozen"))
    ]
    return places[-1] if places else ""


def some_of(names: Sequence[Any]) -> str:
    """The first few, for a message."""
    shown = ", ".join(repr(each) for each in names[:_MOST_NAMED])
    return shown if len(names) <= _MOST_NAMED else f"{shown} and {len(names) - _MOST_NAMED:,} more"
