"""The learning side's error, kept apart so that catching it does not import torch."""

import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

_LIBRARIES = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))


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
        yield
    except (TrainingError, MemoryError):
        raise
    except Exception as error:
        raise TrainingError(f"{what}: {type(error).__name__}: {error}{_place(error)}") from error


def _place(error: Exception) -> str:
    """The innermost line that is neither ours nor a library's."""
    places = [
        f" (in {frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(("fedmarket.", "federated."))
        and not frame.f_code.co_filename.startswith((*_LIBRARIES, "<frozen"))
    ]
    return places[-1] if places else ""
